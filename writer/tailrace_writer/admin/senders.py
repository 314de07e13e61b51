"""/v1/messages and /v1/senders: listing and retracting all that one sender has sent."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import groupby

from msgspec import Struct, field

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.config import values
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.http.request import Request
from tailrace_shared.http.routes import Route
from tailrace_shared.model import events, jsontext, records
from tailrace_shared.model.names import check_pattern
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.moderation.senders import Search
from tailrace_shared.streams.moderation.sent_asleep import Found
from tailrace_shared.telemetry import metrics

from .lines import Lines
from .parameters import refuse_other_parameters, setting

PROGRESS_SECONDS = 1
SILENCE_SECONDS = 10  # after which a listing gets an empty line, so that no proxy gives up on it


class Senders(Struct):
    log: Log
    moderator: Moderator
    blobs: Blobs | None
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    async def messages(self, request: Request) -> Lines:
        search = await self._search(request, with_records=True)
        return Lines(self._listed(search), lambda: b"\n", SILENCE_SECONDS, self.tasks)

    async def remove(self, request: Request) -> Lines:
        removal = _Removal(self.moderator, await self._search(request, with_records=False))
        return Lines(removal.run(), removal.progress, PROGRESS_SECONDS, self.tasks)

    async def _search(self, request: Request, with_records: bool) -> Search:
        refuse_other_parameters(request, "sender", "match", "since")
        for name, value in request.query:
            if name and not value and not with_records:  # as from a variable that was never set
                raise Problem("bad_parameter", f"{name} is empty, and this route deletes")
        sender, pattern = request.sender(), check_pattern(request.parameter("match") or "*")
        since = request.parameter("since")
        age = None if since is None else setting("since", values.duration, since)
        now = await self.log.now()  # even without `since`, so that an outage is told by the status
        oldest, waker = (
            0 if age is None else max(0, now - age),
            None if with_records else self.moderator.waker,
        )
        return Search(
            self.log,
            sender,
            pattern,
            oldest,
            with_records,
            Objects(self.blobs) if self.blobs else None,
            waker,
        )

    async def _listed(self, search: Search) -> AsyncGenerator[bytes]:
        async with aclosing(_reporting(search)) as pages:
            async for *plain, last in pages:  # only a page's last message can be in a blob
                if plain:
                    yield b"".join([_line(found, found.record) for found in plain])
                yield await self._with_body(search, last)

    async def _with_body(self, search: Search, found: Found) -> bytes:
        while reference := records.reference(found.record):
            if self.blobs is None:
                raise Unreachable("no --blobs")
            body = await self.blobs.get(*reference)
            if (now := await search.again(found)) is None:
                return b""  # it was retracted meanwhile
            if now.record == found.record:
                return _line(found, b"" if body is None else records.with_body(found.record, body))
            found = now
        return _line(found, found.record)


class _Removal(Struct):
    moderator: Moderator
    search: Search
    retracted: int = 0

    def progress(self) -> bytes:
        return b'{"retracted":%d,"channels":%d}\n' % (self.retracted, self.search.channels)

    async def run(self) -> AsyncGenerator[bytes]:
        async with aclosing(_reporting(self.search)) as pages:
            async for page in pages:
                # Together, so that a page takes one round trip.
                calls = [self._retract(list(some)) for _, some in groupby(page, lambda each: each.channel)]
                for outcome in await asyncio.gather(*calls, return_exceptions=True):
                    if outcome is not None:
                        raise outcome
        yield b'{"done":true,"retracted":%d}\n' % self.retracted

    async def _retract(self, found: list[Found]) -> None:
        count = await self.moderator.retract(found[0].channel, *(each.id for each in found))
        self.retracted += count
        metrics.RETRACTIONS.add(count, "backend")


async def _reporting(search: Search) -> AsyncGenerator[list[Found]]:
    """The caller is not told a fault's cause, so the log must have it."""
    try:
        async with aclosing(search.pages()) as pages:
            async for page in pages:
                yield page
    except Unavailable as error:
        search.log.report(error)
        raise


def _line(found: Found, record: bytes) -> bytes:
    name = jsontext.encode(found.channel.decode(errors="replace"))
    try:
        event = events.stored(name, found.id, found.id, record)
    except ValueError:  # its body is lost
        event = events.gap(name, found.id, found.id, b"reset", 1)
    return event.json + b"\n"


def sender_routes(senders: Senders, admit: Callable[[Request], int]) -> list[Route]:
    return [
        Route(b"GET", b"/v1/messages", senders.messages, admit=admit),
        Route(b"DELETE", b"/v1/senders", senders.remove, admit=admit),
    ]
