"""An object as the steps of wake.lua. Every writer makes the same steps, so one can go on after another."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import msgspec

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.opening import Opened, open_object
from tailrace_shared.connections.connection import Argument
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.parts import Note, Part, Stored
from tailrace_shared.model.hibernation.view import LOST
from tailrace_shared.model.positions import Position, position

LAST = -1
_STEPS_A_PART = 10**6  # a step's number is its part's times this, plus its slice's
_ITEMS = 500  # entries, and as many notes, in one step
_WINDOW_PARTS, _WINDOW_BYTES = 8, 4 * 2**20  # fetched together, and held
_ENTRY_BYTES = 40  # what Redis takes for an entry beside its record


class Step(NamedTuple):
    following: int
    arguments: list[Argument]  # from the number of notes on
    left: int  # about how many bytes Redis needs for this step's part, and those after it


class Steps:
    def __init__(self, objects: Objects, channel: bytes, asleep: Asleep, head: Position) -> None:
        self._head = head
        self.asleep = asleep
        self.lost: set[int] = set()  # parts; all are lost if it has `LAST`
        self._open = partial(open_object, objects, channel, asleep)
        self._opened: Opened | None = None
        self._window: dict[int, Part | None] = {}

    async def step(self, number: int) -> Step:
        opened = self._opened = self._opened or await self._open()
        if opened is None:
            self.lost.add(LAST)
            first, offset = position(self.asleep.first_id.encode()), self.asleep.first_offset
            ends = dict.fromkeys([self._head] if number else [first, self._head], LOST)
            return Step(LAST, _arguments(Part(_linked(ends, Position(0, 0), offset), ())), 0)
        header, (index, piece) = opened.header, divmod(number, _STEPS_A_PART)
        if index not in self._window:
            await self._read_from(opened, index)
        following = (index + 1) * _STEPS_A_PART if index + 1 < len(header.rows) else LAST
        if (part := self._window[index]) is None:
            self.lost.add(index)
            part = await self._salvage(opened, index) if piece == 0 else Part((), ())
        else:
            if max(len(part.entries), len(part.notes)) > (piece + 1) * _ITEMS:
                following = number + 1
            some = slice(piece * _ITEMS, (piece + 1) * _ITEMS)
            part = Part(part.entries[some], part.notes[some])
        left = sum(row.length + _ENTRY_BYTES * row.entries for row in header.rows[index:])
        return Step(following, _arguments(part), left)

    async def _read_from(self, opened: Opened, first: int) -> None:
        self._window = {}
        sizes = accumulate(row.length for row in opened.header.rows[first : first + _WINDOW_PARTS])
        indexes = range(first, first + max(1, sum(size <= _WINDOW_BYTES for size in sizes)))
        self._window = dict(zip(indexes, await asyncio.gather(*map(opened.part, indexes)), strict=True))

    async def _salvage(self, opened: Opened, lost: int) -> Part:
        """What stands for a lost part: a gap at each end, and its edits of messages in whole parts."""
        rows, notes = opened.header.rows, list[Note]()
        row = rows[lost]
        found = {row.first.id: LOST, row.last.id: LOST}
        for index in range(lost):
            part = None if index in self.lost else await opened.part(index)
            for at, message in _edits_in(part) if part else ():
                if row.first.n <= at.n <= row.last.n:
                    found[at], target = _edit_of(message), bytes(message.id)
                    sender = jsontext.encode(records.sender(message.shown))
                    notes.append((at.n, b"%b>%b" % (bytes(at), target)))
                    notes.append((-message.id.n, b"%b %b %b" % (target, bytes(at), sender)))
        before = rows[lost - 1].last.id if lost else Position(0, 0)
        return Part(_linked(found, before, row.first.offset), notes)


def _arguments(part: Part) -> list[Argument]:
    arguments: list[Argument] = [len(part.notes)]
    for note in part.notes:
        arguments += note
    for entry in part.entries:
        arguments += bytes(entry.id), bytes(entry.prev), b"%d" % entry.offset, entry.record
    return arguments


def _linked(found: dict[Position, bytes], before: Position, offset: int) -> list[Stored]:
    """Where the entry before is lost, a link with its number breaks the chain and counts the gap."""
    entries = []
    for at in sorted(found):
        entries.append(
            Stored(at, before if before.n == at.n - 1 else Position(at.ms, at.n - 1), offset, found[at])
        )
        before = at
    return entries


def _edit_of(message: Stored) -> bytes:
    """An upper-case kind refers to a blob."""
    kind, body, _, trace = records.unpack(message.shown)
    edit = records.as_edit(records.pack(kind.lower(), body, trace=trace), message.id)
    return edit[:1].upper() + edit[1:] if kind.isupper() else edit


def _edits_in(part: Part) -> Iterator[tuple[Position, Stored]]:
    """Each edited message, after the ID of its edit."""
    for entry in part.entries:
        if entry.edited is not None:
            with suppress(KeyError):
                labels = msgspec.json.decode(b"{%b}" % records.unpack(entry.edited)[2][1:])
                yield position(labels["edited"].encode()), entry
