"""SIGTERM on an edge: unready first, clients sent away evenly and each in its own way, then exit 0."""

import asyncio
import re
import signal
import time
from contextlib import AsyncExitStack, ExitStack

import pytest

from tests.support import TRANSPORTS, Ended, RawHttp, WebSocket, eventually, problem, route
from tests.support.raw_streams import RawStream
from tests.support.servers import GRACE

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]

UNREADY = 5  # how long even an idle edge gives retry hints
LEEWAY = 7  # for a busy machine; far below `stall_seconds`, which would also end a stalled reader


async def subscribers(stack, channel, count):
    async def reached():
        return (await stack.info(channel))["subscribers"] == count

    await eventually(reached, f"{count} subscribers")


async def turns_unready(edge):
    async def unready():
        return (await edge.request("GET", "/readyz")).status_code == 503

    await eventually(unready, "the edge to turn unready")


async def close_code(events):
    with pytest.raises(Ended) as ended:
        while True:
            await events.next()
    return ended.value.code


async def test_every_transport_is_told_to_retry_and_a_stalled_reader_delays_no_exit(
    build_stack, lane, channel
):
    stack = build_stack(lane=lane, edge_flags=["--drain", 1])
    edge = stack.edge
    with ExitStack() as connections:
        for transport in ("ws", "sse"):
            connections.enter_context(RawStream(edge, transport, "open:heavy"))
        for _ in range(12):
            await stack.post("open:heavy", content=b"x" * 2**20)
        connections.enter_context(RawHttp(edge)).send(b"GET /v1/sse/half")
        (cursor,) = await stack.publish(channel, ["first"])
        async with WebSocket(edge).subscribe(channel) as ws:
            requests = asyncio.gather(
                *(
                    edge.request("GET", route(name, channel, after=cursor))
                    for name in ("sse", "iframe", "poll")
                )
            )
            await subscribers(stack, channel, 4)
            edge.send_signal(signal.SIGTERM)
            assert await close_code(ws) == 1012
            sse, iframe, poll = await requests
        assert edge.wait(1 + GRACE + LEEWAY) == 0
    assert re.search(r"\nretry: \d+\n\Z", sse.text)
    assert re.search(r"<script>again\([1-9]\d*\)</script>\n\Z", iframe.text)
    assert (poll.status_code, poll.json()) == (200, {"events": [], "cursor": cursor})
    assert "Traceback" not in edge.log


async def test_a_draining_edge_is_unready_serves_its_clients_and_turns_newcomers_away(
    build_stack, lane, channel
):
    stack = build_stack(lane=lane, edge_flags=["--drain", 600])
    edge = stack.edge
    async with AsyncExitStack() as connections:
        clients = [await connections.enter_async_context(k(edge).subscribe(channel)) for k in TRANSPORTS[:3]]
        edge.send_signal(signal.SIGTERM)
        await turns_unready(edge)
        edge.send_signal(signal.SIGTERM)  # as when a whole process group is told: it must not cut the drain
        assert (await edge.request("GET", "/healthz")).status_code == 200

        async with WebSocket(edge).open(route("ws", channel)) as newcomer:
            assert await close_code(newcomer) == 1012
        sse, iframe, poll = [await edge.request("GET", route(n, channel)) for n in ("sse", "iframe", "poll")]
        assert sse.status_code == iframe.status_code == 200
        assert re.fullmatch(r":.*\nretry: \d+\n", sse.text)
        assert re.search(r"<script>again\([1-9]\d*\)</script>\n\Z", iframe.text)
        assert problem(poll) == (503, "busy")
        assert int(poll.headers["retry-after"]) > 0

        await stack.publish(channel, ["still served"])
        for client in clients:
            assert await client.data(1) == ["still served"]
    assert edge.wait() == 0  # once its clients have left, it does not sit the drain out


async def test_an_idle_edge_is_unready_and_gives_retry_hints_before_it_exits(build_stack, lane, channel):
    edge = build_stack(lane=lane, writers=0, edge_flags=["--drain", 600]).edge
    began = time.monotonic()
    edge.send_signal(signal.SIGTERM)
    await turns_unready(edge)
    sse = await edge.request("GET", route("sse", channel))
    assert sse.status_code == 200
    assert re.fullmatch(r":.*\nretry: \d+\n", sse.text)
    assert edge.wait() == 0
    assert time.monotonic() - began >= UNREADY  # a busy machine only makes it later


@pytest.mark.parametrize("workers", [1, 3])
async def test_clients_are_sent_away_evenly(build_stack, lane, workers, channel):
    drain, count = 4, 90
    edge = build_stack(lane=lane, writers=0, edge_flags=["--drain", drain, "--workers", workers]).edge

    async def dismissed(events):
        assert await close_code(events) == 1012
        return time.monotonic() - began

    async with AsyncExitStack() as connections:
        clients = [
            await connections.enter_async_context(WebSocket(edge).subscribe(channel)) for _ in range(count)
        ]
        began = time.monotonic()
        edge.send_signal(signal.SIGTERM)
        await turns_unready(edge)
        times = sorted(await asyncio.gather(*map(dismissed, clients)))
    # A busy machine only makes them later, so the pace is checked from below, and the spread loosely.
    assert all(at >= drain * (number - workers) / count for number, at in enumerate(times))
    assert times[count // 4] < times[-1] - drain / 4
    assert edge.wait(GRACE + LEEWAY) == 0
    assert not edge.family()
    assert "Traceback" not in edge.log


async def test_a_second_ctrl_c_cuts_the_drain_short(build_stack, channel):
    edge = build_stack(writers=0, edge_flags=["--drain", 600, "--workers", 2]).edge
    async with AsyncExitStack() as connections:
        for _ in range(4):
            await connections.enter_async_context(WebSocket(edge).subscribe(channel))
        edge.send_signal(signal.SIGINT)
        await turns_unready(edge)
        edge.send_signal(signal.SIGINT)
        assert edge.wait() == 0


async def test_an_edge_stops_while_redis_hangs(build_stack, lane, channel):
    stack = build_stack(lane=lane, writers=0)
    async with WebSocket(stack.edge).subscribe(channel) as events:
        with stack.redis.paused():
            stack.edge.send_signal(signal.SIGTERM)
            assert await close_code(events) == 1012
            assert stack.edge.wait(GRACE + LEEWAY) == 0
    assert "Traceback" not in stack.edge.log
