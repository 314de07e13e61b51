"""Latest channels and signals, with slow clients, large values, lost data and a changed rule."""

import asyncio
import json
import socket

import pytest
import websockets

from tests.support import Sse, Stack, WebSocket, eventually, route, unique
from tests.support.firehose import told
from tests.support.fleeting import CONFIG, heard, signal, until
from tests.support.scraping import Scrape, metered
from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


@pytest.fixture(scope="module")
def running(tmp_path_factory, new_place):
    place = new_place()
    with Stack(tmp_path_factory.mktemp("stack"), config=CONFIG, edges=0, **place.options) as stack:
        metered(stack.add_edge)
        stack.place = place
        yield stack


@pytest.fixture
def stack(watch, running):
    return watch(running)


async def stalled(edge, channel):
    """A WebSocket with small buffers, which reads nothing until `read_to`."""
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw.connect(("127.0.0.1", edge.port))
    client = await websockets.connect(edge.ws_url + route("ws", channel), sock=raw, compression=None)
    await client.recv()
    client.transport.pause_reading()
    return client


async def read_to(client, id):
    client.transport.resume_reading()
    events = []
    async with client, asyncio.timeout(PATIENCE):
        while not events or events[-1].get("id") != id:
            events.append(json.loads(await client.recv()))
    return [event for event in events if event["type"] != "ping"]


async def test_a_slow_subscriber_gets_little_that_is_stale(stack):
    channel = unique("score")
    slow = await stalled(stack.edge, channel)
    async with WebSocket(stack.edge).subscribe(channel) as quick, stack.writer.client() as client:
        for n in range(100):
            id = (await client.post(route("publish", channel), json=[n, "x" * 2100])).json()["id"]
            assert (await quick.next()).id == id
    values = [event["data"][0] for event in await read_to(slow, id)]
    assert values == sorted(set(values)) and len(values) < 10


async def test_redis_holds_one_value_even_in_a_burst(stack):
    channel = unique("score")
    await stack.publish(channel, ["first"])
    [key] = stack.redis.call("KEYS", f"*:s:{channel}")
    for values in ["A"], range(50), ["B"]:
        await stack.publish(channel, values)
        assert stack.redis.call("XLEN", key) == 1


async def test_a_client_that_is_behind_queues_no_signals(stack):
    channel = unique("rated")
    slow = await stalled(stack.edge, channel)
    async with WebSocket(stack.edge).subscribe(channel) as quick, stack.writer.client() as client:
        await heard(quick, lambda: signal(stack.writer, channel))
        for _ in range(100):
            await client.post(route("signal", channel, event="typing"), content="x" * 2100)
            await quick.next()
    [id] = await stack.publish(channel, ["A"])
    assert len([each for each in await read_to(slow, id) if each["data"]]) < 10
    await eventually(lambda: Scrape(stack.edge)("signals_dropped_total", reason="behind") > 80, "the count")


async def test_a_process_sheds_signals_over_its_limit(build_stack):
    stack, channel = build_stack(config=CONFIG + "signals_per_second = 1\n", edges=0), unique("open")
    codes = [(await signal(stack.writer, channel, content="x" * 4096)).json().get("code") for _ in range(5)]
    assert codes[0] is None and "busy" in codes
    await stack.publish(channel, ["A"])


async def test_large_values_free_their_blobs(stack):
    channel = unique("score")
    async with Sse(stack.edge).subscribe(channel) as events:
        for n in range(5):
            [id] = await stack.publish(channel, [f"<{channel} {n}>".ljust(70_000)])
        assert {event.type for event in await until(events, id)} == {"message"}
    newest = stack.place.holding(f"<{channel} 4>")
    await eventually(lambda: stack.place.holding(f"<{channel} ") == newest != set(), "the old blobs to go")


async def test_subscribers_end_with_what_redis_holds_after_a_loss(stack):
    channel = unique("score")
    await stack.publish(channel, ["A", "B"])
    stack.redis.call("SAVE")
    async with Sse(stack.edge).subscribe(channel) as events:
        assert await events.data(1) == ["B"]
        await stack.publish(channel, ["lost"])
        assert await events.data(1) == ["lost"]
        stack.redis.kill()
        stack.redis.start()
        assert told(await events.take(2)) == ["gap: reset", "B"]
        async with Sse(stack.edge).subscribe(channel, after=events.cursor) as resumed:
            await stack.publish(channel, ["C", "D"])
            assert await events.data(1) == await resumed.data(1) == ["D"]
        stack.redis.call("FLUSHALL")
        await stack.publish(channel, ["E", "F"])
        assert told(await events.take(2)) == ["gap: reset", "F"]
        rated = unique("rated")
    async with WebSocket(stack.edge).subscribe(rated) as listener:
        assert (await heard(listener, lambda: signal(stack.writer, rated))).type == "signal"


async def test_a_log_that_becomes_latest_can_be_put_back(build_stack):
    log, channel = CONFIG.replace('mode = "latest"', ""), unique("score")
    stack = build_stack(config=log)

    def change(config):
        stack.config_path.write_text(config)
        stack.writer.restart()
        stack.edge.restart()

    ids = await stack.publish(channel, "ABC")
    change(CONFIG)
    await stack.publish(channel, "D")
    async with Sse(stack.edge).subscribe(channel, after=ids[0]) as events:
        assert await events.data(1) == await stack.stored(channel) == ["D"]
        await stack.retract(channel, ids[1])  # hidden, so the channel is not empty
        await stack.heard(channel)
        await stack.publish(channel, "E")
        assert await events.data(1) == ["E"]
    change(log)
    assert await stack.stored(channel) == [*"ACDE"]


async def test_a_value_is_exported_and_imported(stack, build_stack, tmp_path):
    channel, new, terminal = unique("score"), build_stack(config=CONFIG), Terminal(tmp_path, {})
    ids = await stack.publish(channel, "ABC")
    (file := tmp_path / "export").write_text(
        terminal.run("export", "--redis", stack.redis.url, "--channel", channel)
    )
    terminal.run("import", "--redis", new.redis.url, file)
    async with Sse(new.edge).subscribe(channel, after=ids[0]) as events:
        event = await events.next()
    assert (event.id, event.data) == (ids[2], "C")
