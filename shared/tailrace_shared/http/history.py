"""The history route, which the edge and the writer both serve."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

from msgspec import Struct

from tailrace_shared.blobs.fetching import FORMS, Fetcher
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.chain import Stretch, follow
from tailrace_shared.model.cursors import start_in
from tailrace_shared.model.events import Event, listed, lost
from tailrace_shared.model.positions import EVERYTHING, Last, Position, Start, parse_position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.message import no_message, read_message
from tailrace_shared.streams.read.stretches import PAGE_ENTRIES, Before, read_history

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

    async def has_any(self, channel: str, rule: Rule) -> bool:
        """Whether the channel holds a message."""
        stretch = await read_history(self._log, channel.encode(), rule, Last(1), 1)
        return any(entry.record[:1] not in (b"", records.ERASURE) for entry in stretch.entries)

    async def answer(self, request: Request, channel: str, rule: Rule) -> Response:
        request.refuse_raw()
        limits = self._in_force.settings.limits
        most, size = limits.history_messages, min(limits.history_bytes, limits.blob_bytes // (2 * FORMS))
        # A client may always ask for the default maximum. If the operator allows less, the page is shorter.
        asked = request.number("limit", 1, max(most, Limits().history_messages))
        limit = min(asked or DEFAULT_LIMIT, most)
        query = _Query(self._log, channel.encode(), jsontext.encode(channel), rule, limit, size)
        after, before = request.parameter("after"), request.parameter("before")
        if after and before:
            raise Problem("bad_parameter", "give before or after, not both")
        if any(name == "id" for name, _ in request.query):  # an empty one must not give other messages
            if after or before:
                raise Problem("bad_parameter", "give id alone, without before or after")
            page = partial(query.one, request.message_id())
        elif after:
            if (start := start_in(after, channel)) is None:
                raise Problem("bad_cursor", "the cursor holds no position in this channel")
            page = partial(query.forward, start)
        else:
            end = None if not before else Position(0, 0) if before == "0" else parse_position(before)
            page = partial(query.backward, end)
        with suppress(NotSmallError):
            return await page(SmallPage())
        queues = self._large[self._log.group_of(query.channel)]  # a primary that hangs delays no other
        async with LargePage(queues, query.channel, self._fetcher) as attempt:
            return await page(attempt)


class _Query(Struct):
    log: Log
    channel: bytes
    name: bytes  # the channel, as JSON
    rule: Rule
    limit: int
    size: int  # the most bytes in a page

    async def one(self, target: Position, attempt: Attempt) -> Response:
        read = partial(read_message, self.log, self.channel, self.rule, target)
        if (stretch := await attempt.read(self.name, read)).cut:
            raise Unreachable("a blob has not come in time")
        page = follow(self.name, EVERYTHING, stretch, self.rule.keep_for)
        if not (messages := [event for event in page.events if event.type == b"message"]):
            raise no_message(self.channel.decode(), target)
        return _respond(messages, target, False, None)

    async def backward(self, end: Position | None, attempt: Attempt) -> Response:
        count, size = attempt.bounds(self.limit, self.size)
        read_page = partial(read_history, self.log, self.channel, self.rule, count=count, size=size)
        last_end: Position | None = None

        async def read() -> Stretch:
            """End where the last read did, or a busy channel would always lack its newest blob."""
            nonlocal last_end
            if last_end is not None and (stretch := await read_page(Before(last_end))).refers:
                return stretch
            stretch = await read_page(Before(end))
            beyond = Position(stretch.head.ms, stretch.head.n + 1)
            last_end = beyond if end is None else min(end, beyond)
            return stretch

        stretch = await attempt.read(self.name, read)
        if stretch.cut and stretch.entries:  # only some of the blobs were fetched
            stretch = await attempt.read(self.name, read)
        if stretch.cut:
            raise Unreachable("a blob has not come in time")
        page = follow(self.name, EVERYTHING, stretch, self.rule.keep_for)
        events = [*page.events] if stretch.entries else []
        if events and last_end is not None and (last := events[-1].id).n + 1 != last_end.n:
            # A hole shows only in the entry after it, and the newer page does not look back for one.
            following = await read_history(self.log, self.channel, self.rule, last, 1)
            later = follow(self.name, last, following, self.rule.keep_for).events
            events += [event for event in later if event.type == b"gap" and event.id < last_end]
        messages = [event for event in events if event.type == b"message"]
        if stretch.older and len(messages) < self.limit and isinstance(attempt, SmallPage):
            raise NotSmallError
        gaps = [event for event in events if event.type == b"gap"]
        gap = lost(self.name, gaps) if gaps else None
        return _respond(messages, events[-1].id if events else page.start, stretch.older, gap)

    async def forward(self, at: Start, attempt: Attempt) -> Response:
        count, _ = attempt.bounds(min(self.limit + 1, PAGE_ENTRIES), self.size)
        bytes_left = self.size
        messages: list[Event] = []
        gap = None
        while True:
            read = partial(read_history, self.log, self.channel, self.rule, at, count)
            stretch = await attempt.read(self.name, read)
            page = follow(self.name, at, stretch, self.rule.keep_for)
            at = page.start
            for event in page.events:
                if event.type == b"gap":
                    if messages or gap:
                        return _respond(messages, at, True, gap)  # a gap stands only at the start of a page
                    gap = event
                elif event.type == b"message":
                    if len(messages) == self.limit or bytes_left <= 0:
                        return _respond(messages, at, True, gap)
                    messages.append(event)
                    bytes_left -= len(event.json)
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
