"""Listing channels and senders, and /v1/status, /v1/rules and /v1/hidden, for holders of the API key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from tailrace_shared.config.explaining import explain
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.names import check_pattern
from tailrace_shared.model.page_cursors import read_place, spell_place
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.listing.pages import ChannelPages, Place
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.hidden import read_hidden
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_writer.admin.parameters import DEFAULT_LIMIT, MOST_LIMIT, refuse_other_parameters
from tailrace_writer.admin.routes import Admin

from .processes import Processes

MOST_LISTINGS = 32  # at once on a worker


class Inside(Struct):
    in_force: InForce
    log: Log
    admin: Admin
    retention: Retention
    pages: ChannelPages
    processes: Processes
    _listings: int = 0

    async def channels(self, request: Request) -> Response:
        if request.channels():
            return await self.admin.describe(request)
        with self._listing(request) as (pattern, limit, cursor):
            place = read_place(cursor, f"channels {pattern}", Place) if cursor else None
            channels, place = await self.pages.page(pattern, limit, place)
        return _json({"channels": channels, "cursor": place and spell_place(place, f"channels {pattern}")})

    async def senders(self, request: Request) -> Response:
        if request.rest or any(name == "sender" for name, _ in request.query):
            return _json(await self.processes.sender(request.sender()))
        with self._listing(request) as asked:
            return _json(await self.processes.senders(*asked))

    async def status(self, request: Request) -> Response:
        _refuse_name(request)
        return _json(await self.processes.status())

    def rules(self, request: Request) -> Response:
        return _json(explain(self.in_force.settings, request.channel()))

    async def hidden(self, request: Request) -> Response:
        _refuse_name(request)
        hidden, counted_at = await read_hidden(self.log, self.retention.digest)
        return _json({"hidden": hidden, "counted_at": counted_at})

    @contextmanager
    def _listing(self, request: Request) -> Iterator[tuple[str, int, str | None]]:
        """Yields the pattern, the limit and the cursor."""
        refuse_other_parameters(request, "match", "limit", "cursor")
        pattern = check_pattern(request.parameter("match") or "*")
        limit = request.number("limit", 1, MOST_LIMIT) or DEFAULT_LIMIT
        if self._listings >= MOST_LISTINGS:
            raise Problem("busy", f"{MOST_LISTINGS} other listings are under way; try again")
        self._listings += 1
        try:
            yield pattern, limit, request.parameter("cursor")
        finally:
            self._listings -= 1


def inside_routes(inside: Inside, admit: Callable[[Request], int]) -> list[Route]:
    return [
        Route(b"GET", b"/v1/channels", inside.channels, admit=admit),
        Route(b"GET", b"/v1/senders", inside.senders, admit=admit),
        Route(b"GET", b"/v1/status", inside.status, admit=admit),
        Route(b"GET", b"/v1/rules", inside.rules, admit=admit),
        Route(b"GET", b"/v1/hidden", inside.hidden, admit=admit),
    ]


def _refuse_name(request: Request) -> None:
    if request.rest:
        raise Problem("not_found", f"there is no route {quoted(request.path.decode('latin-1'))}")


def _json(answer: object) -> Response:
    return Response(200, jsontext.encode(answer))
