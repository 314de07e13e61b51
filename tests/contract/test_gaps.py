"""Retention and loss: a `gap` wherever messages may be missing, and nowhere else."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from tests.support import TRANSPORTS, WebSocket, eventually, unique

pytestmark = pytest.mark.anyio


async def aged_out(stack, channel):
    async def is_empty():
        return await stack.stored(channel) == []

    await eventually(is_empty, "the messages to age out")


async def test_resuming_past_retention_reports_what_was_missed(stack, transport):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(10))
    async with transport.subscribe(channel, after=ids[0]) as events:
        gap, *messages = await events.take(4)
    assert gap == {"type": "gap", "channel": channel, "id": ids[6], "reason": "trimmed", "missed": 6}
    assert [m.data for m in messages] == [7, 8, 9]


async def test_no_gap_where_nothing_wanted_is_missing(stack, transport):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(10))
    for start in [{"after": ids[6]}, {"after": "0"}, {"last": 5}]:
        async with transport.subscribe(channel, **start) as events:
            assert await events.data(3) == [7, 8, 9]


async def test_an_empty_channels_position_notices_trimming(stack, transport):
    channel = unique("keep3")
    async with transport.subscribe(channel) as events:
        position = events.subscribed[channel].id
    await stack.publish(channel, range(5))
    async with transport.subscribe(channel, after=position) as events:
        gap = await events.next()
        assert (gap.reason, gap.missed) == ("trimmed", 2)
        assert await events.data(3) == [2, 3, 4]


async def test_a_live_subscriber_outrun_by_trimming_can_account_for_every_message(stack, transport):
    channel = unique("keep3")
    async with transport.subscribe(channel) as events:
        await stack.publish(channel, range(100))
        expected = 0
        while expected < 100:
            event = await events.next()
            if event.type == "gap":
                expected += event.missed
            else:
                assert event.data == expected
                expected += 1
    assert event.data == 99


async def test_keep_all_keeps_more_than_the_default_ten_thousand(stack):
    for channel, oldest in [(unique("all"), 0), (unique(), 5)]:
        await stack.publish(channel, range(10_005))
        page = await stack.history(channel, after="0", limit=1)
        assert page["messages"][0]["data"] == oldest


async def test_aged_out_messages_are_a_gap_only_to_those_who_missed_them(stack):
    async def check(transport):
        channel = unique("brief")
        # This subscriber keeps the messages in the edge's memory, which must not outlast the rule.
        async with transport.subscribe(channel):
            ids = await stack.publish(channel, range(3))
            await aged_out(stack, channel)
            async with (
                transport.subscribe(channel, after=ids[0]) as behind,
                transport.subscribe(channel, after=ids[2]) as current,
                transport.subscribe(channel, after="0") as newcomer,
            ):
                gap = await behind.next()
                assert (gap.type, gap.id, gap.reason, gap.missed) == ("gap", ids[2], "trimmed", 2)
                (new,) = await stack.publish(channel, ["new"])
                for events in (behind, current, newcomer):
                    assert (await events.next()).id == new
        assert new.endswith("-4")

    await asyncio.gather(*(check(kind(stack.edge)) for kind in TRANSPORTS))  # one wait for all


async def test_a_cursor_beyond_the_head_is_a_reset_and_delivery_goes_on_from_the_head(stack, transport):
    for published in (0, 3):
        channel = unique()
        await stack.publish(channel, range(published))
        async with transport.subscribe(channel, after="9999999999999-7") as events:
            gap = await events.next()
            assert (gap.type, gap.reason, gap.missed) == ("gap", "reset", None)
            await stack.publish(channel, ["live"])
            assert await events.data(1) == ["live"]
        async with transport.subscribe(channel, after=gap.id) as events:
            assert await events.data(1) == ["live"]


async def test_a_timestamp_on_a_young_channel_is_a_reset_and_no_replay(stack, transport, channel):
    ids = await stack.publish(channel, range(3))
    made_up = int(ids[-1].partition("-")[0]) + 1
    async with transport.subscribe(channel, after=f"{made_up}-0") as events:
        gap = await events.next()
        assert (gap.type, gap.reason, gap.missed) == ("gap", "reset", None)
        await eventually(lambda: time.time() * 1000 > made_up + 1, "that time to pass")
        await stack.publish(channel, ["live"])
        assert await events.data(1) == ["live"]
    page = await stack.history(channel, after=f"{made_up}-0")
    assert (page["gap"]["reason"], [each["data"] for each in page["messages"]]) == ("reset", ["live"])


async def test_a_cursor_from_another_log_is_a_reset(stack, transport, channel):
    await stack.publish(channel, range(3))
    async with transport.subscribe(channel, after="1000000000000-2") as events:
        gap = await events.next()
        assert (gap.reason, gap.missed) == ("reset", None)
        assert await events.data(3) == [0, 1, 2]


async def subscribe_all(connections, edge, channel, **start):
    """One subscriber on each transport."""
    return [
        await connections.enter_async_context(kind(edge).subscribe(channel, **start)) for kind in TRANSPORTS
    ]


async def test_losing_redis_is_a_reset_for_live_and_returning_clients(build_stack, lane):
    stack = build_stack(lane=lane)
    for lose in (lambda: stack.redis.call("FLUSHALL"), stack.redis.restart):
        channel, quiet = unique(), unique()
        async with WebSocket(stack.edge).subscribe(quiet) as early:
            old = await stack.publish(channel, ["old", "older"])
        await stack.publish(quiet, ["never seen"])

        async with AsyncExitStack() as connections:
            subscribers = await subscribe_all(connections, stack.edge, channel, after=old[-1])
            lose()
            # Nothing is published yet: the edge must notice by itself.
            for live in subscribers:
                assert (await live.next()).reason == "reset"
            await stack.publish(channel, range(3))
            for live in subscribers:
                assert await live.data(3) == [0, 1, 2]

        for transport in (kind(stack.edge) for kind in TRANSPORTS):
            async with transport.subscribe(channel, after=old[-1]) as returning:
                gap = await returning.next()
                assert (gap.reason, gap.missed) == ("reset", None)
                assert await returning.data(3) == [0, 1, 2]
            async with transport.subscribe(quiet, after=early.subscribed[quiet].id) as returning:
                assert (await returning.next()).reason == "reset"


async def test_a_restart_that_keeps_the_data_is_no_gap(build_stack, lane, channel):
    stack = build_stack(lane=lane, persist=True)
    async with AsyncExitStack() as connections:
        subscribers = await subscribe_all(connections, stack.edge, channel)
        await stack.publish(channel, ["before"])
        stack.redis.restart()

        async def is_stored():
            return (await stack.post(channel, json="after", headers={"Idempotency-Key": "k"})).is_success

        await eventually(is_stored, "the writer to reconnect")
        for events in subscribers:
            assert await events.data(2) == ["before", "after"]
