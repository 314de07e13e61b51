"""Redis loses data, or has two primaries: a gap wherever something was lost, nowhere else, and no repeat."""

import asyncio

import pytest

from tests.support import eventually, unique, wait_until
from tests.support.firehose import KEY, Backend, told
from tests.support.scraping import Scrape, reaches
from tests.support.topologies import Node, RedisCluster
from tests.support.witnesses import channel_in, insist, key

pytestmark = pytest.mark.anyio

LOST = "lost: reset"


@pytest.mark.redis_server
async def test_a_flush_is_one_gap_and_wakes_a_waiting_poll(stack, redis, channel):
    backend = await Backend.from_now(stack.writer)
    gaps = Scrape(stack.writer)("firehose_gaps_total", scope="firehose")
    poll = asyncio.create_task(backend.page(timeout=25))
    await reaches(stack.writer, 1, "firehose_waiting")
    redis.call("FLUSHALL")
    assert await poll == [{"type": "gap", "channel": None, "id": None, "reason": "reset", "missed": None}]
    await stack.publish(channel, ["A"])
    assert told(await backend.rest()) == ["A"]
    assert Scrape(stack.writer)("firehose_gaps_total", scope="firehose") == gaps + 1


async def test_resuming_across_a_flush_is_a_gap_and_then_all_that_is_there(stack, redis, channel):
    backend = await Backend.from_now(stack.writer)
    await stack.publish(channel, ["A", "B"])
    assert told(await backend.page(limit=1)) == ["A"]
    redis.call("FLUSHALL")
    await stack.publish(channel, ["C", "D", "E"])
    assert [told(page) for page in await backend.pages(limit=2)] == [[LOST, "C"], ["D", "E"]]


async def test_an_evicted_firehose_is_a_gap_even_if_the_reader_never_saw_it_grow(stack, redis, channel):
    redis.call("FLUSHALL")
    backend = await Backend.from_now(stack.writer)
    await stack.publish(channel, ["A"])
    await stack.publish(channel, ["B"])
    redis.call("DEL", KEY)
    assert told(await backend.rest()) == [LOST]


async def test_an_evicted_channel_is_a_gap_with_its_name(stack, redis, channel):
    backend = await Backend.from_now(stack.writer)
    await stack.publish(channel, ["A", "B"])
    redis.call("DEL", key("s", channel), key("h", channel))
    await insist(stack, channel, "C")
    assert told(await backend.rest()) == ["gap: reset 2", "C"]


@pytest.mark.slow
async def test_reading_two_primaries_in_turn_repeats_nothing(build_stack, tmp_path, channel):
    """The new one is a replica that was behind, or was restored from an older snapshot."""
    with (
        Node(tmp_path / "old", lines=["repl-diskless-sync-delay 0"]) as first,
        Node(tmp_path / "new") as second,
    ):
        old, new = build_stack(redis=first, edges=0), build_stack(redis=second, edges=0)
        backend = await Backend.from_now(old.writer)
        await insist(old, channel, "A")
        assert told(await backend.rest()) == ["A"]
        level = Backend(new.writer, backend.cursor)
        second.call("REPLICAOF", "127.0.0.1", first.port)
        wait_until(lambda: second.follows(first), "replication")
        second.call("REPLICAOF", "NO", "ONE")
        for data in "BC":
            await insist(old, channel, data)

        heard = []
        for side in (old, new, old, new, new):
            backend.writer = side.writer
            heard += await backend.rest()
        assert told(heard) == ["B", "C", LOST, LOST, LOST]

        async def arrives():
            """The new primary's first IDs may be up to a second ahead of its clock, or behind the gap's."""
            await insist(new, channel, "D")
            return "D" in told(await backend.rest())

        await eventually(arrives, "the reader to follow the new primary")
        assert set(told(await level.rest())) == {"D"}  # it had missed nothing


@pytest.mark.slow
async def test_on_a_cluster_through_a_moved_slot_and_a_failover(build_stack, tmp_path):
    with RedisCluster(tmp_path) as cluster:
        stack = build_stack(redis=cluster, edges=0)
        backend = await Backend.from_now(stack.writer)
        channels = [channel_in(partition, "thread") for partition in range(16)]
        for channel in channels:
            await stack.publish(channel, [f"{channel} {n}" for n in range(10)])
        pages = await backend.pages(limit=70)
        assert [len(page) for page in pages] == [70, 70, 20]
        heard = told(event for page in pages for event in page)
        assert sorted(heard, key=lambda data: data.split()[0]) == [
            f"{channel} {n}" for channel in sorted(channels) for n in range(10)
        ]

        [id] = await stack.publish(channels[5], ["A"])
        await stack.retract(channels[5], id)
        await stack.erase(channels[6])
        assert sorted(told(await backend.rest())) == ["deleted", "retracted"]

        for change in (lambda: cluster.failover(3, kill=False), lambda: cluster.migrate(3)):
            poll = asyncio.create_task(backend.page(timeout=25))
            await asyncio.to_thread(change)
            await insist(stack, channels[3], "after")
            assert told(await poll or await backend.page(timeout=25)) == ["after"]


async def test_a_cursor_from_another_number_of_partitions_is_a_gap(stack, build_stack):
    wide = build_stack(edges=0, flags=["--partitions", 1024])
    backend = await Backend.from_now(stack.writer)
    channels = [unique("thread") for _ in range(500)]
    await wide.writer.request("POST", "/v1/publish", json=[{"channel": each, "data": 1} for each in channels])
    backend.writer = wide.writer
    assert told(await backend.rest(limit=1000)) == [LOST, *[1] * 500]
    assert len(backend.cursor) < 4000
