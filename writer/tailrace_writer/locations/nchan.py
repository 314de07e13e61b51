"""Nchan's publisher locations."""

from functools import partial

from tailrace_shared.config.locations.changes import Lineage
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.nchan import cors, publishing
from tailrace_shared.http.nchan.answers import refused
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.publishers import FrameQueue
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model.problems import Problem

from . import gate
from .channels import Channels

MOST_SOCKETS = 10_000  # in one worker


class Nchan:
    def __init__(self, channels: Channels, proxies: Proxies) -> None:
        self._channels = channels
        self._proxies = proxies
        self._sockets: dict[FrameQueue, gate.Ticket] = {}
        self._lineage = Lineage(channels.in_force.settings.locations)
        self._draining = False

    def admit(self, located: Located[NchanLocation]) -> Route | Response:
        request = located.request
        ticket = gate.Ticket.of(located, self._proxies) if request.websocket else None
        gate.admit(located, self._channels.in_force.settings.secrets, self._proxies)
        try:
            cors.admit_origin(located)
            if request.method == b"OPTIONS":
                return cors.options(located)
            if ticket is None:
                return publishing.route(located, self._channels)
            if self._draining or len(self._sockets) >= MOST_SOCKETS:
                raise Problem("busy", "this writer takes no more WebSockets")
            socket = publishing.Socket(located, self._channels, self._sockets, ticket)
            return Route(request.method, request.path, partial(self._open, socket, ticket), websocket=True)
        except Problem as problem:
            return refused(problem)

    async def _open(
        self, socket: publishing.Socket, ticket: gate.Ticket, request: Request
    ) -> publishing.Socket | Response:
        answer = await socket.authorized(request)
        return answer if self._is_good(ticket) else refused(_new_config())

    def recheck(self) -> None:
        """After a reload."""
        self._lineage.follow(self._channels.in_force.settings.locations)
        for socket, ticket in list(self._sockets.items()):
            if not self._is_good(ticket):
                socket.finish(_new_config())

    def _is_good(self, ticket: gate.Ticket) -> bool:
        location = self._lineage.heirs.get(ticket.location)
        return location is not None and ticket.is_good_at(location, self._channels.in_force.settings.secrets)

    def drain(self) -> None:
        self._draining = True
        for socket in list(self._sockets):
            socket.finish(Problem("unavailable", "this writer is shutting down"))


def _new_config() -> Problem:
    return Problem("forbidden", "the config has changed")
