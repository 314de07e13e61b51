"""Sockets behave alike on the portable poller and on this system's best."""

import asyncio
import socket

import pytest
import uvloop

from tailrace_shared.http.serving.poller import Poller, best_poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tests.support import eventually

pytestmark = pytest.mark.interpreter


class Recorder:
    def __init__(self, connection):
        self.received, self.calls = b"", []
        self.input_ended = connection.abort

    def data_received(self, data):
        self.received += data

    def writable(self):
        self.calls.append("writable")

    def closed(self):
        self.calls.append("closed")


def connect(sockets):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    connection = Socket(sockets, socket.SocketType(ours.family, ours.type, 0, ours.detach()))
    connection.owner = Recorder(connection)
    return connection, connection.owner, theirs


async def reads_pauses_and_notices_the_end(sockets):
    (paused, late, first), (_, prompt, second) = connect(sockets), connect(sockets)
    paused.read(False)
    with first, second:
        first.send(b"one")
        second.send(b"two")
        await eventually(lambda: prompt.received == b"two", "the other's bytes")
        assert late.received == b""
        paused.read(True)
        await eventually(lambda: late.received == b"one", "the paused one's bytes")
    await eventually(lambda: late.calls == prompt.calls == ["closed"], "both to close")


async def writes_a_backlog_before_closing(sockets):
    connection, owner, peer = connect(sockets)
    data, received = bytes(range(256)) * 8192, b""
    with peer:
        assert not connection.write(data)
        while len(received) < len(data):
            received += await sockets.loop.sock_recv(peer, 65536)
        assert owner.calls == ["writable"]
        connection.write(data)
        connection.close()
        while chunk := await sockets.loop.sock_recv(peer, 65536):
            received += chunk
    assert received == data * 2
    await eventually(lambda: owner.calls == ["writable", "closed"], "it to close")


async def drops_a_connection_and_reuses_its_number(sockets):
    for _ in range(2):
        connection, owner, peer = connect(sockets)
        with peer:
            peer.send(b"theirs")
            await eventually(lambda owner=owner: owner.received == b"theirs", "its bytes")
            peer.send(b"too late")
            connection.abort()
        assert (owner.received, owner.calls) == (b"theirs", ["closed"])


async def cuts_off_a_stalled_reader(sockets):
    connection, owner, peer = connect(sockets)
    with peer:
        connection.write(bytes(2**22))
        await eventually(lambda: sockets.expire() or owner.calls == ["closed"], "the stall limit")


@pytest.mark.parametrize("poller", dict.fromkeys([Poller, best_poller]))
@pytest.mark.parametrize(
    "check",
    [
        reads_pauses_and_notices_the_end,
        writes_a_backlog_before_closing,
        drops_a_connection_and_reuses_its_number,
        cuts_off_a_stalled_reader,
    ],
)
def test_a_socket(poller, check):
    async def run():
        sockets = Sockets(poller(), stall_seconds=0.1)
        async with asyncio.timeout(30):
            await check(sockets)
        assert not sockets.poller.watched

    uvloop.run(run())
