"""Retention, large messages, trimming, draining, and what a reader costs Redis."""

import asyncio
import signal

import pytest

from tailrace_shared.streams.scripts import load_script
from tests.support import eventually, problem, route, unique
from tests.support.firehose import KEY, Backend, told
from tests.support.moderating import publish_as, remove, someone
from tests.support.scraping import metered, reaches
from tests.support.witnesses import key

pytestmark = pytest.mark.anyio

SHORT = """
[[channels]]
match = "*"
firehose = true

[firehose]
keep_for = "1s"
"""
BURSTS = """
[[channels]]
match = "*"
firehose = true
keep_messages = 3

[limits]
burst_seconds = 600
"""


async def test_what_retention_took_first_is_one_gap_with_its_channel(stack):
    backend, channel = await Backend.from_now(stack.writer), unique("keep3")
    ids = [id for n in range(20) for id in await stack.publish(channel, [n])]
    gap, *messages = await backend.rest()
    assert gap == {"type": "gap", "channel": channel, "id": ids[16], "reason": "trimmed", "missed": 17}
    assert told(messages) == [17, 18, 19]


async def test_a_channel_that_has_expired_is_a_gap(stack, redis):
    backend, channel = await Backend.from_now(stack.writer), unique("brief")
    await stack.publish(channel, ["A", "B"])
    await eventually(lambda: not redis.call("EXISTS", key("s", channel)), "the channel to expire")
    assert told(await backend.rest()) == ["gap: trimmed 2"]


async def test_a_burst_is_there_and_a_draining_writer_answers_its_polls(build_stack, channel):
    stack = build_stack(edges=0, writers=0, config=BURSTS)
    backend = await Backend.from_now(writer := metered(stack.add_writer))
    await stack.publish(channel, range(700))
    assert told(await backend.rest()) == list(range(700))

    poll = asyncio.create_task(backend.ask(timeout=300))
    await reaches(writer, 1, "firehose_waiting")
    writer.send_signal(signal.SIGTERM)
    assert (await poll).json() == {"events": [], "cursor": backend.cursor}
    assert writer.wait() == 0


@pytest.mark.parametrize("size", [40_000, 120_000], ids=["in Redis", "in blobs"])
async def test_a_page_is_bounded_in_bytes(stack, channel, size):
    backend, bodies = await Backend.from_now(stack.writer), [f"{n:02}".ljust(size) for n in range(30)]
    await stack.publish(channel, [*bodies, "x" * 600_000])
    *pages, last = [told(page) for page in await backend.pages()]
    assert [body for page in pages for body in page] == bodies
    assert max(map(len, pages)) * size <= 500_000
    assert last == ["x" * 600_000]


async def test_a_blob_that_is_away_is_waited_for_and_one_that_is_gone_is_a_gap(stack):
    backend, channel = await Backend.from_now(stack.writer), unique("thread")
    await stack.publish(channel, ["A", "kept" * 20_000, "lost" * 20_000, "D"])
    for path in stack.place.holding("lostlost"):
        stack.place.objects.delete(path)
    with stack.place.unreachable():
        assert told(await backend.page()) == ["A"]
        assert problem(await backend.ask()) == (503, "unavailable")
    assert told(await backend.rest()) == ["kept" * 20_000, "gap: reset 1", "D"]


@pytest.mark.redis_server
async def test_trimming_forgets_names_and_is_a_gap_only_for_those_who_missed_something(build_stack, channel):
    stack = build_stack(edges=0, config=SHORT)
    behind = await Backend.from_now(stack.writer)
    await stack.publish(channel, ["A"])
    await stack.erase(channel)
    level = await Backend.from_now(stack.writer)
    stack.redis.call("CONFIG", "SET", "rdbcompression", "no")
    await eventually(lambda: channel.encode() not in stack.redis.call("DUMP", KEY), "the name to go")
    assert await level.rest() == await Backend(stack.writer, "0").rest() == []
    assert told(await behind.rest()) == ["lost: trimmed"]

    stack.config_path.write_text(SHORT.replace("1s", "1h"))  # so that B outlasts a slow test
    stack.writer.restart()
    await stack.publish(channel, ["B"])
    assert told(await level.rest()) == told(await behind.rest()) == ["B"]


@pytest.mark.redis_server
@pytest.mark.parametrize("young", [3, 500])
async def test_a_long_firehose_is_trimmed_up_to_what_is_kept(redis, young):
    fill = """for n = 1, ARGV[1] do
        redis.call('XADD', KEYS[1], ARGV[2] .. '-' .. n, 'p', '0-0', 's', 'server', 'r', ARGV[2])
    end"""
    stream, now = unique("stream"), redis.call("TIME")[0] * 1000
    redis.call("EVAL", fill, 1, stream, 25_010, now - 7_200_000)
    redis.call("EVAL", fill, 1, stream, young, now)
    kept = redis.call("XRANGE", stream, now, "+")
    while redis.call("EVAL", load_script("firehose/trim").text, 1, stream, 3_600_000):
        assert redis.call("XLEN", stream) >= young
    assert redis.call("XRANGE", stream, "-", "+") == kept


async def test_a_pattern_that_nothing_fits_passes_a_long_backlog_in_steps(stack, channel):
    backend = await Backend.from_now(stack.writer, match=channel)
    items = [{"channel": f"thread:{n:0240}", "data": 0} for n in range(1000)]
    async with stack.writer.client() as client:
        for _ in range(20):
            assert (await client.post("/v1/publish", json=items)).is_success
    await stack.publish(channel, ["A"])
    start = backend.cursor
    assert await backend.page(timeout=300) == []
    assert backend.cursor != start
    assert told(await backend.rest()) == ["A"]


async def test_waiting_readers_share_one_blocking_read_which_ends_with_the_last(stack, redis, channel):
    def blocked():
        return redis.call("INFO")["blocked_clients"]

    cursor = (await Backend.from_now(stack.writer)).cursor
    polls = asyncio.gather(*(Backend(stack.writer, cursor).page(timeout=25) for _ in range(20)))
    await reaches(stack.writer, 20, "firehose_waiting")
    assert await eventually(blocked, "the blocking read") == 1
    await stack.publish(channel, ["A"])
    assert [told(page) for page in await polls] == [["A"]] * 20

    poll = asyncio.create_task(Backend(stack.writer, cursor, match="none").page(timeout=300))
    await reaches(stack.writer, 1, "firehose_waiting")
    poll.cancel()
    await reaches(stack.writer, 0, "firehose_waiting")
    await eventually(lambda: not blocked(), "the blocking read to end")


@pytest.mark.parametrize("limit", [1, 100])
async def test_a_long_run_of_tombstones_is_no_gap(stack, channel, limit):
    backend, sender = await Backend.from_now(stack.writer, match=channel), someone()
    [id] = await stack.publish(channel, ["first"])
    async with stack.writer.client() as client:
        for n in range(120):
            await client.put(route("history", channel, id=id), json=n)
    await publish_as(stack, sender, [channel] * 120)
    await stack.publish(channel, ["last"])
    await remove(stack, sender, match=channel)
    assert told(await backend.rest(limit=limit)) == [119, "edited: 119", "last", *["retracted"] * 120]
