"""A sleeping channel, seen through its state and the parts at hand: what channel.lua asks of Redis.

Each question is answered from the state if it can be, then from the index, and only then from a part.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Protocol

from msgspec import Struct

from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.positions import Position, parse_position

from .header import Mark, Row
from .parts import Part, Stored

LOST = b"s\n\n"  # stands for all of a damaged part. Like any record with no body, it is a gap.
_SEARCHED_BYTES = 2**20
_ID = attrgetter("id")


class Head(Struct):
    """What a read needs of a sleeping channel's state."""

    id: Position
    total: int
    largest: int
    expired: bool  # Redis would have let the stream expire by now
    floor: int
    floor_limits: bytes
    unstored: int
    edit: int
    asleep: Asleep


class Searchable:
    """A part, with the notes that have an entry's number."""

    def __init__(self, part: Part) -> None:
        self.entries = part.entries
        self.notes = {score: text for score, text in part.notes if score > 0}
        self.noted = list(self.notes)

    def noted_between(self, low: int, high: int) -> list[int]:
        return self.noted[bisect_left(self.noted, low) : bisect_right(self.noted, high)]

    def messages_between(self, low: int, high: int) -> int:
        return high - low + 1 - bisect_right(self.noted, high) + bisect_left(self.noted, low)


class Source(Protocol):
    """Both give None for what is damaged, and raise for what has yet to be fetched."""

    def rows(self) -> list[Row] | None: ...

    def part(self, index: int) -> Searchable | None: ...


class View:
    def __init__(self, head: Head, source: Source) -> None:
        self.head = head
        first = parse_position(head.asleep.first_id)
        self.first = Mark(first.ms, first.n, head.asleep.first_offset)
        self.met_damage = False
        self._source = source

    @cached_property
    def _rows(self) -> list[Row]:
        head = self.head
        last = Mark(head.id.ms, head.id.n, head.total)
        return self._source.rows() or [Row(0, 0, 0, self.first, last, 0, head.asleep.messages, 0)]

    def _part(self, index: int) -> Searchable:
        if (part := self._source.part(index)) is not None:
            return part
        self.met_damage, row = True, self._rows[index]
        before = self._rows[index - 1].last.id if index else Position(row.first.ms, row.first.n - 1)
        return Searchable(Part([Stored(row.last.id, before, row.last.offset, LOST)], []))

    def _index(self, n: int) -> int:
        return bisect_left(self._rows, n, hi=len(self._rows) - 1, key=lambda row: row.last.n)

    def _numbers(self, index: int) -> tuple[int, int]:
        rows = self._rows
        low = rows[index - 1].last.n + 1 if index else self.first.n
        return low, rows[index].last.n if index + 1 < len(rows) else self.head.id.n

    def bound(self, n: int) -> Mark:
        """An entry that is no older than number `n`, and near it, without a fetch."""
        return self._rows[self._index(n)].last

    def oldest(self, holds: Callable[[Mark], bool]) -> Mark | None:
        """The oldest entry for which `holds` is true. It must be true for all later ones too."""
        if holds(self.first):
            return self.first
        if (index := bisect_left(self._rows, True, key=lambda row: holds(row.last))) == len(self._rows):
            return None
        if holds(self._rows[index].first):
            return self._rows[index].first
        entries = self._part(index).entries
        return mark_of(entries[bisect_left(entries, True, key=lambda entry: holds(mark_of(entry)))])

    def forward(self, start: Position) -> Iterator[Stored]:
        """The entries from `start` on."""
        rows = self._rows
        for index in range(bisect_left(rows, start, key=lambda row: row.last.id), len(rows)):
            entries = self._part(index).entries
            yield from entries[bisect_left(entries, start, key=_ID) :]

    def backward(self, end: Position | None) -> Iterator[Stored]:
        """The entries before `end`, newest first."""
        rows, end = self._rows, end or Position(self.head.id.ms, self.head.id.n + 1)
        for index in reversed(range(bisect_left(rows, end, key=lambda row: row.first.id))):
            entries, row = self._part(index).entries, rows[index]
            if entries[0].record is LOST and end <= row.last.id:
                near = Position(end.ms, end.n - 1) if row.first.n < end.n <= row.last.n else row.first.id
                yield Stored(near, entries[0].prev, row.first.offset, LOST)
            yield from reversed(entries[: bisect_left(entries, end, key=_ID)])

    def messages_between(self, low: int, high: int) -> int:
        """Both are within the first entry's number and the head's."""
        if low > high:
            return 0
        if (low, high) == (self.first.n, self.head.id.n):
            return self.head.asleep.messages
        return sum(
            self._messages_in(index, low, high) for index in range(self._index(low), self._index(high) + 1)
        )

    def _messages_in(self, index: int, low: int, high: int) -> int:
        (least, most), messages = self._numbers(index), self._rows[index].messages
        low, high = max(low, least), min(high, most)
        if (low, high) == (least, most) or not messages:
            return messages
        if messages == most - least + 1:
            return high - low + 1
        return self._part(index).messages_between(low, high)

    def has_more(self, count: int, low: int) -> bool:
        """Whether over `count` messages lie from `low` on. At most one part is ever needed for one count."""
        head, messages = self.head.id.n, self.head.asleep.messages
        if min(messages, head - low + 1) <= count or messages - (low - self.first.n) > count:
            return min(messages, head - low + 1) > count
        index = self._index(low)
        later = sum(row.messages for row in self._rows[index + 1 :])
        if later > count or later + self._rows[index].messages <= count:
            return later > count
        return later + self._messages_in(index, low, head) > count

    def nth_newest(self, count: int, high: int) -> int:
        """The number of the `count`th newest message up to `high`, or 0 if there are fewer."""
        for index in reversed(range(self._index(high) + 1)):
            least, most = self._numbers(index)
            if (there := self._messages_in(index, least, most := min(most, high))) >= count:
                numbers = range(most, least - 1, -1)
                return numbers[bisect_left(numbers, count, key=lambda n: self._messages_in(index, n, most))]
            count -= there
        return 0

    def note(self, n: int) -> bytes:
        return b"" if self.head.expired else self.notes_near(n).notes.get(n, b"")

    def notes_between(self, low: int, high: int) -> Iterator[bytes]:
        """Among entries that a rule hides, notes only make a gap's count finer, so few parts are searched."""
        left, last = _SEARCHED_BYTES, self._index(high)
        for index in range(self._index(low), last + 1) if low <= high else ():
            (least, most), row = self._numbers(index), self._rows[index]
            has_notes = row.messages <= most - least or (not index and low < least)
            if has_notes and (left > 0 or index == last):
                part, left = self._part(index), left - row.length
                yield from (part.notes[n] for n in part.noted_between(low, high))

    def notes_near(self, n: int) -> Searchable:
        """The part with the notes between number `n` and the entries on either side of it."""
        return self._part(self._index(n))


def mark_of(entry: Stored) -> Mark:
    return Mark(entry.id.ms, entry.id.n, entry.offset)
