"""Reading whole channels out of the log while it is in use.

A channel is read in pages until one reaches its head, so its last chunk describes it at one moment.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.model import records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.names import chosen
from tailrace_shared.model.positions import Position, position
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.transfer import MISSING, ORIGIN, TOMBSTONE, Channel, Chunk, Step, TransferError
from tailrace_shared.streams.scripts import load_script

from .pinned import PinnedLog
from .sleeping import SleepingChannels

CALL_BYTES = 1024 * 1024
KEYS_A_CALL = 400
# Publishers may outrun an export, so a channel ends this many pages past the head that was first seen.
CHASED_PAGES = 16
_FIELDS = 9  # of an awake channel's page
_EMPTIED = b"s"  # a message whose newest body Redis has lost, as in lua/edits.lua
_EXPORT, _SINCE = load_script("transfer/export"), load_script("transfer/since")
_STATELESS = load_script("transfer/stateless")


class Exporter:
    """`on_lost` is told of each blob or object that is gone for good. If it returns, the export has a gap."""

    def __init__(self, pinned: PinnedLog, blobs: Blobs | None, on_lost: Callable[[str], None]) -> None:
        self.channels = self.entries = 0
        self.scanned = 0.0  # roughly the share of Redis's keys that has been scanned
        self._pinned, self._log = pinned, pinned.log
        self._blobs = blobs
        self._on_lost = on_lost
        self._sleeping = SleepingChannels(blobs)
        self._missed: tuple[Position, str] | None = None  # the last blob that was not found
        self._told: set[str] = set()

    async def chunks(self, patterns: Sequence[str]) -> AsyncIterator[Chunk]:
        """One channel after another. SCAN may repeat a key, so a channel may come twice."""
        self.scanned = 0.0
        async for group, name, page in self._first_pages(patterns):
            async for chunk in self._channel(group, name, page):
                self.entries += sum(step.is_entry for step in chunk.steps)
                self.channels += chunk.head is not None
                yield chunk

    async def is_plain(self, patterns: Sequence[str]) -> bool:
        """Whether version 1 of the export file can hold these channels. No blob is read."""
        async for group, name, page in self._first_pages(patterns):
            goal = position(page[0])
            while page:
                *_, more, flat, notes, unstored = page
                steps = list(_steps(flat, notes))
                if unstored or not all(step.is_plain for step in steps):
                    return False
                if not more or steps[-1].id >= goal:
                    break
                [page] = await self._read(group, [name], steps[-1].id)
        return True

    async def finish(self) -> list[int]:
        """Each partition's `since`. It is read last, to cover any loss during the export."""
        pinned = self._pinned
        await pinned.confirm()
        return [await pinned.run(p, _SINCE, (meta,)) for p, meta in enumerate(pinned.log.keys.metas)]

    async def _first_pages(self, patterns: Sequence[str]) -> AsyncIterator[tuple[int, bytes, Any]]:
        async for found in self._names(patterns):
            for group, names in self._log.grouped(found, bytes).items():
                while names:
                    for page in await self._read(group, names, ORIGIN):
                        name = names.pop(0)
                        if page:  # or else there is no such channel
                            yield group, name, page

    async def _names(self, patterns: Sequence[str]) -> AsyncIterator[list[bytes]]:
        if patterns and not any("*" in pattern for pattern in patterns):
            yield [name.encode() for name in dict.fromkeys(patterns)]
            return
        pinned, log = self._pinned, self._log
        nodes = log.group_of_each_primary()
        size = re.compile(rb"\ndb%d:keys=(\d+)" % log.topology.address.database)  # the ACL has no DBSIZE
        reports = [await pinned.call(group, b"INFO", b"keyspace") for group in nodes]
        total = sum(int(keys) for report in reports for keys in size.findall(report))
        glob = log.keys.prefix + b":{*}:[hs]:*"  # states and streams
        for group in nodes:
            cursor = None
            while cursor != b"0":
                scan = (b"SCAN", cursor or 0, b"MATCH", glob, b"COUNT", KEYS_A_CALL)
                cursor, keys = await pinned.call(group, *scan)
                named = [(key, key.partition(b"}:")[2][2:]) for key in keys]
                ours = [(key, name) for key, name in named if chosen(patterns, name.decode(errors="replace"))]
                yield [name for key, name in ours if key == log.keys.of(name).state]
                yield await self._stateless([name for key, name in ours if key == log.keys.of(name).stream])
                self.scanned = min(1, self.scanned + KEYS_A_CALL / max(1, total))

    async def _stateless(self, names: list[bytes]) -> list[bytes]:
        """The channels whose state was evicted. A scan finds only their streams."""
        found = []
        for group, some in self._log.grouped(names, bytes).items():
            states = [self._log.keys.of(name).state for name in some]
            answers = await self._pinned.run(group, _STATELESS, states)
            found += [name for name, missing in zip(some, answers, strict=True) if missing]
        return found

    async def _read(self, group: int, names: Sequence[bytes], after: Position) -> list[Any]:
        """A page for each of the first few `names`: as many as fit in a call."""
        keys = [key for name in names for key in self._log.keys.of(name)]
        pages = await self._pinned.run(group, _EXPORT, keys, [CALL_BYTES, *[bytes(after)] * len(names)])
        for name, page in zip(names, pages, strict=False):
            if isinstance(page, bytes):
                raise TransferError(f"cannot read {quoted(name.decode())}: {page.decode(errors='replace')}")
        asleep = [index for index, page in enumerate(pages) if page and len(page) > _FIELDS]
        filled = (self._from_object(group, names[index], after, pages[index]) for index in asleep)
        for index, page in zip(asleep, await asyncio.gather(*filled), strict=True):
            pages[index] = page
        return list(pages)

    async def _from_object(self, group: int, name: bytes, after: Position, page: Any) -> Any:
        *facts, _, _, _, _, unstored, field, cutoff = page
        asleep, lost = Asleep.parse(field), list[str]()
        found = await self._sleeping.page(name, asleep, after.n, cutoff, lost.append)
        if (
            lost
            and Asleep.of(await self._pinned.call(group, b"GET", self._log.keys.of(name).state)) != asleep
        ):
            return (await self._read(group, [name], after))[0]  # it woke, and the object was deleted
        for what in lost:
            self._lose(f"{what} of the sleeping channel {quoted(name.decode())}")
        return [*facts, *found, unstored]

    def _lose(self, what: str) -> None:
        if what not in self._told:  # `is_plain` has been this way too
            self._told.add(what)
            self._on_lost(what)

    async def _channel(self, group: int, name: bytes, page: Any) -> AsyncIterator[Chunk]:
        channel, goal = Channel(name.decode(), *page[1:4]), position(page[0])
        at, chased = ORIGIN, 0
        while True:
            head, _, _, _, first, more, flat, notes, unstored = page
            steps: list[Step] = []
            for step in _steps(flat, notes):
                if step.id.n != step.prev.n + 1 or (step.prev != at and step.prev.n <= at.n):
                    raise TransferError(f"cannot read {quoted(channel.name)}: its chain breaks at {step.id}")
                large = records.reference(step.record)
                if large and not await self._fetch(channel.name, step, *large):
                    more, chased = True, 0  # the next page shows whether it was just removed or edited
                    break
                if step.prev != at:
                    steps.append(Step(step.prev, at, MISSING))
                steps.append(step)
                at = step.id
                if large:  # one at a time, to bound memory
                    yield Chunk(channel, steps)
                    steps = []
            chased += at >= goal
            if not more and at < position(head):
                steps.append(Step(position(head), at, MISSING))
                at = position(head)
            if not more or chased > CHASED_PAGES:
                yield Chunk(channel, steps, at, position(first) if first else None, min(unstored, at.n))
                return
            yield Chunk(channel, steps)
            [page] = await self._read(group, [name], at)
            if not page or position(page[0]) < at:
                raise TransferError(f"Redis lost {quoted(channel.name)} meanwhile; run this again")

    async def _fetch(self, channel: str, step: Step, blob: str, size: int) -> bool:
        """Put a blob's body in its step. False if the entry may have left the log since it was read."""
        if self._blobs is None:
            raise TransferError(f"the body of {step.id} in {quoted(channel)} is in a blob; give --blobs")
        if (body := await self._blobs.get(blob, size)) is not None:
            step.record = records.with_body(step.record, body)
            return True
        if self._missed != (step.id, blob):
            self._missed = step.id, blob
            return False
        self._on_lost(f"the blob of {step.id} in {quoted(channel)}")
        step.record = MISSING
        return True


def _steps(flat: list[bytes], notes: list[bytes]) -> Iterator[Step]:
    """A page's steps in order. A list of them would keep every fetched body in memory."""
    tombstones = [(*note.split(), TOMBSTONE) for note in notes if b" " in note]
    stored = [*zip(flat[::3], flat[1::3], flat[2::3], strict=True), *tombstones]
    for id, prev, record in sorted(stored, key=lambda each: position(each[0])):
        yield Step(position(id), position(prev), MISSING if record.startswith(_EMPTIED) else record)
