"""An export of channels that change while it runs."""

import asyncio
import json
import subprocess

import pytest

from tailrace.transfer.export_file import chunk_lines, end_line, header_line
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tests.support import Stack, unique
from tests.support.topologies import RedisCluster, SentinelGroup

from .comparing import assert_alike, key, records

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "meanwhile", ["retract", *(pytest.param(each, marks=pytest.mark.slow) for each in ("erase", "trim"))]
)
async def test_a_channel_that_changes_between_two_pages_is_exported_as_it_ends_up(old, new, mover, meanwhile):
    channel = unique("all")
    ids = await old.publish(channel, range(2500))
    pinned, lines = PinnedLog(parse_address(old.redis.url, None), "tailrace"), []
    await pinned.open(create=False)
    exporter = Exporter(pinned, None, pytest.fail)
    async for chunk in exporter.chunks([channel]):
        if not lines:
            if meanwhile == "retract":
                await old.retract(channel, ids[5], ids[2000])
            elif meanwhile == "erase":
                await old.erase(channel)
            else:
                old.redis.call("XTRIM", key(old, "s", channel), "MAXLEN", 100)
            await old.publish(channel, ["late"])
        lines += chunk_lines(chunk)
    export = b"".join([header_line([channel]), *lines, end_line(exporter.channels, await exporter.finish())])
    for _ in range(2):  # what the export itself removes is not missed
        assert "Not restored" not in mover.import_(new, export)
    assert records(new, channel) == records(old, channel)
    await assert_alike(old, new, channel, [ids[4], ids[1999], ids[-1]])


@pytest.mark.slow
async def test_an_export_ends_though_publishers_outrun_it(old, monkeypatch):
    monkeypatch.setattr("tailrace_shared.streams.transfer.exporter.CHASED_PAGES", 1)
    channel, steps = unique("all"), []
    ids = await old.publish(channel, range(1500))
    pinned = PinnedLog(parse_address(old.redis.url, None), "tailrace")
    await pinned.open(create=False)
    async for chunk in Exporter(pinned, None, pytest.fail).chunks([channel]):
        steps += chunk.steps
        ids += await old.publish(channel, range(1100))
    assert [str(step.id) for step in steps] == ids[:3000]
    assert str(chunk.head) == ids[2999]


async def test_a_blob_that_is_retracted_while_it_is_exported_is_no_loss(old, channel):
    ids = await old.publish(channel, ["a" * 70_000, "b" * 70_000])
    pinned = PinnedLog(parse_address(old.redis.url, None), "tailrace")
    await pinned.open(create=False)
    blob = records(old, channel)[1][2].split()[-2].decode()
    kinds = []
    async for chunk in Exporter(pinned, Blobs(str(old.folder / "blobs"), "tailrace"), pytest.fail).chunks(
        [channel]
    ):
        if not kinds:
            await old.retract(channel, ids[1])
            (old.folder / "blobs" / "tailrace" / blob).unlink(missing_ok=True)
        kinds += [step.record[:9] for step in chunk.steps]
    assert kinds == [b"t\n\naaaaaa", b"tombstone", b"r\n\n" + ids[1][:6].encode()]


@pytest.mark.slow
async def test_a_move_through_cluster_and_sentinel_under_publishes(mover, tmp_path):
    channels = [f"keep3:{n}" for n in range(300)] + ["all:busy"]
    with (
        RedisCluster(tmp_path / "cluster") as cluster,
        SentinelGroup(tmp_path / "sentinel") as sentinel,
    ):
        (tmp_path / "a").mkdir()
        (tmp_path / "b").mkdir()
        with Stack(tmp_path / "a", redis=cluster) as old, Stack(tmp_path / "b", redis=sentinel) as new:

            def move(source, target, *flags):
                with mover.start("export", "--redis", source.url) as export:
                    command = ["import", "--redis", target.url, *flags]
                    with mover.start(*command, stdin=export.stdout, stdout=subprocess.DEVNULL) as child:
                        said = child.communicate(timeout=100)[1]
                assert (export.returncode, child.returncode) == (0, 0), said

            batch = [{"channel": channel, "data": n} for n in range(5) for channel in channels]
            await old.writer.request("POST", "/v1/publish", json=batch)
            ids = await old.publish("all:busy", range(20_000))
            first_pass = asyncio.create_task(asyncio.to_thread(move, cluster, sentinel))
            while not first_pass.done():
                await old.writer.request("POST", "/v1/publish", json=batch)
            await first_pass
            move(cluster, sentinel)
            for channel in channels[::20]:
                await assert_alike(old, new, channel, ids[-1:])
            move(sentinel, cluster, "--prefix", "back", "--partitions", 7)

            def steps(*flags):
                lines = map(json.loads, mover.run("export", "--redis", cluster.url, *flags).splitlines())
                return sorted(json.dumps(line) for line in lines if "id" in line)

            assert steps("--prefix", "back") == steps()
