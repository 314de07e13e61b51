"""The parts of sleeping channels' objects that readers need: each fetched once for all, in bounded memory.

An object never changes, so nothing here goes stale. Redis says at each read whether it may be served.
"""

import asyncio
import gc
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

from .fetching import KEPT_SECONDS
from .objects import Objects
from .opening import Opened, open_object
from .store import CALL_SECONDS, Blobs, Unreachable

T = TypeVar("T")

logger = structlog.get_logger(every=10)

SHARE = 4  # of `blob_bytes`: the cache has a quarter as much
_DAMAGED_SECONDS = 5  # after which damage is looked at again, since a backup may have mended it
_FRONT = -1  # in place of a part's index
_ITEM_BYTES, _ROW_BYTES, _ENTRY_BYTES = 1500, 400, 250  # as Python objects, beside their text

Key = tuple[bytes, str, int]  # a channel, its object, and a part's index


class _Item:
    """A front or a part. It is counted for as long as anything holds it, be it the cache or a read."""

    def __init__(self, meter: Meter) -> None:
        self.value: Any = None  # None once fetched means damage
        self.size = 0
        self.used_at = time.monotonic()
        self.good_until = math.inf
        self._meter = meter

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
        self.blob_bytes = blob_bytes
        self._kept: OrderedDict[Key, _Item] = OrderedDict()  # the least recently used first
        self._alive: WeakValueDictionary[Key, _Item] = WeakValueDictionary()
        self._fetches: dict[Key, asyncio.Task[_Item | str]] = {}
        self._newcomers = asyncio.Lock()
        self._overdrawn: Key | None = None  # an object's front, for as long as anything holds that
        self._fetched_at = self._collected_at = -math.inf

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

    async def fetch(self, key: Key, asleep: Asleep, opened: Opened | None) -> _Item:
        """A part of `opened`, or else the front."""
        if key not in self._fetches:
            self._fetches[key] = asyncio.create_task(self._fetch(key, asleep, opened))
        if isinstance(outcome := await asyncio.shield(self._fetches[key]), str):
            raise Unreachable(outcome)
        return outcome

    async def _fetch(self, key: Key, asleep: Asleep, opened: Opened | None) -> _Item | str:
        """Returns a failure's cause, since a shared exception would hold its readers' frames."""
        channel, name, index = key
        item, front = _Item(self.meter), (channel, name, _FRONT)
        try:
            await (self._part(item, front, opened, index) if opened else self._front(item, channel, asleep))
        except Unreachable as error:
            item.resize(0)
            return error.cause
        finally:
            del self._fetches[key]
        if item.value is None:
            item.good_until = time.monotonic() + _DAMAGED_SECONDS
            item.resize(_ITEM_BYTES)
        self._alive[key] = self._kept[key] = item
        self._fetched_at = time.monotonic()
        return item

    async def _front(self, item: _Item, channel: bytes, asleep: Asleep) -> None:
        """A read begins only within half of the budget, so that those under way have room to end."""
        if self._objects is None:
            logger.warning("a channel is asleep in a blob store, and --blobs names none")
            raise Unreachable("no --blobs")
        size, asked = _ITEM_BYTES + asleep.front, time.monotonic()
        async with self._newcomers:
            while not self._makes_room(size, self.blob_bytes // SHARE // 2) and self.meter.used:
                await self._pause(asked)
            item.resize(size)
        if opened := await open_object(self._objects, channel, asleep):
            item.value = opened
            item.resize(size + _ROW_BYTES * len(opened.header.rows))

    async def _part(self, item: _Item, front: Key, opened: Opened, index: int) -> None:
        """One object at a time may go over the budget, or reads could all wait for what the others hold."""
        row, asked = opened.header.rows[index], time.monotonic()
        size = _ITEM_BYTES + row.length + _ENTRY_BYTES * row.entries
        while not self._makes_room(size, self.blob_bytes // SHARE):
            if self._overdrawn not in self._alive:
                self._overdrawn = front
            if self._overdrawn == front:
                break
            await self._pause(asked)
        item.resize(size)
        if part := await opened.part(index):
            item.value = Searchable(part)
            item.resize(size + _ENTRY_BYTES * len(part.notes))

    def _makes_room(self, size: int, most: int) -> bool:
        while self.meter.used + size > most and self._kept:
            self._kept.popitem(last=False)
        return self.meter.used + size <= most

    async def _pause(self, asked: float) -> None:
        """A long queue is no fault, as long as it moves."""
        if (now := time.monotonic()) - max(asked, self._fetched_at) > CALL_SECONDS:
            # A traceback can hold a read in a cycle, and full collections are otherwise rare.
            if now > self._collected_at + KEPT_SECONDS:
                self._collected_at = now
                gc.collect()
            logger.warning("reads of sleeping channels are short of memory", fix="raise [limits] blob_bytes")
            raise Unreachable("no memory for a sleeping channel's parts")
        await asyncio.sleep(0.01)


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
            key = self._channel, self._asleep.object, index
            opened = None if index == _FRONT else self._value(_FRONT)
            try:
                self._items[index] = await self._cache.fetch(key, self._asleep, opened)
            except BaseException:
                self._items.clear()  # the traceback may outlive the read
                raise
            for (
                item
            ) in self._items.values():  # or a slow read could find its earlier damage due again, for ever
                item.good_until = max(item.good_until, time.monotonic() + _DAMAGED_SECONDS)
