"""/v1/bans, /v1/locks and /v1/revocations, for holders of the API key."""

from collections.abc import Callable
from typing import cast

import msgspec
from msgspec import Struct

from tailrace_shared.config import values
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.bans import check_reason
from tailrace_shared.model.names import check_channel, check_pattern
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.moderation.locks import Locks
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.moderation.revocations import revoke
from tailrace_shared.telemetry import metrics

from .parameters import DEFAULT_LIMIT, MOST_LIMIT, refuse_other_parameters, setting

BODY_BYTES = 16 * 1024  # holds the longest reason, even with every character escaped


class _Terms(Struct, forbid_unknown_fields=True):
    """A misspelt `for` must not make a ban permanent."""

    match: str | None = None
    duration: str | int | float | None = msgspec.field(default=None, name="for")
    reason: str | None = None


_TERMS = msgspec.json.Decoder(_Terms)


class Bars(Struct):
    in_force: InForce
    log: Log
    moderator: Moderator
    bans: Bans
    locks: Locks

    async def ban(self, request: Request) -> Response:
        refuse_other_parameters(request, "sender")
        sender, body = request.sender(), jsontext.as_utf8(request.body).strip() or b"{}"
        terms = jsontext.decode(_TERMS, body, 'the body (which may have "match", "for" and "reason")')
        if terms.match == "":
            raise Problem("bad_parameter", "match is empty; leave it out to ban in every channel")
        match = check_pattern(terms.match or "*")
        length = "forever" if terms.duration is None else str(terms.duration)
        duration = cast(int | None, setting("for", values.unless("forever", values.duration), length))
        reason = check_reason(terms.reason or "") or None
        await self.bans.put(sender, match, duration, reason)
        return _done("ban")

    async def unban(self, request: Request) -> Response:
        refuse_other_parameters(request, "sender")
        await self.bans.lift(request.sender())
        return _done("unban")

    async def read_bans(self, request: Request) -> Response:
        if request.rest or any(name == "sender" for name, _ in request.query):
            if (ban := await self.bans.get(sender := request.sender())) is None:
                raise Problem("not_found", f"{quoted(sender)} is not banned")
            return Response(200, jsontext.encode(ban))
        limit = request.number("limit", 1, MOST_LIMIT) or DEFAULT_LIMIT
        page, cursor = await self.bans.page(_cursor(request), limit)
        return Response(200, jsontext.encode({"bans": page, "cursor": cursor and str(cursor)}))

    async def lock(self, request: Request) -> Response:
        refuse_other_parameters(request, "channel")
        await self.moderator.rule_of(self.in_force.settings.rules, channel := request.channel())
        await self.locks.set(channel.encode(), True)
        return _done("lock")

    async def unlock(self, request: Request) -> Response:
        refuse_other_parameters(request, "channel")
        await self.locks.set(check_channel(request.channel()).encode(), False)
        return _done("unlock")

    async def read_lock(self, request: Request) -> Response:
        channel = check_channel(request.channel())
        locked = await self.locks.has(channel.encode())
        return Response(200, jsontext.encode({"channel": channel, "locked": locked}))

    async def revoke(self, request: Request) -> Response:
        refuse_other_parameters(request, "sender")
        await revoke(self.log, self.moderator.writes, request.sender())
        return _done("revoke")


def bar_routes(bars: Bars, admit: Callable[[Request], int]) -> list[Route]:
    def admit_body(request: Request) -> int:
        admit(request)
        return BODY_BYTES

    return [
        Route(b"PUT", b"/v1/bans", bars.ban, admit=admit_body),
        Route(b"GET", b"/v1/bans", bars.read_bans, admit=admit),
        Route(b"DELETE", b"/v1/bans", bars.unban, admit=admit),
        Route(b"PUT", b"/v1/locks", bars.lock, admit=admit),
        Route(b"GET", b"/v1/locks", bars.read_lock, admit=admit),
        Route(b"DELETE", b"/v1/locks", bars.unlock, admit=admit),
        Route(b"POST", b"/v1/revocations", bars.revoke, admit=admit),
    ]


def _cursor(request: Request) -> int | None:
    try:
        return request.number("cursor", 1, 2**53)
    except Problem:
        raise Problem("bad_cursor", "the cursor is not one that a page of bans gave") from None


def _done(action: str) -> Response:
    metrics.MODERATIONS.add(1, action)
    return Response(204, b"", NO_STORE)
