"""The history route, which the edge and the writer both serve."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

from tailrace_shared.blobs.fetching import FORMS, Fetcher
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.model import jsontext
from tailrace_shared.model.chain import Stretch, follow
from tailrace_shared.model.cursors import start_in
from tailrace_shared.model.events import Event, listed, lost
from tailrace_shared.model.positions import EVERYTHING, Position, Start, parse_position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import PAGE_ENTRIES, read_back, read_one

from .paging import Attempt, LargePage, NotSmallError, Queues, SmallPage
from .request import Request
from .response import Response

DEFAULT_LIMIT = 50


class History:
    def __init__(self, log: Log, fetcher: Fetcher, in_force: InForce) -> None:
        self._log = log
        self._fetcher = fetcher
        self._in_force = in_force
        patience = in_force.settings.limits.request_seconds
        self._large: defaultdict[int, Queues] = defaultdict(lambda: Queues(patience))

    @property
    def _bytes(self) -> int:
        limits = self._in_force.settings.limits
        return min(limits.history_bytes, limits.blob_bytes // (2 * FORMS))

    async def answer(self, request: Request, channel: str, rule: Rule) -> Response:
        request.refuse_raw()
        most = self._in_force.settings.limits.history_messages
        # Clients may always ask for the usual most. Where the operator allows less, they get a shorter page.
        asked = request.number("limit", 1, max(most, Limits().history_messages))
        limit = min(asked or DEFAULT_LIMIT, most)
        after, before = request.parameter("after"), request.parameter("before")
        if after and before:
            raise Problem("bad_parameter", "give before or after, not both")
        if after:
            if (start := start_in(after, channel)) is None:
                raise Problem("bad_cursor", "the cursor holds no position in this channel")
            page = partial(self._forward, channel, rule, start, limit)
        else:
            end = None if not before else Position(0, 0) if before == "0" else parse_position(before)
            page = partial(self._backward, channel, rule, end, limit)
        with suppress(NotSmallError):
            return await page(SmallPage())
        log, key = self._log, channel.encode()
        queues = self._large[log.group(log.keys.partition(key))]  # a primary that hangs delays no other
        async with LargePage(queues, key, self._fetcher) as attempt:
            return await page(attempt)

    async def _backward(
        self, channel: str, rule: Rule, end: Position | None, limit: int, attempt: Attempt
    ) -> Response:
        count, size = attempt.bounds(limit, self._bytes)
        name = jsontext.encode(channel)
        read_before = partial(read_back, self._log, channel.encode(), rule, count=count, size=size)
        pinned: Position | None = None

        async def read() -> Stretch:
            """End where the read before did, or a busy channel would always lack its newest blob."""
            nonlocal pinned
            if pinned is not None and (stretch := await read_before(pinned)).refers:
                return stretch
            stretch = await read_before(end)
            beyond = Position(stretch.head.ms, stretch.head.n + 1)
            pinned = beyond if end is None else min(end, beyond)
            return stretch

        stretch = await attempt.read(name, read)
        if stretch.cut and stretch.entries:  # only some were fetched
            stretch = await attempt.read(name, read)
        if stretch.cut:
            raise Unreachable("a blob has not come in time")
        page = follow(name, EVERYTHING, stretch, rule.keep_for)
        steps = [*page.events] if stretch.entries else []
        if steps and pinned is not None and steps[-1].id.n + 1 != pinned.n:
            steps += await self._gaps_between(channel, rule, steps[-1].id, pinned)
        messages = [event for event in steps if event.type == b"message"]
        if stretch.older and len(messages) < limit:
            attempt.fell_short()
        gaps = [event for event in steps if event.type == b"gap"]
        gap = lost(name, gaps) if gaps else None
        return _respond(messages, steps[-1].id if steps else page.start, stretch.older, gap)

    async def _gaps_between(self, channel: str, rule: Rule, last: Position, end: Position) -> list[Event]:
        """Only the entry after a hole tells of it, and the page that starts there does not look back."""
        stretch = await read_one(self._log, channel.encode(), rule, last, 1)
        page = follow(jsontext.encode(channel), last, stretch, rule.keep_for)
        return [event for event in page.events if event.type == b"gap" and event.id < end]

    async def _forward(self, channel: str, rule: Rule, at: Start, limit: int, attempt: Attempt) -> Response:
        count, _ = attempt.bounds(min(limit + 1, PAGE_ENTRIES), self._bytes)
        name, size = jsontext.encode(channel), self._bytes
        messages: list[Event] = []
        gap = None
        while True:
            read = partial(read_one, self._log, channel.encode(), rule, at, count)
            stretch = await attempt.read(name, read)
            page = follow(name, at, stretch, rule.keep_for)
            at = page.start
            for event in page.events:
                if event.type == b"gap":
                    if messages or gap:
                        return _respond(messages, at, True, gap)  # a gap stands only at the start of a page
                    gap = event
                elif event.type == b"message":
                    if len(messages) == limit or size <= 0:
                        return _respond(messages, at, True, gap)
                    messages.append(event)
                    size -= len(event.json)
                at = event.id
            if stretch.cut and (messages or gap):
                return _respond(messages, at, True, gap)
            if stretch.cut and not page.events:
                raise Unreachable("a blob has not come in time")
            if at == stretch.head or not page.events:
                return _respond(messages, at, False, gap)


def _respond(messages: list[Event], cursor: Position, more: bool, gap: Event | None) -> Response:
    rest = b'],"cursor":"%b","more":%b' % (bytes(cursor), b"true" if more else b"false")
    return Response.of_pieces(
        listed(b'{"messages":[', messages, rest + (b',"gap":%b}' % gap.json if gap else b"}"))
    )
