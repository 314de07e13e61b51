"""The tombstones that link a sleeping channel's entries. This follows channel.lua and read/pages.lua."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import islice

from tailrace_shared.model.chain import Entry
from tailrace_shared.model.positions import Position

from .view import Searchable, View

LONG_RUN = 100


def before_tombstones(view: View, n: int, least: int) -> int:
    """The number before the unbroken run of tombstones that ends at `n`, but no less than `least`.

    Number `n` + 1 is an entry's, or a tombstone's.
    """
    if n <= least:
        return n
    part = view.notes_near(n + 1)
    for at in range(n, least, -1):
        if b" " not in part.notes.get(at, b""):
            return at
        if n - at >= LONG_RUN:
            older = bisect_left(part.entries, at, key=lambda entry: entry.id.n)
            return max(least, part.entries[older - 1].id.n if older else 0, _before_notes(part, at))
    return least


def _before_notes(part: Searchable, n: int) -> int:
    """Along a run of notes, a note's number less its index stays the same."""
    noted, last = part.noted, bisect_right(part.noted, n) - 1
    return noted[bisect_left(range(last), n - last, key=lambda index: noted[index] - index)] - 1


def linked(view: View, n: int, entries: Sequence[Entry]) -> list[Entry]:
    """`entries`, with the tombstones that lead from the number `n` through them. A long run goes as one."""
    found: list[Entry] = []
    for entry in entries:
        if (to := min(entry.id.n - 1, entry.prev.n)) > n:
            run = before_tombstones(view, to, n) if to - n > LONG_RUN else to
            notes = islice(view.notes_between(n + 1, run), LONG_RUN)
            found += [_tombstone(note) for note in notes if b" " in note]
            if run < to and b" " in (note := view.notes_near(to + 1).notes[run + 1]):
                found.append(Entry(entry.prev, _tombstone(note).prev))
        found.append(entry)
        n = entry.id.n
    return found


def _tombstone(note: bytes) -> Entry:
    at, prev = (Position(*map(int, text.split(b"-"))) for text in note.split())
    return Entry(at, prev)
