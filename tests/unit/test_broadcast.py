"""A write to many sockets reaches each peer whole and in order, whatever happens to the sockets beside it."""

import asyncio
import socket
from contextlib import ExitStack, suppress

import pytest

from tailrace_shared.http import broadcast
from tailrace_shared.http.broadcast import write_all, write_pairs
from tailrace_shared.http.serving.aio import AT_ONCE, batcher
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tailrace_shared.process.listener import raise_file_limit
from tests.support import eventually
from tests.support.programs import unavailable

pytestmark = pytest.mark.anyio

PAGES = [bytes([number]) * 60_000 for number in range(1, 5)]


@pytest.fixture(params=["send", "io_submit"])
async def pair(request, monkeypatch):
    if request.param == "io_submit":
        if batcher() is None:
            unavailable("needs io_submit, which this system refuses")
        monkeypatch.setattr(broadcast, "LEAST_BATCH", 1)
    sockets = Sockets(Poller(), 60)
    with ExitStack() as cleanup:

        def pair(buffer=1_000_000):
            ours, theirs = socket.socketpair()
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer)
            theirs.setblocking(False)
            connection = Socket(sockets, ours)
            cleanup.callback(connection.abort)
            return connection, cleanup.enter_context(theirs)

        yield pair


async def read_to_end(peer):
    data = b""
    while piece := await asyncio.get_running_loop().sock_recv(peer, 1 << 20):
        data += piece
    return data


async def test_slow_full_and_dead_peers_lose_only_their_own_bytes(pair):
    (dead, gone), (slow, _), (full, _), _ = pairs = [pair(), pair(4096), pair(4096), pair()]
    gone.close()
    stuffing = b""
    with suppress(BlockingIOError):
        while True:
            stuffing += b"x" * full.raw.send(b"x" * 100, socket.MSG_DONTWAIT)

    sockets = [each for each, _ in pairs]
    assert [write_all(sockets, page) for page in PAGES[:2]] == [{dead, slow, full}] * 2
    write_all(sockets, PAGES[2])
    for each in sockets:
        each.write(PAGES[3])
        each.close()

    whole = b"".join(PAGES)
    assert [await read_to_end(peer) for _, peer in pairs[1:]] == [whole, stuffing + whole, whole]
    await eventually(lambda: dead.raw.fileno() < 0, "the dead peer's socket to close")


async def test_a_write_to_all_goes_before_the_end(pair):
    connection, peer = pair()
    write_all([connection], b"last words")
    connection.close()
    assert await read_to_end(peer) == b"last words"


async def test_one_write_to_all_tells_which_are_full_and_keeps_each_in_order(pair):
    (dead, gone), (slow, _), (prefaced, _), (quick, _) = pairs = [pair(), pair(4096), pair(), pair()]
    gone.close()
    prefaced.preface = b"head"
    sockets = [dead, slow, prefaced, quick]
    assert [write_all(sockets, page) for page in PAGES[:2]] == [{dead, slow}] * 2
    for each in sockets:
        each.close()
    whole = PAGES[0] + PAGES[1]
    assert [await read_to_end(peer) for _, peer in pairs[1:]] == [whole, b"head" + whole, whole]


async def test_a_write_of_each_ones_own_bytes_does_the_same(pair):
    (dead, gone), (slow, _), (prefaced, _), (quick, _) = pairs = [pair(), pair(4096), pair(), pair()]
    gone.close()
    prefaced.preface = b"head"
    sockets = [dead, slow, prefaced, quick]
    assert [write_pairs(sockets, PAGES) for _ in range(2)] == [{dead, slow}] * 2
    for each in sockets:
        each.close()
    received = [await read_to_end(peer) for _, peer in pairs[1:]]
    assert received == [PAGES[1] * 2, b"head" + PAGES[2] * 2, PAGES[3] * 2]


async def test_more_sockets_than_one_batch_holds_each_get_the_bytes_once(pair):
    raise_file_limit()
    pairs = [pair() for _ in range(AT_ONCE + 3)]
    pairs[AT_ONCE - 1][1].close()
    assert write_all([each for each, _ in pairs], b"news") == {pairs.pop(AT_ONCE - 1)[0]}
    assert {peer.recv(100) for _, peer in pairs} == {b"news"}
