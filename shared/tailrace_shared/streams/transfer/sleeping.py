"""What an export or an import asks of a channel, answered from its object. Nothing here wakes it."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable
from hashlib import sha1
from itertools import groupby, takewhile

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.opening import Opened, open_object
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.model import records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.parts import Part, Stored
from tailrace_shared.model.positions import Position, position
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.transfer import TransferError

_KEPT_BYTES = 16 * 2**20
_LONG_RUN = 100  # as in lua/channel.lua
_EDIT_KINDS = tuple(kind for edit in records.EDITS.values() for kind in (edit, edit.upper()))

Page = tuple[
    bytes, bool, list[bytes], list[bytes]
]  # first, more, entries and notes, as export.lua gives them


class SleepingChannels:
    def __init__(self, blobs: Blobs | None) -> None:
        self._objects = Objects(blobs) if blobs else None
        self._opened: OrderedDict[Asleep, Opened] = OrderedDict()
        self._kept = 0

    async def open(self, channel: bytes, asleep: Asleep) -> Opened | None:
        if self._objects is None:
            raise TransferError(f"{quoted(channel.decode())} is asleep in the blob store; give --blobs")
        if (opened := self._opened.get(asleep)) is None:
            opened = await open_object(self._objects, channel, asleep)
            if opened is not None and asleep not in self._opened:
                self._opened[asleep], self._kept = opened, self._kept + asleep.front + 1000
                while self._kept > _KEPT_BYTES and len(self._opened) > 1:
                    self._kept -= self._opened.popitem(last=False)[0].front + 1000
        return opened

    async def page(
        self, channel: bytes, asleep: Asleep, after: int, cutoff: int, on_lost: Callable[[str], None]
    ) -> Page:
        """The next part's entries from the time `cutoff` on. `on_lost` is told what is passed over."""
        first = asleep.first_id.encode()
        if (opened := await self.open(channel, asleep)) is None:
            on_lost("the object")
            return first, False, [], []
        rows = opened.header.rows
        if (oldest := bisect_left(rows, cutoff, key=lambda row: row.last.ms)) == len(rows):
            return b"", False, [], []
        for index in range(max(oldest, bisect_left(rows, after + 1, key=lambda row: row.last.n)), len(rows)):
            if (part := await opened.part(index)) is None:
                on_lost(f"the object's part from {rows[index].first.id} to {rows[index].last.id}")
                continue
            entries = [entry for entry in part.entries if entry.id.n > after and entry.id.ms >= cutoff]
            low, high, more = entries[0].id.n, entries[-1].id.n, index + 1 < len(rows)
            if index == oldest and await _first_from(opened, index, cutoff, part) == entries[0].id:
                notes = await _before_first(opened, index, part, low, after) + _notes(part, low, high)
            else:
                notes = _notes(part, after, high)
            if not more:  # only the last page's counts
                start = part if index == oldest else None
                first = bytes(await _first_from(opened, oldest, cutoff, start))
            return first, more, _flat(entries, part), notes
        return bytes(await _first_from(opened, oldest, cutoff, None)), False, [], []

    async def compare(self, channel: bytes, asleep: Asleep, head: Position, n: int) -> tuple[bytes, bytes]:
        """The `id` and the `digest` of compare.lua."""
        if (opened := await self.open(channel, asleep)) is None:
            raise LostError(channel)
        last = (await _part_with(opened, head.n)).entries[-1]
        record = (
            records.pack(records.ERASURE, b"") if last.record.startswith(records.ERASURE) else last.record
        )
        known = last.id == head and not records.reference(record)
        digest = sha1(record, usedforsecurity=False).hexdigest().encode() if known else b""
        return await _id_numbered(opened, n) if n < head.n else b"", digest

    async def lacking(
        self, channel: bytes, asleep: Asleep, ids: list[Position]
    ) -> tuple[list[int], list[int]]:
        """The numbers of those of `ids` that the channel has no entry for, and of those that it has lost."""
        if (opened := await self.open(channel, asleep)) is None:
            return [], [id.n for id in ids]
        absent: list[int] = []
        lost: list[int] = []
        for index, some in groupby(ids, lambda id: _index_of(opened, id.n)):
            part = await opened.part(index)
            present = {entry.id for entry in part.entries} if part else set()
            (absent if part else lost).extend(id.n for id in some if id not in present)
        return absent, lost

    async def starts_erased(self, channel: bytes, asleep: Asleep) -> bool:
        if position(asleep.first_id.encode()).n == 1:
            return False  # nothing came before it
        opened = await self.open(channel, asleep)
        part = await opened.part(0) if opened else None
        return part is not None and part.entries[0].record.startswith(records.ERASURE)


class LostError(TransferError):
    def __init__(self, channel: bytes) -> None:
        super().__init__(f"the object of the sleeping channel {quoted(channel.decode())} is gone or damaged")


def _index_of(opened: Opened, n: int) -> int:
    """The part that has the entry or the note with this number, if any has."""
    rows = opened.header.rows
    return bisect_left(rows, n, hi=len(rows) - 1, key=lambda row: row.last.n)


async def _part_with(opened: Opened, n: int) -> Part:
    if (part := await opened.part(_index_of(opened, n))) is None:
        raise LostError(opened.header.channel)
    return part


async def _id_numbered(opened: Opened, n: int) -> bytes:
    part = await _part_with(opened, n)
    notes, entries = dict(part.notes), {entry.id.n: entry for entry in part.entries}
    if n in entries:
        return bytes(entries[n].id)
    if n in notes:
        return notes[n].partition(b" ")[0].partition(b">")[0]
    if n + 1 in entries:
        return bytes(entries[n + 1].prev)
    return notes.get(n + 1, b"").partition(b" ")[2]


async def _first_from(opened: Opened, index: int, cutoff: int, part: Part | None) -> Position:
    """The oldest entry from the time `cutoff` on, which is in the part `index`."""
    first = opened.header.rows[index].first.id
    if first.ms < cutoff and (part := part or await opened.part(index)):
        return next(entry.id for entry in part.entries if entry.id.ms >= cutoff)
    return first


async def _before_first(opened: Opened, index: int, part: Part | None, first: int, after: int) -> list[bytes]:
    """The notes that an export gives before a channel's first entry, as `notes_between` in export.lua."""
    run: list[tuple[bytes, bool]] = []  # newest first, each with whether its number has an entry
    n = first - 1
    while part is not None:
        notes, entries = dict(part.notes), {entry.id.n for entry in part.entries}
        while n > after and n in notes:
            run.append((notes[n], n in entries))
            n -= 1
        index -= 1
        goes_on = n > after and index >= 0 and n == opened.header.rows[index].last.n
        part = await opened.part(index) if goes_on else None
    if n > after:
        tombstones = list(takewhile(lambda each: b" " in each[0], run))
        run = list(takewhile(lambda each: not each[1], run)) if len(tombstones) > _LONG_RUN else tombstones
    return [note for note, _ in reversed(run)]


def _notes(part: Part, after: int, last: int) -> list[bytes]:
    return [note for score, note in part.notes if after < score <= last]


def _flat(entries: list[Stored], part: Part) -> list[bytes]:
    """As `exported` in export.lua: a message has its newest body, and an edit its message's sender."""
    senders = dict(note.split(b" ", 2)[1:] for score, note in part.notes if score < 0)
    flat: list[bytes] = []
    for entry in entries:
        id, record = bytes(entry.id), entry.record
        if not record.startswith((records.RETRACTION, records.ERASURE)):
            record = entry.shown
        if record.startswith(_EDIT_KINDS) and (sender := senders.get(id, b"")).startswith(b'"'):
            record = record.replace(b"\n", b',"sender":%b\n' % sender, 1)
        flat += id, bytes(entry.prev), record
    return flat
