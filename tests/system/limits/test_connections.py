"""How many clients an edge takes, what the next one is told, and how places come free again."""

import ctypes
import re
import signal
import socket
import struct
import sys
from contextlib import AsyncExitStack, ExitStack

import pytest

from tests.support import RULES, STREAMS, RawHttp, WebSocket, eventually, problem, route, wait_until
from tests.support.raw_streams import RawStream
from tests.support.servers import GRACE

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]


async def subscribers(stack, channel, count):
    async def reached():
        return (await stack.info(channel))["subscribers"] == count

    await eventually(reached, f"{count} subscribers")


def with_file_limit(edge, soft, hard):
    edge.kill()
    edge.command = ["sh", "-c", f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$@"', "sh", *edge.command]
    return edge.start()


async def test_a_full_edge_tells_each_transport_to_retry_and_takes_it_once_there_is_room(
    build_stack, lane, channel
):
    stack = build_stack(lane=lane, config=RULES + "[limits]\nconnections = 3")
    edge = stack.edge
    async with AsyncExitStack() as connections:
        clients = [await connections.enter_async_context(kind(edge).subscribe(channel)) for kind in STREAMS]
        with RawStream(edge, "ws", channel) as ws:
            assert ws.close_code() == 1013
        sse, iframe, poll = [await edge.request("GET", route(n, channel)) for n in ("sse", "iframe", "poll")]
        assert sse.status_code == iframe.status_code == 200
        assert re.fullmatch(r":.*limit of 3 connections\nretry: \d+\n", sse.text)
        assert re.search(r"<script>again\([1-9]\d*\)</script>\n\Z", iframe.text)
        assert problem(poll) == (503, "busy")
        assert int(poll.headers["retry-after"]) > 0
        assert (await edge.request("GET", "/readyz")).status_code == 200
        await stack.publish(channel, ["fine"])
        for client in clients:
            assert await client.data(1) == ["fine"]
    await subscribers(stack, channel, 0)
    async with AsyncExitStack() as connections:
        for kind in STREAMS:
            await connections.enter_async_context(kind(edge).subscribe(channel))


async def test_the_limit_comes_from_the_hard_file_limit_and_running_out_of_files_passes(
    build_stack, lane, channel
):
    stack = build_stack(lane=lane)
    edge = with_file_limit(stack.edge, 64, 300)
    async with WebSocket(edge).subscribe(channel) as bystander:
        with ExitStack() as connections:
            for _ in range(300 - 128 - 1):
                connections.enter_context(RawStream(edge, "sse", channel)).read_until(b"subscribed")
            assert problem(full := await edge.request("GET", route("poll", channel))) == (503, "busy")
            assert "172" in full.json()["detail"]

            for _ in range(150):
                connections.enter_context(RawHttp(edge)).send(b"GET /")
            wait_until(lambda: "cannot accept connections" in edge.log, "the files to run out")
            await stack.publish(channel, ["meanwhile"])
            assert await bystander.data(1) == ["meanwhile"]
        await subscribers(stack, channel, 1)
        async with WebSocket(edge).subscribe(channel, last=1) as newcomer:
            assert await newcomer.data(1) == ["meanwhile"]
    assert "Traceback" not in edge.log


def go_dead(connection):
    """Drop every packet that comes for this one socket, as if its machine had lost power."""
    attach_filter, return_nothing = 26, ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(return_nothing))
    connection.setsockopt(socket.SOL_SOCKET, attach_filter, program)


@pytest.mark.skipif(sys.platform != "linux", reason="needs socket filters and TCP_USER_TIMEOUT")
async def test_dead_peers_are_reaped_and_quiet_ones_are_not(build_stack, lane, channel):
    stack = build_stack(
        lane=lane, config=RULES + "[limits]\nstall_seconds = 2", edge_flags=["--heartbeat", 0.5]
    )
    with ExitStack() as connections:
        quiet, *dead = [
            connections.enter_context(RawStream(stack.edge, transport, channel))
            for transport in ("ws", "ws", "sse", "iframe")
        ]
        await subscribers(stack, channel, 4)
        for each in dead:
            go_dead(each.socket)
        await subscribers(stack, channel, 1)
        await stack.publish(channel, ["alive"])
        quiet.read_until(b"alive")


async def test_a_reader_that_takes_nothing_for_stall_seconds_is_closed(build_stack, lane, channel):
    stack = build_stack(lane=lane, config=RULES + "[limits]\nstall_seconds = 1")
    with RawStream(stack.edge, "ws", channel), RawStream(stack.edge, "sse", channel):
        await subscribers(stack, channel, 2)
        for _ in range(12):
            await stack.post(channel, content=b"x" * 2**20)
        await subscribers(stack, channel, 0)


async def test_a_client_that_pipelines_behind_a_stream_and_leaves_is_forgotten(build_stack, lane, channel):
    stack = build_stack(lane=lane, edge_flags=["--heartbeat", 0.2])
    with RawStream(stack.edge, "sse", channel) as stream:
        stream.read_until(b"ping")
        stream.send(stream.request("GET", "/healthz"))
    await subscribers(stack, channel, 0)
    stack.edge.send_signal(signal.SIGTERM)
    assert stack.edge.wait(GRACE) == 0  # a connection that was not let go would be waited for
