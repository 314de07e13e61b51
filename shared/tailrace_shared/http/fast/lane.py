"""The fast lane: answers hot requests on bare sockets, and hands every other connection to the ASGI lane."""

import socket
import time
from collections.abc import Callable

from tailrace_shared.http.response import date_line
from tailrace_shared.http.routes import Service
from tailrace_shared.http.tcp import Accepted

from .parser import RequestParser
from .requests import LaneState, Requests
from .sockets import Socket, Sockets

_Batch = dict[Socket, Requests]


class Lane:
    def __init__(
        self, service: Service, sockets: Sockets, hand_over: Callable[[socket.socket, bytes], None]
    ) -> None:
        self._sockets = sockets
        self._state = LaneState(service, sockets, hand_over, RequestParser())
        self._keep_date()

    def __len__(self) -> int:
        return len(self._sockets.poller.watched)

    def _keep_date(self) -> None:
        self._state.date = date_line()
        self._sockets.loop.call_later(1.01 - time.time() % 1, self._keep_date)

    def end_keep_alive(self) -> None:
        self._state.keep_alive = False

    def is_busy(self) -> bool:
        """Whether any connection has a request, a stream or unsent bytes."""
        return any(
            isinstance(each, Socket) and (not isinstance(each.owner, Requests) or each.owner.busy)
            for each in self._sockets.poller.watched.values()
        )

    def take(self, accepted: Accepted) -> None:
        """Read all, serve all, then write all: system calls in between would make Python far slower.

        They are served stage by stage, as one connection's whole path does not fit the processor's caches.
        """
        peers: dict[Socket, str] = {}
        for raw, peer in accepted:
            try:
                peers[Socket(self._sockets, raw)] = peer
            except OSError:  # out of epoll watches, or of memory
                raw.close()
        received = [each.receive() for each in peers]  # a request usually comes with its connection
        ahead: _Batch = {}
        for (connection, peer), data in zip(peers.items(), received, strict=True):
            connection.owner = requests = Requests(self._state, connection, peer, data or b"")
            if data:
                ahead[connection] = requests
            elif data is not None:
                connection.abort()
        self._sockets.corked = True
        for stage in (Requests.parse, Requests.ask, Requests.tell):
            ahead = _through(stage, ahead)
        _through(Requests.carry_on, {each: each.owner for each in peers if type(each.owner) is Requests})
        self._sockets.corked = False
        for connection in peers:
            connection.uncork()


def _through(stage: Callable[[Requests], bool | None], batch: _Batch) -> _Batch:
    """Those for which `stage` is true. A fault ends only the connection that met it."""
    passed = {}
    for connection, requests in batch.items():
        try:
            if stage(requests):
                passed[connection] = requests
        except Exception:
            connection.fail()
    return passed
