"""The edge's routes, and what it runs beside them."""

import resource
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from tailrace_shared.history import history
from tailrace_shared.log.store import Store
from tailrace_shared.problems import Problem
from tailrace_shared.serving.http import Outcome, Request
from tailrace_shared.serving.origins import Origins
from tailrace_shared.serving.routing import Route
from tailrace_shared.serving.server import serve
from tailrace_shared.settings import Settings

from .access import Access
from .hub.hub import Want
from .reader import Reader
from .roster import Roster
from .starts import requested
from .transports.sse import event_stream
from .transports.websocket import Services, WebSocket


class EdgeSettings(Struct, frozen=True):
    writer: str | None
    heartbeat: float
    drain: float
    origins: Origins


def run_edge(settings: Settings, own: EdgeSettings) -> int:
    return serve("edge", settings, lambda store: Edge(settings, own, store))


class Edge:
    def __init__(self, settings: Settings, own: EdgeSettings, store: Store) -> None:
        self.origins = own.origins
        self._own = own
        self._store = store
        self._limits = limits = settings.config.limits
        self._access = Access(settings.config.rules)
        self._reader = Reader(store, limits.tail_bytes)
        self._roster = Roster(self._reader.hub, _capacity(limits.connections), own.heartbeat)
        self._services = Services(limits, self._access)

    def routes(self) -> list[Route]:
        return [
            Route(b"GET", b"/v1/ws", self._websocket, websocket=True),
            Route(b"GET", b"/v1/sse", self._sse),
            Route(b"GET", b"/v1/history", self._history),
        ]

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        return self._reader.run, self._roster.run

    async def drain(self) -> None:
        await self._roster.drain(self._own.drain)

    def _wants(self, request: Request, least: int = 1) -> list[Want]:
        starts = requested(request, self._limits)
        if len(starts) < least:
            raise Problem("bad_channel", "name a channel, in the path or as ?channel=")
        return [(channel, self._access.to_subscribe(channel), start) for channel, start in starts.items()]

    def _websocket(self, request: Request) -> Outcome:
        return WebSocket(self._roster, self._wants(request, 0), self._services)

    def _sse(self, request: Request) -> Outcome:
        form = (request.parameter("format") or "json").lower()
        if form not in ("json", "raw"):
            raise Problem("bad_parameter", "format must be json or raw")
        return event_stream(self._roster, self._wants(request), form == "raw")

    def _history(self, request: Request) -> Outcome:
        channel = request.channel()
        return history(self._store, self._limits, request, channel, self._access.to_subscribe(channel))


def _capacity(wanted: int | None) -> int:
    """Some files are kept back for Redis, the writer, probes, and telling the next client to retry."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    room = files - min(1000, max(files // 10, min(128, files // 2)))
    return min(wanted or room, room)
