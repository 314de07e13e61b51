"""Nchan's publisher locations."""

from msgspec import Struct, field

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.nchan import cors, publishing
from tailrace_shared.http.nchan.answers import refused
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.publishers import FrameQueue
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model.problems import Problem

from . import gate
from .channels import Channels

MOST_SOCKETS = 10_000  # in one worker


class Nchan(Struct):
    _channels: Channels
    _proxies: Proxies
    _sockets: set[FrameQueue] = field(default_factory=set)
    _draining: bool = False

    def admit(self, located: Located[NchanLocation]) -> Route | Response:
        request = located.request
        gate.admit(located, self._channels.in_force.settings.secrets, self._proxies)
        try:
            cors.admit_origin(located)
            if request.method == b"OPTIONS":
                return cors.options(located)
            if not request.websocket:
                return publishing.route(located, self._channels)
            if self._draining or len(self._sockets) >= MOST_SOCKETS:
                raise Problem("busy", "this writer takes no more WebSockets")
            socket = publishing.Socket(located, self._channels, self._sockets)
            return Route(request.method, request.path, socket.authorized, websocket=True)
        except Problem as problem:
            return refused(problem)

    def drain(self) -> None:
        self._draining = True
        for socket in list(self._sockets):
            socket.finish(Problem("unavailable", "this writer is shutting down"))
