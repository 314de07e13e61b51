"""Subscriber counts for publishers: shared, and not held up by an edge that is silent."""

import asyncio
import signal
import time
from contextlib import closing

import pytest
import websockets

from tailrace_shared.streams.surveys import PATIENCE_SECONDS
from tests.support import WebSocket, eventually, unique

pytestmark = pytest.mark.anyio


async def subscribers(client, channel):
    response = await client.post(f"/pub/{channel}", content="x", headers={"Accept": "text/json"})
    return response.json()["subscribers"]


async def test_a_paused_edge_is_waited_for_once_and_counted_again_later(build_stack, config, channel):
    stack = build_stack(config=config, edges=2)
    one, two = (WebSocket(edge).subscribe(channel) for edge in stack.edges)
    async with one, two, stack.writer.client() as client:

        async def counts_both():
            return await subscribers(client, channel) == 2

        await eventually(counts_both, "both edges to answer")
        with stack.edges[1].paused():
            began = time.monotonic()
            assert [await subscribers(client, channel) for _ in range(12)][-1] == 1
            assert time.monotonic() - began < 6 * PATIENCE_SECONDS
        await eventually(counts_both, "the edge to be counted again")


@pytest.mark.parametrize("spread", [False, True], ids=["one channel", "many channels"])
async def test_a_busy_publisher_shares_counts_that_are_still_right(build_stack, config, channel, spread):
    stack = build_stack(config=config)
    names = [unique() if spread and number % 100 else channel for number in range(600)]
    reader, writer = await asyncio.open_connection("127.0.0.1", stack.writer.port)
    async with WebSocket(stack.edge).subscribe(channel):
        with closing(writer):
            writer.write(
                b"".join(b"PUT /pub/%b HTTP/1.1\r\nHost: a\r\n\r\n" % name.encode() for name in names)
            )
            for name in names:
                await reader.readuntil(b"HTTP/1.1 ")
                assert await reader.readexactly(3) == (b"201" if name == channel else b"202")
    asked_and_answered = stack.redis.call("INFO", "commandstats")["cmdstat_publish"]["calls"]
    assert asked_and_answered / 2 < 0.75 * len(names)


async def test_a_stopping_writer_stores_what_a_websocket_has_sent(build_stack, config, application, channel):
    stack = build_stack(config=config, writers=2, edges=0)
    leaving, calls = stack.writers[1], len(application.calls)
    target = f"{leaving.ws_url}/upstream/{channel}"
    async with websockets.connect(target, additional_headers=leaving.headers, proxy=None) as socket:
        for _ in range(3):
            await socket.send("200 slowly")
        await eventually(lambda: len(application.calls) > calls + 1, "the second message to go upstream")
        leaving.send_signal(signal.SIGTERM)
        await socket.wait_closed()
    assert (socket.close_code, socket.close_reason[:3], leaving.wait()) == (1011, "503", 0)
    assert await stack.stored(channel) == ["SLOWLY"] * 3
