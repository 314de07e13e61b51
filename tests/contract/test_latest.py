"""Channels whose mode is "latest"."""

import pytest

from tests.support import route, unique
from tests.support.firehose import Backend, told
from tests.support.fleeting import CONFIG, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def stack(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, edges=2, config=CONFIG))


@pytest.fixture
def channel():
    return unique("score")


async def test_the_value_comes_first_and_the_newest_last(stack, transport, channel):
    await stack.publish(channel, range(5))
    async with transport.subscribe(channel) as events:
        assert await events.data(1) == [4]
        for start in range(5, 100, 5):
            ids = await stack.publish(channel, range(start, start + 5))
        values = [event.data for event in await until(events, ids[-1])]
    assert values == sorted(set(values)) and values[-1] == 99


async def test_a_cursor_gets_the_value_unless_it_has_it(stack, transport, channel):
    ids = await stack.publish(channel, range(5))
    for after in "0", ids[0], ids[3]:
        async with transport.subscribe(channel, after=after) as events:
            assert await events.data(1) == [4]
    async with transport.subscribe(channel, after=ids[4]) as events:
        await stack.publish(channel, [5])
        assert await events.data(1) == [5]


async def test_the_subscribe_command_gets_the_value(stack, ws, channel):
    await stack.publish(channel, range(5))
    async with ws.open() as events:
        await events.command("subscribe", channel=channel)
        assert told(await events.take(2)) == ["subscribed", 4]


async def test_retracting_the_value_is_told_to_whoever_holds_any(stack, transport, channel):
    ids = await stack.publish(channel, range(5))
    async with transport.subscribe(channel) as live:
        assert await live.data(1) == [4]
        await stack.retract(channel, ids[4])
        retracted = await live.next()
    assert (retracted.type, retracted.target) == ("retracted", ids[4])
    assert await stack.stored(channel) == []
    async with (
        transport.on(stack.edges[1]).subscribe(channel, after=ids[0]) as older,
        transport.subscribe(channel) as new,
    ):
        assert await older.next() == retracted
        await stack.publish(channel, [5])
        assert await older.data(1) == await new.data(1) == [5]


async def test_editing_and_erasing(stack, sse, channel):
    ids = await stack.publish(channel, range(5))
    async with sse.subscribe(channel) as live:
        assert await live.data(1) == [4]
        await stack.edit(channel, ids[4], "four")
        assert told(await live.take(1)) == ["edited: four"]
        async with sse.subscribe(channel, after=ids[0]) as older:
            assert told(await older.take(2)) == ["four", "edited: four"]
        await stack.publish(channel, [5])
        async with sse.on(stack.edges[1]).subscribe(channel, after=ids[4]) as older:
            assert told(await older.take(1)) == told(await live.take(1)) == [5]
        await stack.erase(channel)
        async with sse.subscribe(channel, after=ids[0]) as older:
            assert told(await older.take(1)) == told(await live.take(1)) == ["deleted"]


async def test_history_and_the_firehose_have_one_value_and_no_gap(stack, channel):
    backend = await Backend.from_now(stack.writer, match=channel)
    ids = await stack.publish(channel, range(50))
    assert stack.redis.call("XLEN", *stack.redis.call("KEYS", f"*:s:{channel}")) == 1
    for query in {}, {"after": "0"}, {"after": ids[0]}, {"after": ids[0], "limit": 1}:
        page = await stack.history(channel, **query)
        assert (told(page["messages"]), page["more"], page.get("gap")) == ([49], False, None)
    assert "gap" not in await stack.history(channel, before=ids[10])
    assert told(await backend.rest()) == [49]
    assert (await stack.writer.request("DELETE", route("history", channel, id=ids[0]))).status_code == 404


@pytest.mark.parametrize("path", ["nchan", "push"])
async def test_a_locations_poller_skips_to_the_value(stack, channel, path):
    await stack.publish(channel, ["first"])
    long_ago = {"If-Modified-Since": "Thu, 01 Jan 2015 00:00:00 GMT"}
    target = f"/{path}/{channel}"
    first = await stack.edge.request("GET", target, headers=long_ago)
    await stack.publish(channel, ["second", "third"])
    cursor = {"If-Modified-Since": first.headers["last-modified"], "If-None-Match": first.headers["etag"]}
    for headers in cursor, long_ago:
        response = await stack.edges[1].request("GET", target, headers=headers)
        assert "third" in response.text and "second" not in response.text
        assert "tailrace-gap" not in response.headers
