"""After a move, a client cannot tell the new Redis from the old."""

import asyncio
import json
import os
import subprocess

import pytest

from tailrace.transfer.export_file import chunk_lines, end_line, header_line
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.address import parse_address
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tests.support import RedisServer, Sse, Stack, WebSocket, eventually, route, unique, wait_until
from tests.support.topologies import RedisCluster, SentinelGroup

from .conftest import flags_of

pytestmark = pytest.mark.anyio

JSON, TEXT, BINARY = (
    {"Content-Type": kind} for kind in ("application/json", "text/plain", "application/octet-stream")
)


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


async def page(stack, channel, after):
    """The very bytes of a history page."""
    response = await stack.edge.request("GET", route("history", channel, after=after, limit=1000))
    assert response.status_code == 200, response.text
    return response.content


async def assert_alike(old, new, channel, cursors):
    for cursor in ["0", *cursors]:
        assert await page(new, channel, cursor) == await page(old, channel, cursor), cursor
    assert await new.info(channel) == await old.info(channel)


def key(stack, kind, channel):
    [found] = stack.redis.call("KEYS", f"tailrace:*:{kind}:{channel}")
    return found


def records(stack, channel):
    return [
        (id, fields[b"p"], fields[b"r"])
        for id, fields in stack.redis.call("XRANGE", key(stack, "s", channel), "-", "+")
    ]


async def test_bodies_and_labels_survive_byte_for_byte(old, new, mover):
    channel = unique() + "/é }:h: \u2028"
    for headers, body in [
        (JSON, b'{"n": 123456789012345678901234567890.10e400}'),
        (JSON, '{\r\n "a": "\u2028\x85"\n}'.encode()),
        (JSON, b'"a string"'),
        (JSON, b"null"),
        (TEXT, "\x00\x1b[2J\r\n\u2028 \ufeff😀\\ud800 ".encode()),
        (TEXT, b""),
        (BINARY, bytes(range(256))),
    ]:
        response = await old.post(
            channel, content=body, headers=headers, params={"event": 'a"b', "sender": "é"}
        )
        assert response.status_code == 201
    item = {"channel": channel, "data": 1, "info": {"id": 2**80}}
    await old.writer.request("POST", "/v1/publish", json=[item])
    mover.move(old, new, channel)
    assert len(records(new, channel)) == 8
    assert records(new, channel) == records(old, channel)


async def test_every_cursor_reads_as_before(old, new, mover):
    stem = unique("")
    trimmed, retracted, erased, gone = (
        f"{kind}{stem}:{n}" for n, kind in enumerate(["keep3", "keep3", "open", "brief"])
    )
    ids = {}
    for channel in trimmed, retracted, erased, gone:
        empty = (await old.history(channel))["cursor"]
        ids[channel] = [empty, *await old.publish(channel, range(3))]
    ids[trimmed] += await old.publish(trimmed, range(4))
    await old.retract(retracted, ids[retracted][2])
    ids[retracted] += await old.publish(retracted, range(2))
    await old.erase(erased)
    ids[erased] += await old.publish(erased, ["afterwards"])
    await eventually(lambda: not old.redis.call("KEYS", f"*:s:{gone}"), "the messages to expire")

    assert "4 channels" in mover.move(old, new, f"*{stem}:*")
    for channel, cursors in ids.items():
        await assert_alike(old, new, channel, cursors)
    assert "gap" not in await new.history(gone, after=ids[gone][-1])
    assert "gap" not in await new.history(retracted, after=ids[retracted][1])
    assert (await new.history(trimmed, after=ids[trimmed][1]))["gap"]["missed"] == 3
    assert new.redis.call("PTTL", key(new, "h", gone)) > 24 * 3600 * 1000
    assert (await new.publish(gone, [1]))[0].endswith("-4")


async def test_a_second_pass_brings_what_happened_since_to_live_subscribers(old, new, mover, channel):
    ids = await old.publish(channel, range(3))
    early = mover.export(old, "--channel", channel)
    mover.import_(new, early)
    await old.retract(channel, ids[1])
    ids += await old.publish(channel, ["late"])
    async with WebSocket(new.edge).subscribe(channel, after=ids[2]) as events:
        assert "2 new entries" in mover.move(old, new, channel)
        retraction, message = await events.take(2)
        assert (retraction.target, message.id) == (ids[1], ids[3])
        said = mover.import_(new, early)
        assert "0 new entries" in said and "1 message that this Redis has since retracted" in said
        assert await new.stored(channel) == [0, 2, "late"]
        await old.erase(channel)
        mover.move(old, new, channel)
        assert (await events.next()).type == "deleted"
    await assert_alike(old, new, channel, ids)


@pytest.mark.slow
async def test_a_second_pass_after_trimming_shows_the_gap_and_drops_what_was_trimmed(old, new, mover):
    channel = unique("keep3")
    ids = await old.publish(channel, range(3))
    mover.move(old, new, channel)
    ids += await old.publish(channel, range(3, 10))
    mover.move(old, new, channel)
    await assert_alike(old, new, channel, ids)
    assert await new.stored(channel) == [7, 8, 9]


async def test_diverged_channels_are_named_and_untouched_while_others_are_imported(old, new, mover):
    stem = unique("")
    forked, hidden, foreign, ahead, fine = (
        f"{kind}{stem}:{n}" for n, kind in enumerate(["open", "keep3", "open", "open", "open"])
    )
    for channel in forked, hidden, ahead:
        await old.publish(channel, ["both"])
    mover.move(old, new, f"*{stem}:*")
    await old.publish(foreign, range(2500))
    for channel in forked, hidden, foreign, ahead:
        await new.publish(channel, ["new"])
    for channel in forked, hidden, fine:
        await old.publish(channel, range(6))
    before = {channel: records(new, channel) for channel in (forked, hidden, foreign, ahead)}

    said = mover.move(old, new, f"*{stem}:*", status=1)
    assert [said.count(channel) for channel in (forked, hidden, foreign, ahead, fine)] == [1, 1, 1, 0, 0]
    assert "Not restored: 2,5" in said and "--prefix restored" in said
    assert {channel: records(new, channel) for channel in before} == before
    assert await new.stored(fine) == list(range(6))


@pytest.mark.slow
async def test_a_copy_of_a_fork_is_not_taken_for_the_original(old, new, mover, channel):
    await old.publish(channel, ["both"])
    common = mover.export(old, "--channel", channel)
    mover.import_(new, common)
    await new.publish(channel, range(5))
    await old.publish(channel, ["only here"] * 2)
    mover.import_(new, mover.export(new, "--channel", channel), "--prefix", "copy")
    said = mover.import_(new, mover.export(old, "--channel", channel), "--prefix", "copy", status=1)
    assert "it has diverged" in said


@pytest.mark.slow
async def test_an_import_that_was_killed_is_completed_by_the_next(old, new, mover):
    channel = unique("all")
    ids = await old.publish(channel, range(3500))
    await old.retract(channel, *ids[998:1003])
    export = mover.export(old, "--channel", channel)
    with mover.start("import", *flags_of(new)) as child:
        child.stdin.write(export[: len(export) // 2])
        child.stdin.flush()
        wait_until(lambda: new.redis.call("KEYS", f"*:h:{channel}"), "a first chunk")
        child.kill()
    assert 0 < len(records(new, channel)) < 3000
    mover.import_(new, export)
    assert records(new, channel) == records(old, channel)
    await assert_alike(old, new, channel, ids[997:1003])


@pytest.mark.parametrize("meanwhile", ["retract", slow("erase"), slow("trim")])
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


@pytest.mark.slow
async def test_keys_expire_when_they_would_have(old, new, mover):
    channel = unique("week")
    await old.retract(channel, (await old.publish(channel, range(2)))[0])
    mover.move(old, new, channel)
    for kind in "shn":
        before, after = (stack.redis.call("PEXPIRETIME", key(stack, kind, channel)) for stack in (old, new))
        assert after == before > 0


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
async def test_large_bodies_travel_inline_and_go_back_to_blobs(old, new, mover, channel):
    for size in 100_000, 1_500_000:
        assert (await old.post(channel, content=os.urandom(size), headers=BINARY)).status_code == 201
    assert b"give --blobs" in mover.export(old, "--channel", channel, blobs=False, status=1)
    export = mover.export(old, "--channel", channel)
    assert "give --blobs" in mover.import_(new, export, blobs=False, status=1)
    mover.import_(new, export)
    await assert_alike(old, new, channel, [])
    blobs = [
        new.folder / "blobs" / "tailrace" / record.split()[-2].decode()
        for *_, record in records(new, channel)
    ]
    assert [blob.stat().st_size for blob in blobs] == [100_000, 1_500_000]
    await new.erase(channel)
    await eventually(lambda: not any(blob.exists() for blob in blobs), "the sweep")


@pytest.mark.slow
async def test_a_lost_blob_stops_an_export_unless_it_may_become_a_gap(old, new, mover, channel):
    ids = await old.publish(channel, [1, "x" * 70_000, 3])
    (old.folder / "blobs" / "tailrace" / records(old, channel)[1][2].split()[-2].decode()).unlink()
    (mover.folder / "kept").write_text("an earlier export")
    assert ids[1].encode() in mover.export(old, "kept", "--channel", channel, status=1)
    assert [file.read_text() for file in mover.folder.iterdir()] == ["an earlier export"]
    mover.export(old, "kept", "--channel", channel, "--skip-lost-blobs")
    mover.import_(new, b"", "kept")
    async with Sse(new.edge).subscribe(channel, after=ids[0]) as events:
        gap, message = await events.take(2)
    assert (gap.type, gap.missed, message.data) == ("gap", 1, 3)
    await old.erase(channel)


async def test_paging_back_meets_each_hole_that_an_export_left_once(old, new, mover, channel):
    ids = await old.publish(channel, [0, "x" * 70_000, 2, 3, 4, "y" * 70_000])
    lost, damaged = (
        old.folder / "blobs" / "tailrace" / records(old, channel)[n][2].split()[-2].decode() for n in (1, 5)
    )
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes().replace(b"y", b"z", 1))
    mover.import_(new, mover.export(old, "--channel", channel, "--skip-lost-blobs"))
    await old.erase(channel)

    async def seen(**query):
        page = await new.history(channel, limit=1, **query)
        return [message["data"] for message in page["messages"]], page.get("gap", {}).get("id")

    assert await seen() == ([4], ids[5])
    await new.retract(channel, ids[3])
    assert await seen(before=ids[4]) == ([2], None)
    assert await seen(before=ids[2]) == ([0], ids[1])
    printed = mover.run("history", channel, "--before", ids[4], "--writer", new.writer.url)
    assert [json.loads(line)["id"] for line in printed.splitlines()] == ids[:3]


@pytest.mark.slow
async def test_a_channel_whose_head_was_evicted_is_exported(old, new, mover, channel):
    await old.publish(channel, range(3))
    old.redis.call("DEL", key(old, "h", channel))
    mover.move(old, new, channel + "*")
    assert await new.stored(channel) == [0, 1, 2]


@pytest.mark.slow
async def test_an_empty_channels_cursor_holds_only_after_a_whole_import(build_stack, mover, channel):
    old = build_stack()
    cursor = (await old.history(channel))["cursor"]
    await old.publish("open:other", [1])
    new = build_stack(writers=0, flags=["--partitions", 3])
    whole = mover.export(old, blobs=False)
    mover.move(old, new, "open:*")
    mover.import_(new, whole, "--channel", "open:*")
    mover.import_(new, whole.rpartition(b'{"type":"end"')[0], status=1)
    assert (await new.history(channel, after=cursor))["gap"]["reason"] == "reset"
    mover.import_(new, whole)
    assert "gap" not in await new.history(channel, after=cursor)

    # What the source can no longer vouch for, the target cannot either.
    for meta in old.redis.call("KEYS", "*:meta"):
        old.redis.call("HSET", meta, "since", int(cursor.partition("-")[0]) + 1)
    mover.import_(new, mover.export(old, blobs=False))
    assert (await new.history(channel, after=cursor))["gap"]["reason"] == "reset"


@pytest.mark.slow
async def test_a_full_redis_is_named_and_the_import_goes_on_once_there_is_room(old, mover, tmp_path):
    channel = unique("all")
    await old.publish(channel, ["x" * 10_000] * 400)
    export = mover.export(old, "--channel", channel)
    with RedisServer(tmp_path / "redis", flags=["--maxmemory", "3mb"]) as redis:
        assert "out of memory" in mover.run("import", "--redis", redis.url, stdin=export, status=1)
        redis.call("CONFIG", "SET", "maxmemory", 0)
        mover.run("import", "--redis", redis.url, stdin=export)
        assert (
            mover.run("export", "--redis", redis.url).splitlines()[2:-1] == export.decode().splitlines()[2:-1]
        )


@pytest.mark.slow
async def test_a_restart_of_redis_during_an_import_is_not_taken_for_success(old, mover, tmp_path, channel):
    await old.publish(channel, range(2500))
    export = mover.export(old, "--channel", channel)
    with RedisServer(tmp_path / "redis") as redis, mover.start("import", "--redis", redis.url) as child:
        child.stdin.write(export[: len(export) * 2 // 3])
        child.stdin.flush()
        wait_until(lambda: redis.call("KEYS", "*:h:*"), "a first chunk")
        redis.restart()
        said = child.communicate(export[len(export) * 2 // 3 :], 60)[1]
    assert child.returncode == 1 and b"Redis restarted" in said


def test_a_wrong_prefix_is_an_error_and_stores_nothing(old, mover):
    assert b"nothing under the prefix 'typo'" in mover.export(old, "--prefix", "typo", status=1)
    assert not old.redis.call("KEYS", "typo*")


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
