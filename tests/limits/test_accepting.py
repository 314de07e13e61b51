"""Connections are accepted in batches, and one that cannot be watched costs the others nothing."""

import asyncio
import errno
import socket
from contextlib import ExitStack

import pytest

from tailrace_shared.limits import Limits
from tailrace_shared.serving.http import Response
from tailrace_shared.serving.lane import Lane
from tailrace_shared.serving.poller import Poller
from tailrace_shared.serving.routing import Route, Service
from tailrace_shared.serving.sockets import Sockets

pytestmark = pytest.mark.anyio


class Scarce(Poller):
    def add(self, fd, watched):
        if len(self.watched) == 2:
            raise OSError(errno.ENOSPC, "no more watches")
        super().add(fd, watched)


async def test_running_out_of_watches_closes_only_the_connection_that_met_it():
    service = Service([Route(b"GET", b"/v1/x", lambda _: Response(200))], Limits())
    lane = Lane(service, Sockets(poller := Scarce(), 60), None)
    with ExitStack() as cleanup:
        pairs = [[*map(cleanup.enter_context, socket.socketpair())] for _ in range(3)]
        for _, theirs in pairs[:2]:
            theirs.sendall(b"GET /v1/x HTTP/1.1\r\nHost: x\r\n\r\n")
        lane.take([(ours, "peer") for ours, _ in pairs])
        for each in poller.watched.values():
            cleanup.callback(each.abort)
        answers = []
        for _, theirs in pairs:
            theirs.setblocking(False)
            answers.append(await asyncio.get_running_loop().sock_recv(theirs, 12))
    assert answers == [b"HTTP/1.1 200", b"HTTP/1.1 200", b""]
