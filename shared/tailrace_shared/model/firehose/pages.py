"""A page of the firehose: which entries to read for it, and the events that come of them.

A page is filled in rounds, since a pattern, a retraction or an erasure may leave few events of many entries.
Its events depend only on its two cursors and on what the channels hold, however the rounds fell.
"""

from collections.abc import Collection, Mapping, Sequence
from math import inf
from operator import attrgetter, itemgetter

from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.model import chain, events, records
from tailrace_shared.model.events import Event
from tailrace_shared.model.positions import EVERYTHING, Position

from .cursors import BEFORE_ALL
from .references import Ahead, Run

_ORDER = attrgetter("ms", "partition", "before")
_LOST = b'{"type":"gap","channel":null,"id":null,"reason":"%b","missed":null}'


class Span(Struct, gc=False):
    """What to read of one channel."""

    start: Position
    last: Position
    count: int


class Found(Struct, gc=False):
    """What a read has shown of a channel."""

    name: bytes  # the channel, as JSON
    events: dict[Position, Event]
    first: Position | None  # the first entry that it found, tombstones aside
    reach: Position | None  # it says nothing of the entries after this
    erased: bool  # whether `first` is an erasure, which accounts for everything before it
    forgotten_before: int  # in ms: earlier entries were lost, not trimmed
    buried: Sequence[chain.Entry] = ()  # each stands for a long run of tombstones
    latest: bool = False  # a value that a newer one has replaced is not missed

    @classmethod
    def of(cls, name: bytes, span: Span, stretch: chain.Stretch, keep_for: int | None) -> "Found":
        forgotten_before = 0 if keep_for else stretch.born
        if not (entries := stretch.entries):
            return cls(name, {}, None, span.start if stretch.cut else None, False, forgotten_before)
        # The references say which entries there were, so the chain's own gaps are not needed.
        stretch.start = entries[0].prev
        steps = chain.follow(name, EVERYTHING, stretch, keep_for).events
        by_id = {step.id: step for step in steps if step.type != b"gap"}
        reach = entries[-1].id if stretch.cut or entries[-1].id < stretch.head else None
        first = next((entry for entry in entries if entry.record), None)
        erased = first is not None and first.record[:1] == records.ERASURE
        buried = [entry for entry in entries if not entry.record and entry.id.n > entry.prev.n + 1]
        return cls(name, by_id, first.id if first else None, reach, erased, forgotten_before, buried)

    def why_missing(self, entry: Position) -> bytes:
        """A gap's reason, or nothing if no gap is due."""
        if any(run.prev < entry <= run.id for run in self.buried):
            return b""
        if self.first is not None and entry >= self.first:
            return b"reset"  # its blob is gone, or the stream is damaged
        if not self.erased and entry.ms < self.forgotten_before:
            return b"reset"
        return b"" if self.erased or self.latest else b"trimmed"


def choose(aheads: Collection[Ahead], entries: int, size: int) -> tuple[list[Run], dict[bytes, Span]]:
    """The oldest runs, up to so many entries and about so many bytes, and what to read for them."""
    chosen: list[Run] = []
    spans: dict[bytes, Span] = {}
    # No partition overtakes another: a channel's references move to another when its Redis is sharded.
    listed = min((ahead.end.ms for ahead in aheads if ahead.more), default=inf)
    for run in sorted((run for ahead in aheads for run in ahead.runs if run.ms <= listed), key=_ORDER):
        count = min(run.count, entries, max(0 if chosen else 1, size // max(1, run.entry_bytes)))
        span = spans.get(run.channel)
        if count <= 0 or (span is not None and run.start < span.last):  # an import can take IDs back
            break
        last = Position(run.start.ms, run.start.n + count)
        if span is None:
            spans[run.channel] = Span(run.start, last, count)
        else:
            span.last, span.count = last, span.count + count
        chosen.append(run if count == run.count else replace(run, count=count))
        if count < run.count:
            break
        entries, size = entries - count, size - count * run.entry_bytes
    return chosen, spans


class _Gap(Struct, gc=False):
    name: bytes
    last: Position
    reason: bytes
    missed: int = 0


class Draft:
    """A page that is being filled."""

    def __init__(self, positions: list[Position], limit: int, size: int) -> None:
        self.positions = positions
        self.room = limit  # in events
        self.bytes_left = size
        self.full = False
        self._lost = b""
        self._items: list[tuple[tuple[int, int, int], Event | _Gap]] = []
        self._open_gaps: dict[bytes, _Gap] = {}  # by channel, while no event has followed

    @property
    def has_events(self) -> bool:
        return bool(self._lost or self._items)

    def pass_gaps(self, aheads: Mapping[int, Ahead]) -> None:
        """All partitions share one gap. The page must have room for it."""
        for partition, ahead in aheads.items():
            self.positions[partition] = ahead.start
            if ahead.gap and self._lost != b"reset":
                self.room -= not self._lost
                self._lost = ahead.gap

    def take(self, aheads: Mapping[int, Ahead], runs: list[Run], found: Mapping[bytes, Found]) -> set[int]:
        """Add the chosen `runs`, as far as they were read. Returns the partitions that have more."""
        left = {partition: sum(run.count for run in ahead.runs) for partition, ahead in aheads.items()}
        halted = set()
        for run in runs:
            if run.partition not in halted and not self.full:
                if done := self._take(run, found[run.channel]) if run.channel in found else 0:
                    self.positions[run.partition] = Position(run.ms, run.before + done)
                    left[run.partition] -= done
                if done < run.count:
                    halted.add(run.partition)
        for partition, ahead in aheads.items():
            if not left[partition]:
                self.positions[partition] = ahead.end
        self.full = self.full or self.room <= 0
        return {partition for partition, ahead in aheads.items() if left[partition] or ahead.more}

    def _take(self, run: Run, found: Found) -> int:
        """Returns how many of the run's entries the page has passed."""
        ms, before = run.start.ms, run.start.n + 1
        for done in range(run.count):
            event = found.events.get(entry := Position(ms, before + done))
            place = run.ms, run.partition, run.before + done
            if event is None:
                if found.reach is not None and entry > found.reach:
                    return done
                if (reason := found.why_missing(entry)) and not self._miss(place, run, found, entry, reason):
                    return done
            elif event.json:
                if self.room <= 0 or (len(event.json) > self.bytes_left and self.has_events):
                    self.full = True
                    return done
                self._items.append((place, event))
                self._open_gaps.pop(run.channel, None)
                self.room, self.bytes_left = self.room - 1, self.bytes_left - len(event.json)
        return run.count

    def _miss(
        self, place: tuple[int, int, int], run: Run, found: Found, entry: Position, reason: bytes
    ) -> bool:
        """Returns whether there was room to say so."""
        gap = self._open_gaps.get(run.channel)
        if gap is None or gap.reason != reason:
            if self.room <= 0:
                self.full = True
                return False
            gap = self._open_gaps[run.channel] = _Gap(found.name, entry, reason)
            self._items.append((place, gap))
            self.room -= 1
        gap.last, gap.missed = entry, gap.missed + 1
        return True

    def events(self) -> list[Event]:
        lost = [Event(BEFORE_ALL, BEFORE_ALL, b"gap", _LOST % self._lost)] if self._lost else []
        return lost + [
            events.gap(item.name, item.last, item.last, item.reason, item.missed)
            if isinstance(item, _Gap)
            else item
            for _, item in sorted(self._items, key=itemgetter(0))
        ]
