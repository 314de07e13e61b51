"""The parts of sleeping channels' objects that readers need: each fetched once for all, in bounded memory.

An object never changes, so nothing here goes stale. Redis says at each read whether it may be served.
"""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import structlog

from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.counted import Meter
from tailrace_shared.model.hibernation.header import Row
from tailrace_shared.model.hibernation.view import Searchable

from .fetching import KEPT_SECONDS, WAIT_SECONDS
from .objects import Objects
from .opening import Opened, open_object
from .store import Blobs, Unreachable

T = TypeVar("T")

logger = structlog.get_logger(every=10)

SHARE = 4  # of `blob_bytes`: the cache has a quarter as much
_DAMAGED_SECONDS = 5  # after which damage is looked at again, since a backup may have mended it
_FRONT = -1  # in place of a part's index
_ITEM_BYTES, _ROW_BYTES, _ENTRY_BYTES = 1500, 400, 250  # as Python objects, beside their text

Key = tuple[bytes, str, int]  # a channel, its object, and a part's index


class _Item:
    """A front or a part. It is counted for as long as anything holds it, be it the cache or a read."""

    def __init__(self, meter: Meter, size: int) -> None:
        self.value: Any = None  # None once fetched means damage
        self.size = 0
        self.used_at = time.monotonic()
        self.good_until = math.inf
        self._meter = meter
        self.resize(size)

    def resize(self, size: int) -> None:
        self._meter.used += size - self.size
        self.size = size

    def __del__(self) -> None:
        self.resize(0)


class _NotHereError(Exception):
    """Its argument is a part's index."""


class PartCache:
    def __init__(self, blobs: Blobs | None = None, blob_bytes: int = 0) -> None:
        self.meter = Meter()
        self._objects = Objects(blobs) if blobs else None
        self._most = blob_bytes // SHARE
        self._kept: OrderedDict[Key, _Item] = OrderedDict()  # the least recently used first
        self._alive: WeakValueDictionary[Key, _Item] = WeakValueDictionary()
        self._fetches: dict[Key, asyncio.Task[_Item | str]] = {}
        self._newcomers = asyncio.Lock()

    async def run(self) -> None:
        while self._objects is not None:
            await asyncio.sleep(KEPT_SECONDS / 10)
            while self._kept and next(iter(self._kept.values())).used_at < time.monotonic() - KEPT_SECONDS:
                self._kept.popitem(last=False)

    def get(self, key: Key) -> _Item | None:
        if (item := self._alive.get(key)) is None or item.good_until < (now := time.monotonic()):
            return None
        item.used_at = now
        self._kept[key] = item
        self._kept.move_to_end(key)
        return item

    async def fetch(self, key: Key, asleep: Asleep, opened: Opened | None, held: int) -> _Item:
        """`held` is the bytes that the caller holds already."""
        if key not in self._fetches:
            self._fetches[key] = asyncio.create_task(self._fetch(key, asleep, opened, held))
        if isinstance(outcome := await asyncio.shield(self._fetches[key]), str):
            raise Unreachable(outcome)
        return outcome

    async def _fetch(self, key: Key, asleep: Asleep, opened: Opened | None, held: int) -> _Item | str:
        """Returns a failure's cause, since a shared exception would hold its readers' frames."""
        channel, _, index = key
        try:
            if self._objects is None:
                logger.warning("a channel is asleep in a store for blobs, and --blobs names none")
                return "no --blobs"
            if opened is None:
                item = await self._admit(_ITEM_BYTES + asleep.front)
                if front := await open_object(self._objects, channel, asleep):
                    item.value = front
                    item.resize(item.size + _ROW_BYTES * len(front.header.rows))
            else:
                row = opened.header.rows[index]
                item = await self._room_for(
                    _ITEM_BYTES + row.length + _ENTRY_BYTES * row.entries, self._most, held
                )
                if part := await opened.part(index):
                    item.value = Searchable(part)
                    item.resize(item.size + _ENTRY_BYTES * len(part.notes))
            if item.value is None:
                item.good_until = time.monotonic() + _DAMAGED_SECONDS
                item.resize(_ITEM_BYTES)
            self._alive[key] = self._kept[key] = item
            return item
        except Unreachable as error:
            item = None  # the traceback holds this frame
            return error.cause
        finally:
            del self._fetches[key]

    async def _admit(self, size: int) -> _Item:
        """A read begins only within half of the budget, so that those under way have room to end."""
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._newcomers:
                return await self._room_for(size, self._most // 2, 0)
        except TimeoutError:
            raise _no_room() from None

    async def _room_for(self, size: int, most: int, held: int) -> _Item:
        """A read that is alone may go over the budget, or it could never end."""
        meter, overdue = self.meter, time.monotonic() + WAIT_SECONDS
        while meter.used + size > most and meter.used > held:
            if self._kept:
                self._kept.popitem(last=False)
            elif time.monotonic() > overdue:
                raise _no_room()
            else:
                await asyncio.sleep(0.005)
        return _Item(meter, size)


def _no_room() -> Unreachable:
    logger.warning("reads of sleeping channels are short of memory", fix="raise [limits] blob_bytes")
    return Unreachable("no memory for a sleeping channel's parts")


class Holding:
    """The parts that one read has used. While it lasts, they stay at hand for the same read's next try."""

    def __init__(self, cache: PartCache, channel: bytes, asleep: Asleep) -> None:
        self._cache = cache
        self._channel = channel
        self._asleep = asleep
        self._items: dict[int, _Item] = {}

    def rows(self) -> list[Row] | None:
        opened: Opened | None = self._value(_FRONT)
        return opened.header.rows if opened else None

    def part(self, index: int) -> Searchable | None:
        part: Searchable | None = self._value(_FRONT) and self._value(index)
        return part

    def _value(self, index: int) -> Any:
        if index not in self._items:
            if (item := self._cache.get((self._channel, self._asleep.object, index))) is None:
                raise _NotHereError(index)
            self._items[index] = item
        return self._items[index].value

    def at_hand(self, work: Callable[[], T]) -> T | None:
        """What `work` makes of these parts, or None if that takes a fetch."""
        try:
            return work()
        except _NotHereError:
            return None

    async def fetching(self, work: Callable[[], T]) -> T:
        """Repeat `work` until it has all the parts that it asks for. Raises `Unreachable`."""
        while True:
            try:
                return work()
            except _NotHereError as lacking:
                index: int = lacking.args[0]
            key, held = (self._channel, self._asleep.object, index), self._items.values()
            opened = None if index == _FRONT else self._value(_FRONT)
            self._items[index] = await self._cache.fetch(key, self._asleep, opened, sum(i.size for i in held))
