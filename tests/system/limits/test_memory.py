"""Whatever one client leaves unread or sends, a server's memory stays bounded and the others are served.

Each test moves far more bytes than the bound, so a server that kept them would fail.
"""

import asyncio
import sys
from contextlib import AsyncExitStack, ExitStack

import pytest
from websockets.frames import Opcode

from tests.support import RULES, TRANSPORTS, RawHttp, WebSocket, route, unique
from tests.support.memory import BOUND, MB, peak
from tests.support.raw_streams import RawStream, flood, masked

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

CONFIG = RULES + '[limits]\ntail_bytes = "8MiB"\nstall_seconds = 600'


async def test_readers_stall_while_200_mb_is_published_and_then_miss_nothing(build_stack, lane, channel):
    stack = build_stack(fresh=True, lane=lane, config=CONFIG)
    count, padding = 800, b"x" * (MB // 4)
    async with AsyncExitStack() as connections:
        raw = [connections.enter_context(RawStream(stack.edge, name, channel)) for name in ("ws", "sse")]
        prompt, *stalled = [
            await connections.enter_async_context(kind(stack.edge).subscribe(channel))
            for kind in (WebSocket, *TRANSPORTS[2:])
        ]
        writer = await connections.enter_async_context(stack.writer.client())
        for n in range(count):
            await writer.post(route("publish", channel), content=b'[%d,"%b"]' % (n, padding))
            assert (await prompt.next()).data[0] == n
        for n in range(count):
            for stream in raw:
                assert b"gap" not in stream.read_until(b'"data":[')
                assert stream.read_until(b",") == b"%d," % n
            for events in stalled:
                assert (await events.next()).data[0] == n
    assert max(peak(stack.edge), peak(stack.writer)) < BOUND


async def test_long_replays_that_nobody_reads(build_stack, lane, channel):
    stack = build_stack(fresh=True, lane=lane, config=CONFIG)
    ids = []
    for _ in range(10):
        ids += await stack.publish(channel, ["x" * 10_000] * 500)
    with ExitStack() as connections:
        for n in range(30):  # 50 MB each, less the little that each skips so that none can share
            name = ("ws", "sse", "iframe")[n % 3]
            stream = connections.enter_context(RawStream(stack.edge, name, channel, after=ids[n * 7]))
            stream.read_until(b"xxxx")
        async with WebSocket(stack.edge).subscribe(channel, after="0") as reader:
            assert [(await reader.next()).id for _ in ids] == ids
        assert peak(stack.edge) < BOUND


async def test_pipelining_without_end(build_stack, lane, channel):
    stack = build_stack(fresh=True, lane=lane, config=CONFIG)
    edge, guest, heavy = stack.edge, unique("guest"), unique()
    (cursor,) = await stack.publish(heavy, ["x" * 100_000])

    def requests(server, *request):
        with RawHttp(server) as http:
            flood(http.socket, http.request(*request), 300 * MB)

    def frames(unit):
        with RawStream(edge, "ws") as ws:
            flood(ws.socket, unit, 300 * MB)

    subscribe = b'{"op":"subscribe","channel":"%b","after":"0"}' % heavy.encode()
    floods = [
        (requests, edge, "GET", route("history", heavy)),
        (requests, edge, "GET", route("poll", heavy, after=cursor)),
        (requests, edge, "GET", route("sse", heavy)),
        (requests, edge, "GET", "/nowhere"),
        (requests, stack.writer, "POST", route("publish", unique("keep3")), None, b"x" * 100_000),
        (frames, masked(subscribe) + masked(subscribe.replace(b"subscribe", b"unsubscribe"))),
        (frames, masked(b'{"op":"publish","channel":"%b","data":"%b"}' % (guest.encode(), b"x" * MB))),
        (frames, masked(b"x" * 125, Opcode.PING)),
    ]
    async with WebSocket(edge).subscribe(channel) as bystander:
        flooding = asyncio.gather(*(asyncio.to_thread(*each) for each in floods))
        while not flooding.done():
            assert await stack.publish(channel, ["fine"]) == [(await bystander.next()).id]
        await flooding
    assert max(peak(edge), peak(stack.writer)) < BOUND
    assert "Traceback" not in edge.log + stack.writer.log
