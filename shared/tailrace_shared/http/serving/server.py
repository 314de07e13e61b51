"""Takes new connections in, and holds what they share."""

import time
from collections.abc import Callable
from email.utils import formatdate

from tailrace_shared.http.asgi.lane import AsgiLane
from tailrace_shared.http.fast.parser import RequestParser

from .requests import Requests
from .sockets import NO_WAIT, READ_BYTES, Accepted, Socket, Sockets

_Batch = dict[Socket, Requests]


class HttpServer:
    def __init__(self, asgi: AsgiLane, sockets: Sockets, *, fast_lane: bool) -> None:
        self.service = asgi.service
        self.asgi = asgi
        self.sockets = sockets
        self.fast_parser = RequestParser() if fast_lane else None
        self.keep_alive = True
        self._keep_date()

    def _keep_date(self) -> None:
        self.date = b"date: %b\r\n" % formatdate(usegmt=True).encode()
        self.sockets.loop.call_later(1.01 - time.time() % 1, self._keep_date)

    def is_busy(self) -> bool:
        """Whether any connection has a request, a stream or unsent bytes."""
        owners = (each.owner for each in self.sockets.poller.watched.values())
        return bool(self.asgi.tasks) or any(not isinstance(each, Requests) or each.busy for each in owners)

    def take(self, accepted: Accepted) -> None:
        """Read all, serve all, then write all, as `Sockets` does with those that are already open.

        Requests go stage by stage, as one connection's whole path does not fit the processor's caches.
        """
        everyone: list[Socket] = []
        ahead: _Batch = {}
        for raw, peer in accepted:
            try:
                # A request usually comes with its connection. Watching a socket with unread bytes costs more.
                try:
                    data = raw.recv(READ_BYTES, NO_WAIT)
                except BlockingIOError:
                    data = b""
                connection = Socket(self.sockets, raw)
            except OSError:  # it was reset, or we are out of epoll watches or of memory
                raw.close()
                continue
            connection.owner = requests = Requests(self, connection, peer, data)
            everyone.append(connection)
            if data:
                ahead[connection] = requests
        self.sockets.corked = []
        for stage in (Requests.parse, Requests.call_route, Requests.reply):
            ahead = _through(stage, ahead)
        _through(Requests.carry_on, {each: each.owner for each in everyone if type(each.owner) is Requests})
        self.sockets.uncork()


def _through(stage: Callable[[Requests], bool | None], batch: _Batch) -> _Batch:
    """The connections for which `stage` returns true. A fault ends only the connection that met it."""
    passed = {}
    for connection, requests in batch.items():
        try:
            if stage(requests):
                passed[connection] = requests
        except Exception:
            connection.fail()
    return passed
