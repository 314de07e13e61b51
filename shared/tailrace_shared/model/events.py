"""Events, as the JSON that every transport carries, and pages of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from . import records, verbatim
from .counted import Counted, Meter, joined
from .positions import Position

T = TypeVar("T")

PING = b'{"type":"ping"}'
_CACHED_PAGES = 16


class Event(Struct, gc=False):
    """One step along a channel, from `prev` to `id`.

    A step with no `json` is silent: it passes over a tombstone, and clients are told nothing.
    """

    prev: Position
    id: Position
    type: bytes = b""
    json: bytes = b""
    record: bytes = b""
    large: "Large | None" = None

    @property
    def size(self) -> int:
        """Roughly the memory that it holds, in bytes."""
        return 300 + len(self.json) + len(self.record)


class Large:
    """An event from a blob. Each of its wire formats is in memory once, however many pages hold it."""

    __slots__ = ("_encoded", "_meter", "json", "record", "type")

    def __init__(self, event: Event, meter: Meter) -> None:
        self.type = event.type
        self.json = Counted(event.json, meter)
        self.record = Counted(event.record, meter)
        self._meter = meter
        self._encoded: dict[object, bytes] = {}

    def event(self, prev: Position, at: Position) -> Event:
        return Event(prev, at, self.type, self.json, self.record, self)

    def encoded(self, wire_format: Callable[[Event], bytes], event: Event) -> bytes:
        if wire_format not in self._encoded:
            self._encoded[wire_format] = Counted(wire_format(event), self._meter)
        return self._encoded[wire_format]

    def kept(self, form: object) -> bytes | None:
        return self._encoded.get(form)

    def keep(self, form: object, data: bytes) -> bytes:
        """For a form that takes too long to make in one call."""
        return self._encoded.setdefault(form, Counted(data, self._meter))


class Page:
    """The events that lead from `start` to `end` with nothing left out."""

    __slots__ = ("_encoded", "end", "events", "start")
    perishable = False

    def __init__(self, start: Position, events: Sequence[Event] = ()) -> None:
        self.start = start
        self.end = events[-1].id if events else start
        self.events = events
        self._encoded: dict[object, Any] = {}

    def encoded(self, wire_format: Callable[[Event], bytes]) -> Sequence[bytes]:
        """The page in one wire format, encoded once for all subscribers. Usually it is one piece."""
        data: Sequence[bytes] | None = self._encoded.get(wire_format)
        if data is None:
            events = self.events
            if len(events) == 1 and events[0].json:
                data = (encode(events[0], wire_format),)
            else:
                data = joined([encode(event, wire_format) for event in events if event.json])
            self._encoded[wire_format] = data
        return data

    def wrapped(self, wrap: Callable[["Page"], T]) -> T:
        """As `encoded`, for a wire format that encloses the whole page."""
        data: T | None = self._encoded.get(wrap)
        if data is None:
            data = self._encoded[wrap] = wrap(self)
        return data


class Delayed(Page):
    """It is empty because the next message's blob has not come, and not because the reader has everything."""

    __slots__ = ()


class Perishable(Page):
    """A page that is soon stale, so that a slow client had better skip it than find it in a buffer."""

    __slots__ = ()
    perishable = True


def cached(pages: dict[Position, Page], page: Page) -> Page:
    """Keep `page` by its start, in place of the oldest of a few."""
    if len(pages) >= _CACHED_PAGES:
        del pages[next(iter(pages))]
    pages[page.start] = page
    return page


def encode(event: Event, wire_format: Callable[[Event], bytes]) -> bytes:
    return wire_format(event) if event.large is None else event.large.encoded(wire_format, event)


def listed(before: bytes, events: Iterable[Event], after: bytes) -> Sequence[bytes]:
    """`before`, the events' JSON with commas between, and `after`. Large events stay pieces of their own."""
    members = [piece for event in events if event.json for piece in (b",", event.json)]
    return joined([before, *members[1:], after])


def stored(name: bytes, prev: Position, at: Position, record: bytes) -> Event:
    """The event for a record, or ValueError if it cannot be read. `name` is the channel's name, as JSON."""
    letter, body, labels, _ = records.unpack(record)
    if (kind := records.KINDS.get(letter)) is None:
        raise ValueError(f"unknown kind of record: {letter!r}")
    if labels:  # here, so that no later reader of its labels or its target can fail
        verbatim.check_labels(labels)
    if letter in records.CHANGES:
        records.target(record)
    fields = kind.event_fields(body) + labels
    return Event(prev, at, kind.event, _envelope(kind.event, name, at, fields), record)


def gap(name: bytes, prev: Position, at: Position, reason: bytes, missed: int | None = None) -> Event:
    rest = b',"reason":"%b","missed":%b' % (reason, b"null" if missed is None else b"%d" % missed)
    return Event(prev, at, b"gap", _envelope(b"gap", name, at, rest))


def lost(name: bytes, gaps: Sequence[Event]) -> Event:
    """Merge `gaps` into one, at the position of the last."""
    if len(gaps) == 1:
        return gaps[0]
    counted = all(each.id.n > each.prev.n for each in gaps)
    missed = sum(each.id.n - each.prev.n for each in gaps) if counted else None
    return gap(name, gaps[-1].prev, gaps[-1].id, b"reset", missed)


def subscribed(name: bytes, at: Position, head: Position) -> Event:
    rest = b',"head":"%d-%d"' % (head.ms, head.n)
    return Event(at, at, b"subscribed", _envelope(b"subscribed", name, at, rest))


def unsubscribed(name: bytes, at: Position, code: bytes) -> Event:
    return Event(at, at, b"unsubscribed", b'{"type":"unsubscribed","channel":%b,"code":"%b"}' % (name, code))


def _envelope(what: bytes, name: bytes, at: Position, rest: bytes) -> bytes:
    return b'{"type":"%b","channel":%b,"id":"%d-%d"%b}' % (what, name, at.ms, at.n, rest)
