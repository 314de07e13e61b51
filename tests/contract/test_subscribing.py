"""One channel: where a subscription starts, and what it then receives."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.support import STREAMS, Poll, unique

pytestmark = pytest.mark.anyio


async def test_subscribed_comes_first_even_on_an_empty_channel(transport, channel):
    async with transport.open(transport.target(channel)) as events:
        event = await events.next()
    assert event == {"type": "subscribed", "channel": channel, "id": event.id, "head": event.id}
    assert event.id.endswith("-0")


async def test_the_default_start_is_now(stack, transport, channel):
    (old,) = await stack.publish(channel, ["old"])
    async with transport.subscribe(channel) as events:
        await stack.publish(channel, ["new"])
        assert await events.data(1) == ["new"]
    assert (events.subscribed[channel].id, events.subscribed[channel].head) == (old, old)


async def test_after_catches_up_and_goes_live(stack, transport, channel):
    ids = await stack.publish(channel, range(5))
    async with transport.subscribe(channel, after=ids[1]) as events:
        ids += await stack.publish(channel, [5])
        assert [event.id for event in await events.take(4)] == ids[2:]
    if not isinstance(transport, Poll):
        assert (events.subscribed[channel].id, events.subscribed[channel].head) == (ids[1], ids[4])


@pytest.mark.parametrize(("last", "expected"), [(0, []), (2, [3, 4]), (10000, [0, 1, 2, 3, 4])])
async def test_last_starts_with_the_newest(stack, transport, channel, last, expected):
    await stack.publish(channel, range(5))
    async with transport.subscribe(channel, last=last) as events:
        await stack.publish(channel, ["live"])
        assert await events.data(len(expected) + 1) == [*expected, "live"]


async def test_last_event_id_beats_after_which_beats_last(stack, transport, channel):
    ids = await stack.publish(channel, range(5))
    async with transport.subscribe(channel, after=ids[0], last=1) as events:
        assert await events.data(1) == [1]
    async with transport.subscribe(channel, after=ids[0], headers={"Last-Event-ID": ids[2]}) as events:
        assert await events.data(1) == [3]


@pytest.mark.parametrize("start", [{}, {"after": "0"}, {"last": 5}], ids=["now", "after=0", "last"])
async def test_a_client_that_left_before_any_message_misses_none(stack, transport, channel, start):
    async with transport.subscribe(channel, **start) as events:
        position = events.cursor if isinstance(transport, Poll) else events.subscribed[channel].id
    await stack.publish(channel, range(3))
    async with transport.on(stack.edges[1]).subscribe(channel, after=position) as events:
        assert await events.data(3) == [0, 1, 2]


async def test_every_subscriber_on_every_edge_gets_its_channel_and_no_other(stack, transport):
    channels = [unique(), unique()]
    async with AsyncExitStack() as connections:
        subscribers = [
            (channel, await connections.enter_async_context(transport.on(edge).subscribe(channel)))
            for channel in channels
            for edge in stack.edges * 3
        ]
        ids = {channel: await stack.publish(channel, range(20)) for channel in channels}
        for channel, events in subscribers:
            received = [(event.channel, event.id) for event in await events.take(20)]
            assert received == [(channel, id) for id in ids[channel]]


async def test_catching_up_while_messages_arrive_has_no_seam(stack, transport, channel):
    await stack.publish(channel, range(2000))

    async def publish():
        for start in range(2000, 2300, 10):
            await stack.publish(channel, range(start, start + 10))

    async def read():
        async with transport.subscribe(channel, after="0") as events:
            return await events.data(2300)

    _, received = await asyncio.gather(publish(), read())
    assert received == list(range(2300))


async def test_a_stalled_reader_holds_up_nobody_and_loses_nothing(stack, transport, channel):
    count, padding = 120, "x" * 200_000  # far more than socket buffers hold
    async with transport.subscribe(channel) as stalled, transport.subscribe(channel) as prompt:
        for n in range(count):
            await stack.post(channel, json=[n, padding])
            assert (await prompt.next()).data[0] == n
        assert [(await stalled.next()).data[0] for _ in range(count)] == list(range(count))


@pytest.mark.parametrize("transport_class", STREAMS, ids=lambda kind: kind.name)
async def test_a_silent_connection_gets_pings(shared_stack, lane, transport_class, channel):
    stack = shared_stack(lane=lane, writers=0, edge_flags=("--heartbeat", 0.2))
    async with transport_class(stack.edge).subscribe(channel) as events, asyncio.timeout(10):
        assert [await events.receive(), await events.receive()] == [{"type": "ping"}] * 2
