"""The newest pages of history of the channels that this worker follows, as Redis last gave them.

Every change to a channel moves its head, except the passing of `keep_for`. So a page is still Redis's answer
while the feed is at that page's head and nothing has expired.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.http.documents import Document
from tailrace_shared.http.history_pages import HistoryPage, Query
from tailrace_shared.model.positions import Position

from .reader import Reader
from .writes import Writes

KEPT_SECONDS = 60  # bounds what no ring reports, such as a key that Redis has evicted
_ENTRY_BYTES = 1500  # a page's cost beside its bodies


class _Kept(Struct):
    document: Document
    head: Position
    stamps: tuple[int, int]  # from before the read
    until: float
    size: int


class NewestPages:
    """An edge's `PageCache`."""

    def __init__(self, reader: Reader, writes: Writes, in_force: InForce) -> None:
        self._reader = reader
        self._writes = writes
        self._in_force = in_force
        self._kept: OrderedDict[Query, _Kept] = OrderedDict()  # the oldest read first
        self._used = 0

    def get(self, query: Query) -> Document | None:
        if (kept := self._kept.get(query)) is None or (at := self._reader.head(query.channel)) is None:
            return None
        # An empty channel's head is the time of the read, and must be no older than the feed's.
        level = kept.head == at or (kept.head.n == at.n == 0 and kept.head > at)
        fresh = kept.stamps == self._stamps(query) and time.monotonic() < kept.until
        return kept.document if level and fresh else None

    async def fill(self, query: Query, read: Callable[[], Awaitable[HistoryPage]]) -> Document:
        stamps, began = self._stamps(query), time.monotonic()
        page = await read()
        self._drop(query)
        document, most = page.document, self._in_force.settings.limits.page_cache_bytes
        size = _ENTRY_BYTES + 2 * document.body.size  # plain, and at most as much in gzip
        if page.head is not None and size <= most // 2 and query.channel in self._reader.hub.feeds:
            document.body.detach()
            while self._used + size > most:
                self._drop(next(iter(self._kept)))
            until = began + min(page.seconds, KEPT_SECONDS)
            self._kept[query] = _Kept(document, page.head, stamps, until, size)
            self._used += size
        return document

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            while self._kept and self._kept[query := next(iter(self._kept))].until <= time.monotonic():
                self._drop(query)

    def _stamps(self, query: Query) -> tuple[int, int]:
        return self._reader.doubts, self._writes.stamp(query.channel)

    def _drop(self, query: Query) -> None:
        if (kept := self._kept.pop(query, None)) is not None:
            self._used -= kept.size
