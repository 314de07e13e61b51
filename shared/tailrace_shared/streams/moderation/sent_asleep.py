"""What sent.lua finds, in a sleeping channel's object. A damaged part has nothing, as nobody can read it."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.opening import Opened, open_object
from tailrace_shared.model import records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.parts import Part
from tailrace_shared.model.positions import Position, position

_MOST_FOUND = 100  # in a page, as in sent.lua
_STRING = rb'"(?:[^"\\]|\\.)*"'
_SENDER = re.compile(rb'.(?:,"event":%b)?,"sender":(%b)' % (_STRING, _STRING))
_BODY_OF_EDIT = {edit: body for body, edit in records.EDITS.items()}
_BODY_OF_EDIT |= {edit.upper(): body.upper() for edit, body in _BODY_OF_EDIT.items()}


class Found(Struct, gc=False):
    channel: bytes
    entry: bytes  # the ID of the entry that it was found in: its own, or its edit's if it has been trimmed
    id: Position
    record: bytes  # with the newest body; it may be empty unless records were asked for


class Range(Struct):
    channel: bytes
    start: bytes  # as XRANGE takes it; empty when there is nothing left
    end: bytes = b""
    asleep: Asleep | None = None


class SleepingSearch(Struct):
    objects: Objects
    channel: bytes
    asleep: Asleep
    sender: bytes  # as JSON
    oldest: int
    met_damage: bool = False
    _opened: Opened | None = None
    _last: tuple[int, Part | None] = (-1, None)  # since a part can fill several pages

    async def page(self, start: bytes, end: bytes, to_first: bool = False) -> tuple[list[Found], bytes]:
        """What one part has from `start` on, and the next start. `to_first` goes on until a part has some."""
        self._opened = opened = self._opened or await open_object(self.objects, self.channel, self.asleep)
        if opened is None:
            self.met_damage = True
            return [], b""
        low, high, rows = _lower_bound(start), position(end), opened.header.rows
        for index in range(bisect_left(rows, low, key=lambda row: row.last.id), len(rows)):
            if rows[index].first.id > high:
                break
            if self._last[0] != index:
                self._last = index, await opened.part(index)
            self.met_damage |= (part := self._last[1]) is None
            page: list[Found] = []
            for found in self._found_in(part, low, high) if part else ():
                page.append(found)
                if len(page) == _MOST_FOUND or records.reference(found.record):
                    return page, b"" if found.entry == end else b"(" + found.entry
            if page or not to_first:
                return page, b"" if rows[index].last.id >= high else b"(" + bytes(rows[index].last.id)
        return [], b""

    def _found_in(self, part: Part, low: Position, high: Position) -> Iterator[Found]:
        sender, first = self.sender, position(self.asleep.first_id.encode())
        edits = {note for score, note in part.notes if score < 0 and note.endswith(sender)}
        for entry in part.entries:
            record = entry.record
            if (kind := _BODY_OF_EDIT.get(record[:1])) is None:
                match = sender in record and _SENDER.match(record)
                if match and match[1] == sender and low <= entry.id <= high:
                    yield Found(self.channel, bytes(entry.id), entry.id, entry.shown)
            elif edits and low <= entry.id <= high:
                # An edit outlives its message under trimming, and then stands for it.
                id, target = bytes(entry.id), records.target(record)
                if (
                    target < first
                    and target.ms >= self.oldest
                    and b" ".join((bytes(target), id, sender)) in edits
                ):
                    labels = b',"sender":%b,"edited":"%b"' % (sender, id)
                    yield Found(self.channel, id, target, kind + labels + record[record.index(b"\n") :])


def _lower_bound(start: bytes) -> Position:
    ms, _, n = start.removeprefix(b"(").partition(b"-")
    return Position(int(ms), int(n or 0) + start.startswith(b"("))
