"""A stream's headers keep their place among the bytes of a socket that is already full."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.request import Request
from tailrace_shared.http.routes import Service
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tailrace_shared.http.serving.streaming import begin_stream

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("websocket", "status"), [(False, b"200"), (True, b"101")])
async def test_headers_go_between_an_unsent_answer_and_the_first_event(websocket, status):
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    theirs.setblocking(False)
    connection, earlier, data = Socket(Sockets(Poller(), 60), ours), b"x" * 100_000, b""
    assert not connection.write(earlier)

    request = Request(b"GET", b"/", {b"sec-websocket-key": b"key"}, "", websocket, takes_chunks=False)
    stream = SimpleNamespace(headers=b"", attach=lambda sink, _: sink.write(b"event"), closed=lambda _: None)
    begin_stream(connection, request, stream, Service([], Limits()), b"")
    connection.close()
    with theirs:
        while piece := await asyncio.get_running_loop().sock_recv(theirs, 1 << 20):
            data += piece
    connection.abort()

    assert data.removeprefix(earlier).startswith(b"HTTP/1.1 " + status)
    assert data.endswith(b"\r\n\r\nevent")
