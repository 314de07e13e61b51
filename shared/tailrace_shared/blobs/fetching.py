"""Fetching the blobs that a stretch of the log refers to: each once for all readers, in bounded memory."""

import asyncio
import gc
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping

import structlog

from tailrace_shared.model import events, records
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.counted import Counted, Meter
from tailrace_shared.model.events import Large
from tailrace_shared.model.positions import Position

from .store import Blobs, Unreachable

logger = structlog.get_logger(every=10)  # a fault of the store would be logged for every reader

WAIT_SECONDS = 2  # after this a reader gets what there is, and asks again
KEPT_SECONDS = 30
FORMS = 3  # a body is held as a record, as JSON, and in at least one wire format
_ROUNDS = 4  # of fetching, where the wanted messages keep leaving the log meanwhile
_RETRY_SECONDS = 0.5
_REPLACED_MS = 250  # for which a read is trusted, as a notice is
_COLLECT_SECONDS = 30

ReadAgain = Callable[[], Awaitable[Stretch]]
Key = tuple[str, Position]  # an edit and its message are two events with one blob
Fetched = Large | Unreachable | None  # None if the blob is gone
# Closes stalled clients that hold bytes of a given type, until the callback says that it is enough.
EvictStalled = Callable[[Callable[[], bool], type[Counted]], None]


class Fetcher:
    def __init__(self, blobs: Blobs | None, most_bytes: int, evict_stalled: EvictStalled) -> None:
        self._blobs = blobs
        self.most_bytes = most_bytes
        self._evict_stalled = evict_stalled
        self._meter = Meter()
        self._cache: OrderedDict[Key, tuple[Large, float]] = OrderedDict()  # with when it was last used
        self._fetches: dict[Key, asyncio.Task[Fetched]] = {}
        self._queue = asyncio.Lock()
        self._collected_at = -float("inf")

    async def run(self) -> None:
        while self._blobs is not None:
            await asyncio.sleep(KEPT_SECONDS / 10)
            while self._cache and next(iter(self._cache.values()))[1] < time.monotonic() - KEPT_SECONDS:
                self._cache.popitem(last=False)

    def fill(self, stretch: Stretch) -> bool:
        """Give entries the blobs that are in the cache. Returns whether none is lacking."""
        return self._fill(stretch, {}) == len(stretch.entries)

    async def complete(
        self, name: bytes, stretch: Stretch, read: ReadAgain, seconds: float = WAIT_SECONDS
    ) -> Stretch:
        """Fetch what `stretch` lacks, and return a new `read`, cut at the first blob that is not there yet.

        Reading again keeps out what was retracted or has expired meanwhile. It also tells a blob that was
        deleted with its message from one that is lost.
        """
        for _ in range(_ROUNDS):
            earlier, first = stretch, stretch.entries[0].id
            fetched = await self._gather(name, stretch, seconds)
            stretch = await read()
            if (ready := self._fill(stretch, fetched)) == len(stretch.entries):
                return stretch
            # A value that is replaced faster than it can be fetched would otherwise never be served.
            recent = stretch.latest and stretch.now - earlier.now <= _REPLACED_MS
            if (
                recent
                and None not in fetched.values()
                and self._fill(earlier, fetched) == len(earlier.entries)
            ):
                return earlier
            if ready or not fetched or stretch.entries[0].id == first:
                break
            del fetched  # the next round may need the memory
        stretch.entries, stretch.cut = stretch.entries[:ready], True
        return stretch

    def _fill(self, stretch: Stretch, fetched: Mapping[Key, Large | None]) -> int:
        """Returns how many entries, from the first on, are ready."""
        ready = len(stretch.entries)
        for index, entry in enumerate(stretch.entries):
            if (reference := records.reference(entry.record)) is None:
                continue
            if (key := (reference[0], entry.id)) in self._cache:
                entry.large = self._keep(key, self._cache.pop(key)[0])
            elif key in fetched:
                entry.large = fetched[key]
            else:
                ready = min(ready, index)
        return ready

    def _keep(self, key: Key, large: Large) -> Large:
        self._cache[key] = large, time.monotonic()
        return large

    async def _gather(self, name: bytes, stretch: Stretch, seconds: float) -> dict[Key, Large | None]:
        fetched: dict[Key, Large | None] = {}
        fetches: dict[Key, asyncio.Task[Fetched]] = {}
        room = self.most_bytes // 2
        for entry in stretch.entries:
            if (reference := records.reference(entry.record)) is None:
                continue
            blob, size = reference
            key, room = (blob, entry.id), room - FORMS * size
            if room < 0 and (fetched or fetches):
                break  # or this read would wait for memory that it holds itself
            if entry.large is not None:
                fetched[key], entry.large = entry.large, None
                continue
            if key not in self._fetches:
                self._fetches[key] = asyncio.create_task(self._fetch(name, entry, blob, size))
            fetches[key] = self._fetches[key]
        if fetches:
            await asyncio.wait(fetches.values(), timeout=seconds)
        for key, fetch in fetches.items():
            if fetch.done() and not isinstance(outcome := fetch.result(), Unreachable):
                fetched[key] = outcome
        return fetched

    async def _fetch(self, name: bytes, entry: Entry, blob: str, size: int) -> Fetched:
        try:
            if self._blobs is None:
                logger.warning("a message is in a store for blobs, and --blobs names none", blob=blob)
                raise Unreachable("no --blobs")
            await self._make_room(FORMS * size)
            try:
                body = await self._blobs.get(blob, size)
            finally:
                self._meter.used -= FORMS * size
            if body is None:
                logger.warning("a blob is gone; unless its message went too, readers get a gap", blob=blob)
                return None
            try:
                event = events.stored(name, entry.prev, entry.id, records.with_body(entry.record, body))
            except ValueError:
                logger.warning("a blob is damaged, and readers get a gap", blob=blob)
                return None
            return self._keep((blob, entry.id), Large(event, self._meter))
        except Unreachable as error:
            await asyncio.sleep(_RETRY_SECONDS)  # backoff, since readers retry at once
            return Unreachable(error.cause)
        finally:
            del self._fetches[blob, entry.id]

    async def _make_room(self, size: int) -> None:
        """A body stays counted while a slow client holds it: until that client takes it, or is closed."""
        meter = self._meter
        async with self._queue:
            overdue = time.monotonic() + WAIT_SECONDS
            while meter.used and meter.used + size > self.most_bytes:
                if self._cache:
                    self._cache.popitem(last=False)
                    continue
                self._evict_stalled(lambda: meter.used + size <= self.most_bytes, Counted)
                await asyncio.sleep(0.02)
                # A traceback can hold a body in a cycle, and full collections are otherwise rare.
                if (now := time.monotonic()) > max(overdue, self._collected_at + _COLLECT_SECONDS):
                    self._collected_at = now
                    gc.collect()
            meter.used += size
