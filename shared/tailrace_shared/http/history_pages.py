"""Reading one page of history from the log, and encoding it."""

import asyncio
import math
from functools import partial

from msgspec import Struct

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext
from tailrace_shared.model.chain import Stretch, follow
from tailrace_shared.model.digests import digest
from tailrace_shared.model.events import Event, listed, lost
from tailrace_shared.model.positions import EVERYTHING, Position, Start
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.message import no_message, read_message
from tailrace_shared.streams.read.stretches import PAGE_ENTRIES, Before, read_history

from .documents import Document
from .paging import Attempt, NotSmallError, SmallPage

_THREAD_BYTES = 512 * 1024  # a larger page takes over a millisecond to hash
_EMPTY_TAG_MS = 3600 * 1000  # far less than the time for which an empty channel's position holds


class HistoryPage(Struct):
    document: Document
    head: Position | None = None  # for the newest page: the channel's head, at which it ends
    seconds: float = math.inf  # from the read until `keep_for` may change that page


class Query(Struct, frozen=True):
    """All that decides a page. With no position, it asks for the newest."""

    channel: bytes
    rule: Rule
    limit: int
    size: int  # the most bytes in a page
    before: Position | None = None
    after: Start | None = None
    target: Position | None = None  # the one message

    @property
    def name(self) -> bytes:
        """The channel, as JSON."""
        return jsontext.encode(self.channel.decode())

    async def read(self, log: Log, attempt: Attempt) -> HistoryPage:
        if self.target is not None:
            return await self._one(log, self.target, attempt)
        if self.after is not None:
            return await self._forward(log, self.after, attempt)
        return await self._backward(log, self.before, attempt)

    async def _one(self, log: Log, target: Position, attempt: Attempt) -> HistoryPage:
        read = partial(read_message, log, self.channel, self.rule, target, attempt.wait)
        if (stretch := await attempt.read(self.name, read)).cut:
            raise Unreachable("a blob has not come in time")
        page = follow(self.name, EVERYTHING, stretch, self.rule.keep_for)
        if not (messages := [event for event in page.events if event.type == b"message"]):
            raise no_message(self.channel.decode(), target)
        return await _page(messages, target, False, None)

    async def _backward(self, log: Log, end: Position | None, attempt: Attempt) -> HistoryPage:
        count, size = attempt.bounds(self.limit, self.size)
        read_page = partial(
            read_history, log, self.channel, self.rule, count=count, size=size, waiting=attempt.wait
        )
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
            following = await read_history(log, self.channel, self.rule, last, 1, waiting=attempt.wait)
            later = follow(self.name, last, following, self.rule.keep_for).events
            events += [event for event in later if event.type == b"gap" and event.id < last_end]
        messages = [event for event in events if event.type == b"message"]
        if stretch.older and len(messages) < self.limit and isinstance(attempt, SmallPage):
            raise NotSmallError
        gaps = [event for event in events if event.type == b"gap"]
        gap = lost(self.name, gaps) if gaps else None
        cursor = events[-1].id if events else page.start
        tag = None if stretch.head.n else _empty_tag(stretch)
        found = await _page(messages, cursor, stretch.older, gap, tag)
        if end is None and cursor == stretch.head:
            found.head = cursor
            if self.rule.keep_for is not None and stretch.entries:
                oldest_ms = stretch.oldest_ms or stretch.entries[0].id.ms
                found.seconds = (oldest_ms + self.rule.keep_for - stretch.now - 1) / 1000
        return found

    async def _forward(self, log: Log, at: Start, attempt: Attempt) -> HistoryPage:
        count, _ = attempt.bounds(min(self.limit + 1, PAGE_ENTRIES), self.size)
        bytes_left = self.size
        messages: list[Event] = []
        gap = None
        while True:
            read = partial(read_history, log, self.channel, self.rule, at, count, waiting=attempt.wait)
            stretch = await attempt.read(self.name, read)
            page = follow(self.name, at, stretch, self.rule.keep_for)
            at = page.start
            for event in page.events:
                if event.type == b"gap":
                    if messages or gap:
                        return await _page(
                            messages, at, True, gap
                        )  # a gap stands only at the start of a page
                    gap = event
                elif event.type == b"message":
                    if len(messages) == self.limit or bytes_left <= 0:
                        return await _page(messages, at, True, gap)
                    messages.append(event)
                    bytes_left -= len(event.json)
                at = event.id
            if stretch.cut and (messages or gap):
                return await _page(messages, at, True, gap)
            if stretch.cut and not page.events:
                raise Unreachable("a blob has not come in time")
            if at == stretch.head or not page.events:
                return await _page(messages, at, False, gap)


async def _page(
    messages: list[Event], cursor: Position, more: bool, gap: Event | None, tag: bytes | None = None
) -> HistoryPage:
    rest = b'],"cursor":"%b","more":%b' % (bytes(cursor), b"true" if more else b"false")
    pieces = listed(b'{"messages":[', messages, rest + (b',"gap":%b}' % gap.json if gap else b"}"))
    if sum(map(len, pieces)) > _THREAD_BYTES:
        tag = await asyncio.to_thread(digest, *pieces)
    return HistoryPage(Document(pieces, tag))


def _empty_tag(stretch: Stretch) -> bytes:
    """An empty channel's cursor is the time of each read. A cached one is as good, until Redis loses data."""
    return digest(b"%d %d" % (stretch.since, stretch.now // _EMPTY_TAG_MS))
