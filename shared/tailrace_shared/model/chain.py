"""The delivery guarantee as a function: entries read from the log, checked against a reader's position.

Each entry names its predecessor. Wherever the links do not lead from the reader's position to the next
entry, the reader gets a `gap`. Positions only grow, so no ID comes twice, even after a failover. Nothing
here knows Redis, so property tests drive it directly.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from . import events, records
from .events import Event, Large, Page
from .positions import AfterEventId, Position, Since, Start
from .verbatim import event_id_label

# A channel's head outlives its messages by this much, so that a quiet channel is not taken for a lost one.
HEAD_GRACE_MS = 25 * 3600 * 1000
# How far another primary's clock may be ahead of this one's. A position that is further ahead is reset
# to the head, or its reader would get nothing but gaps until that time came.
CLOCK_SLACK_MS = 30_000
# Entries up to this long before Redis's clock are all stored: a primary uses only every other ms in IDs.
ID_LAG_MS = 2


class Entry(Struct, gc=False):
    """A stored entry or, with no record, the tombstone of a retracted or superseded one."""

    id: Position
    prev: Position
    record: bytes = b""
    large: Large | None = None  # the fetched message, if the record refers to a blob that still exists


class Stretch(Struct, gc=False):
    """One atomic read of a channel."""

    now: int  # Redis's clock, in ms
    head: Position  # the newest entry ever stored; `now`-0 if there is none
    born: int  # when entry 1 was stored; `now` if there is none
    since: int  # the partition has lost nothing from this time on
    entries: Sequence[Entry]  # in order, as far as the read's budget went
    start: Position | None = None  # the position that a count or an event ID resolved to
    older: bool = False  # whether messages precede `start`
    refers: bool = False  # whether any entry refers to a blob
    cut: bool = False  # whether entries were taken off the end, to wait for their blobs
    oldest_ms: int = 0  # if `older`: when the oldest entry that the rule shows was stored
    latest: bool = False  # the entries are not a run: they say what a latest channel holds (read/latest.lua)


def follow(name: bytes, start: Start, stretch: Stretch, keep_for: int | None) -> Page:
    """The page that takes a reader on from `start`. It is empty only at the head, or if it is `Delayed`."""
    page = _follow_any(name, start, stretch, keep_for)
    return events.Delayed(page.start) if stretch.cut and not page.events else page


def _follow_any(name: bytes, start: Start, stretch: Stretch, keep_for: int | None) -> Page:
    if stretch.latest:
        return _follow_latest(name, start, stretch, keep_for)
    if isinstance(start, Position):
        return _follow(name, start, stretch, is_known(start, stretch, keep_for))
    if isinstance(start, Since):
        return _follow_since(name, start.ms, stretch, keep_for)
    if isinstance(start, AfterEventId) and stretch.start is None:
        return Page(stretch.head, [events.gap(name, stretch.head, stretch.head, b"trimmed")])
    return _follow(name, stretch.start or stretch.head, stretch, True)


def _follow_latest(name: bytes, start: Start, stretch: Stretch, keep_for: int | None) -> Page:
    """A reader skips what a newer value has replaced. Only a loss in Redis is a gap."""
    head, entries = stretch.head, stretch.entries
    if not isinstance(start, Position):
        return _skip(name, _place_in_latest(start, stretch), stretch, [])
    known = is_known(start, stretch, keep_for)
    if not head.n or start == head or (known and is_level(start, head, stretch.now)):
        return _follow(name, start, replace(stretch, entries=()), known)
    if known and start < head and start.number < head.n:
        return _skip(name, start, stretch, [])
    if stretch.cut and not entries:
        return Page(start)
    credible = _is_credible(start, head, stretch.now)
    to = _before(entries[0]) if entries else head
    to = start.onward_to(to) if credible else to
    if not entries or to < entries[0].id:
        return _skip(name, start, stretch, [events.gap(name, start, to, b"reset")])
    # Redis has gone back to a value that sorts before the reader's position, so it comes under a stand-in.
    gap = events.gap(name, start, start.onward_to(head), b"reset")
    value = Entry(gap.id.onward_to(head), gap.id, entries[0].record, None)
    if (large := entries[0].large) is not None:
        value.record = large.record  # its own encodings name its own ID
    return Page(start, [gap, _step(name, gap.id, value)])


def _place_in_latest(start: Start, stretch: Stretch) -> Position:
    """Where a reader with no position stands."""
    if stretch.cut and not stretch.entries:
        return stretch.start or stretch.head
    for entry in stretch.entries:
        if isinstance(start, Since):
            lacks = entry.id.ms >= start.ms
        elif isinstance(start, AfterEventId):
            label = event_id_label(start.event_id.encode(errors="replace").decode())
            lacks = not entry.record.partition(b"\n")[0].endswith(label)
        else:
            lacks = not entry.record.startswith((records.RETRACTION, records.ERASURE))
        if lacks:
            return _before(entry)
    return stretch.entries[-1].id if stretch.cut else stretch.head


def _skip(name: bytes, start: Position, stretch: Stretch, steps: list[Event]) -> Page:
    """Go on from `steps` to the head, through whichever entries lie ahead."""
    at = steps[-1].id if steps else start
    for entry in stretch.entries:
        if entry.id > at:
            steps.append(_step(name, at, entry))
            at = entry.id
    if at < stretch.head and not stretch.cut:
        steps.append(Event(at, stretch.head))
    return Page(start, steps)


def _before(entry: Entry) -> Position:
    return entry.prev if entry.prev.n else Position(entry.id.ms, 0)


def _follow_since(name: bytes, ms: int, stretch: Stretch, keep_for: int | None) -> Page:
    """`stretch` holds what is kept from `ms` on, with the tombstones that lead up to it."""
    at, head = Position(max(ms, 0), 0), stretch.head
    if ms > head.ms:
        return Page(head)
    if ms <= stretch.born:
        if ms > 0 and not is_known(at, stretch, keep_for):
            return _follow(name, at, stretch, False)  # an earlier life of the channel may have been lost
        return _follow(name, Position(stretch.born, 0) if head.n else head, stretch, True)
    first = next((entry for entry in stretch.entries if entry.id.ms >= ms), None)
    if first is not None and (first.prev.ms < ms or first.record[:1] == records.ERASURE):
        return _follow(name, first.prev, stretch, True)
    page = _follow(name, at, stretch, False)
    # A time does not say how many entries came before it, so the missed ones cannot be counted.
    gaps = [events.gap(name, at, gap.id, b"trimmed") for gap in page.events[:1]]
    return Page(at, [*gaps, *page.events[1:]])


def _follow(name: bytes, start: Position, stretch: Stretch, known: bool) -> Page:
    at, steps = start, []
    for entry in stretch.entries:
        if entry.id <= at:
            continue  # the channel was recreated or has forked, and only later IDs may follow a reset
        linked = known and (entry.prev == at or at.n == entry.prev.n == 0 or at.stands_for(entry.prev))
        # An erasure accounts for everything before it.
        if not linked and not (known and entry.record[:1] == records.ERASURE and at.number < entry.id.n):
            before = at.onward_to(entry.prev if entry.prev.n else Position(entry.id.ms, 0))
            # Within one millisecond there may be no position between the two. The gap then covers the entry.
            gap = _gap(name, at, before, known) if before < entry.id else _gap(name, at, entry.id, False)
            steps.append(gap)
            at = steps[-1].id
        if at != entry.id:
            steps.append(_step(name, at, entry))
        at, known = entry.id, True
    if not steps and not stretch.cut:
        end = stretch.head
        if known and at.n == end.n == 0:
            if at < end:
                steps.append(Event(at, end))  # still empty: a newer position stays valid for longer
        elif not (at == end or (known and is_level(at, end, stretch.now))):
            to = at.onward_to(end) if _is_credible(at, end, stretch.now) else end
            steps.append(_gap(name, at, to, known))
    return Page(start, steps)


def is_known(at: Position, stretch: Stretch, keep_for: int | None) -> bool:
    """Whether `at` can be a position in the channel as the log now holds it, not in a lost or forked one."""
    if at.n:
        return stretch.head.n > 0 and at.ms >= stretch.born
    if at.ms >= stretch.born:
        # No channel is seen empty after its first entry, so a later time is made up, or another log's.
        return at.ms == stretch.born or is_level(at, stretch.head, stretch.now)
    # The channel was empty at `at`. Could it have had messages since, and been forgotten?
    return stretch.since <= at.ms and (keep_for is None or stretch.born - at.ms < keep_for + HEAD_GRACE_MS)


def is_level(at: Position, head: Position, now: int) -> bool:
    """Whether `at` is the same place as `head`: its stand-in, or a later time in an empty channel."""
    return (at.stands_for(head) or (at.n == head.n == 0 and at > head)) and _is_credible(at, head, now)


def _is_credible(at: Position, head: Position, now: int) -> bool:
    return at.ms <= max(now, head.ms) + CLOCK_SLACK_MS


def _gap(name: bytes, at: Position, to: Position, known: bool) -> Event:
    if known and at < to and at.number < to.n == to.number:
        return events.gap(name, at, to, b"trimmed", to.n - at.number)
    return events.gap(name, at, to, b"reset")


def _step(name: bytes, at: Position, entry: Entry) -> Event:
    if not entry.record:
        return Event(at, entry.id)
    if entry.large is not None:
        return entry.large.event(at, entry.id)
    try:
        return events.stored(name, at, entry.id, entry.record)
    except ValueError:
        return events.gap(name, at, entry.id, b"reset", 1)  # its blob is gone, or the entry is not ours
