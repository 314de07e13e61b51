"""The stretch that read/stretch.lua would give if the channel were awake. A test compares the two."""

import re
from collections.abc import Callable
from itertools import islice

from tailrace_shared.model import records
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.positions import Position, position

from .header import Mark
from .parts import ENDINGS, NO_MESSAGES, Stored, size_of
from .showing import Showing
from .tombstones import LONG_RUN, before_tombstones, linked
from .view import LOST, mark_of

_PAGE_ENTRIES = 1000
_BLOB_SHARE = 16
_SEARCHED_ENTRIES, _SEARCHED_BYTES = 1000, 2**20
_EDITED = re.compile(rb'[^\n]*,"edited":"(\d+)-(\d+)"\n')


class Reading:
    """Fills in a stretch that has no entries yet."""

    def __init__(self, showing: Showing, stretch: Stretch, allowed: int) -> None:
        self._showing = showing
        self._view = showing.view
        self._head = showing.view.head
        self._stretch = stretch
        self._allowed = allowed  # bytes

    def read(self, mode: bytes, at: bytes, count: int) -> Stretch:
        """The arguments are those of read.lua."""
        modes: dict[bytes, Callable[[bytes, int], None]] = {
            b"after": lambda at, count: self._after(position(at), count),
            b"since": self._since,
            b"label": self._label,
            b"latest": self._latest,
            b"last": self._last,
            b"oldest": self._oldest,
            b"page": self._page,
        }
        if count and not self._showing.is_empty:
            modes[mode](at, count)
        stretch = self._stretch
        stretch.refers = any(entry.record.startswith(records.REFERENCES) for entry in stretch.entries)
        return stretch

    def _after(self, at: Position, count: int) -> None:
        view, head = self._view, self._head.id
        from_time = Position(at.ms if at.ms > self._stretch.born else 0, 0)
        start = max(Position(at.ms, at.n + 1) if at.n else from_time, Position(self._showing.cutoff, 0))
        if at == head or (first := self._showing.oldest_offered(start)) is None:
            return
        n = at.n
        # Past what the rule hides, or from a made-up position, only the nearest tombstones are of use.
        if first.n <= n or first != view.oldest(lambda entry: entry.id >= start):
            n = before_tombstones(view, first.n - 1, n)
        self._collect(first, n, count)

    def _since(self, at: bytes, count: int) -> None:
        if first := self._showing.oldest_offered(position(at)):
            self._collect(first, before_tombstones(self._view, first.n - 1, 0), count)

    def _label(self, label: bytes, count: int) -> None:
        found, searched, step = None, 0, max(1, min(100, _SEARCHED_BYTES // max(1, self._head.largest)))
        for index, entry in enumerate(islice(self._view.backward(None), _SEARCHED_ENTRIES), 1):
            if entry.record[1 : entry.record.find(b"\n")].endswith(label):
                if not self._showing.is_offered(mark_of(entry)):
                    break
                found = entry.id
            searched += len(entry.record)
            if searched >= _SEARCHED_BYTES and not index % step:
                break
        if found is not None:
            self._stretch.start = found
            self._after(found, count)

    def _latest(self, at: bytes, _: int) -> None:
        """The value and its newest edit, or else the retraction or erasure that left the channel empty."""
        view, head, showing = self._view, self._head, self._showing
        if at == bytes(head.id) or not (first := showing.oldest_shown(head.unstored if at == b"+" else 0)):
            return
        if not view.has_more(0, first.n):
            found = [each for each in view.forward(head.id) if each.record.startswith((*ENDINGS, LOST))]
        elif value := showing.oldest_shown(view.nth_newest(1, head.id.n) - 1):
            found = [next(view.forward(value.id))]
            if edited := _EDITED.match(found[0].edited or b""):
                found += islice(view.forward(Position(int(edited[1]), int(edited[2]))), 1)
        else:
            return
        if found:
            self._stretch.start = _before(found[0])
            self._stretch.entries = [Entry(each.id, each.prev, each.shown) for each in found]

    def _last(self, _: bytes, count: int) -> None:
        if window := self._window(None, count, self._head.unstored):
            first, newest, there = window
            self._from_nth(min(count, there), first, newest, there)

    def _oldest(self, _: bytes, nth: int) -> None:
        if window := self._window(None, self._head.id.n, self._head.unstored):
            first, newest, there = window
            self._from_nth(max(1, there - nth + 1), first, newest, there)

    def _from_nth(self, count: int, first: Mark, newest: Stored, there: int) -> None:
        entry = self._nth_newest(count, newest)
        self._starts(entry, first, count < there)
        self._collect(mark_of(entry), entry.id.n - 1, _PAGE_ENTRIES)

    def _page(self, at: bytes, count: int) -> None:
        view, end = self._view, None if at == b"+" else position(at)
        if window := self._window(end, count, 0):
            first, newest, there = window
            if self._head.edit or newest.id.n - first.n - there >= LONG_RUN:
                self._page_back(end, min(count, there), first, there)
            else:
                self._page_by_offsets(newest, min(count, there), first, there)
        elif end is not None and (shown := self._showing.oldest_shown()):
            self._stretch.start = _before(next(view.forward(shown.id)))
        # A page of only a gap would leave its reader no ID to go on from, so it reaches past the damage.
        if window and view.met_damage and (shown := self._showing.oldest_shown()):
            self._page_back(end, count, shown, None)

    def _window(self, end: Position | None, count: int, above: int) -> tuple[Mark, Stored, int] | None:
        """The oldest entry shown, the newest before `end`, and the messages that they span, if there are any.

        Where the rule hides some, the oldest is sought no further back than `count` needs, to spare a fetch.
        """
        view, showing = self._view, self._showing
        if above >= self._head.id.n or (newest := next(view.backward(end), None)) is None:
            return None
        hides = view.first.n <= above or not showing.is_shown(view.first)
        first = (
            showing.oldest_shown(max(above, view.nth_newest(count + 1, newest.id.n) - 1)) if hides else None
        )
        if first is None or view.messages_between(first.n, newest.id.n) <= count:
            first = showing.oldest_shown(above)
        there = view.messages_between(first.n, newest.id.n) if first else 0
        return (first, newest, there) if first and there else None

    def _nth_newest(self, count: int, newest: Stored) -> Stored:
        view, n = self._view, self._view.nth_newest(count, newest.id.n)
        return next(view.forward((view.oldest(lambda entry: entry.n >= n) or view.first).id))

    def _page_by_offsets(self, newest: Stored, count: int, first: Mark, there: int) -> None:
        view, least = self._view, newest.offset + size_of(newest.record) - self._allowed
        while count > 1 and (
            view.bound(view.nth_newest(count, newest.id.n)).offset < least
            or self._nth_newest(count, newest).offset < least
        ):
            count //= 2
        self._starts(oldest := self._nth_newest(count, newest), first, count < there)
        entries = []
        for entry in view.forward(oldest.id):
            entries.append(_entry(entry))
            if entry.id >= newest.id:
                break
        self._stretch.entries = linked(view, oldest.id.n - 1, entries)

    def _page_back(self, end: Position | None, count: int, first: Mark, there: int | None) -> None:
        """An offset says nothing of an edited body's size. What is no message comes without its record."""
        view, found, kept, messages, used = self._view, list[Entry](), 0, 0, 0
        oldest = None
        for entry in view.backward(end):
            if entry.id < first.id and not self._showing.is_shown(mark_of(entry)):
                break
            if entry.record.startswith(NO_MESSAGES):
                if len(found) - kept > LONG_RUN and found[-1].prev == entry.id:
                    found[-1].prev = entry.prev  # a long run goes as one
                else:
                    found.append(Entry(entry.id, entry.prev))
                oldest = oldest or entry
                continue
            if messages and (used + size_of(entry.shown) > self._allowed):
                break
            found.append(_entry(entry))
            oldest, kept, used = entry, len(found), used + size_of(entry.shown)
            if (messages := messages + (entry.record is not LOST)) == count:
                break
        if oldest is None:
            return
        reached = oldest.prev.n if oldest.record is LOST else oldest.id.n - 1
        older = view.messages_between(first.n, reached) > 0 if there is None else messages < there
        self._starts(oldest, first, older)
        self._stretch.entries = linked(view, oldest.id.n - 1, found[: max(kept, 1)][::-1])

    def _starts(self, entry: Stored, first: Mark, older: bool) -> None:
        stretch = self._stretch
        stretch.start, stretch.older, stretch.oldest_ms = _before(entry), older, first.ms if older else 0

    def _collect(self, first: Mark, n: int, count: int) -> None:
        entries, left = [], float(self._allowed)
        for entry in islice(self._view.forward(first.id), count):
            entries.append(_entry(entry))
            outside = reference[1] if (reference := records.reference(entry.shown)) else 0
            if (left := left - len(entry.shown) - outside / _BLOB_SHARE) <= 0:
                break
        self._stretch.entries = linked(self._view, n, entries)


def _entry(entry: Stored) -> Entry:
    """What stands for a damaged part links to nothing, so that one gap covers all of the part."""
    return Entry(entry.id, entry.id if entry.record is LOST else entry.prev, entry.shown)


def _before(entry: Stored) -> Position:
    return entry.prev if entry.prev.n else Position(entry.prev.ms or entry.id.ms, 0)
