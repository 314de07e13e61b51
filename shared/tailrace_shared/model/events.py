"""Events, as the JSON that every transport carries, and pages of them."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from . import jsontext, records
from .counted import Counted, Meter, joined
from .positions import Position

PING = b'{"type":"ping"}'


class Event(Struct, gc=False):
    """One step along a channel, from `prev` to `id`.

    A step with no `json` is silent: it passes over a retracted message, and clients are told nothing.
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
    """A message from a blob. Each form of it is in memory once, however many pages it is in."""

    __slots__ = ("_encoded", "_meter", "json", "record")

    def __init__(self, event: Event, meter: Meter) -> None:
        self.json = Counted(event.json, meter)
        self.record = Counted(event.record, meter)
        self._meter = meter
        self._encoded: dict[object, bytes] = {}

    def event(self, prev: Position, at: Position) -> Event:
        return Event(prev, at, b"message", self.json, self.record, self)

    def encoded(self, wire: Callable[[Event], bytes], event: Event) -> bytes:
        if wire not in self._encoded:
            self._encoded[wire] = Counted(wire(event), self._meter)
        return self._encoded[wire]


class Page:
    """The events that lead from `start` to `end` with nothing left out."""

    __slots__ = ("_encoded", "end", "events", "start")

    def __init__(self, start: Position, events: Sequence[Event] = ()) -> None:
        self.start = start
        self.end = events[-1].id if events else start
        self.events = events
        self._encoded: dict[object, Sequence[bytes]] = {}

    def encoded(self, wire: Callable[[Event], bytes]) -> Sequence[bytes]:
        """The page in one wire format, made once however many subscribers get it: one piece, as a rule."""
        data = self._encoded.get(wire)
        if data is None:
            events = self.events
            if len(events) == 1 and events[0].json:
                data = (encode(events[0], wire),)
            else:
                data = joined([encode(event, wire) for event in events if event.json])
            self._encoded[wire] = data
        return data

    def wrapped(self, wrap: Callable[["Page"], Sequence[bytes]]) -> Sequence[bytes]:
        """The same for a format that encloses the whole page."""
        data = self._encoded.get(wrap)
        if data is None:
            data = self._encoded[wrap] = wrap(self)
        return data


def encode(event: Event, wire: Callable[[Event], bytes]) -> bytes:
    return wire(event) if event.large is None else event.large.encoded(wire, event)


def listed(before: bytes, events: Iterable[Event], after: bytes) -> Sequence[bytes]:
    """The events with commas between them, between two texts, in pieces."""
    members = [piece for event in events if event.json for piece in (b",", event.json)]
    return joined([before, *members[1:], after])


def stored(name: bytes, prev: Position, at: Position, record: bytes) -> Event:
    """The event for a stored record. `name` is the channel's, as JSON. ValueError if it is no record."""
    kind, body, labels, _ = records.unpack(record)
    if kind in (records.JSON, records.TEXT, records.BINARY):
        what, rest = b"message", data_fields(kind, body) + labels
    elif kind == records.RETRACTION:
        what, rest = b"retracted", b',"target":"%b"' % body
    elif kind == records.ERASURE:
        what, rest = b"deleted", b""
    else:
        raise ValueError(f"unknown kind of record: {kind!r}")
    return Event(prev, at, what, _envelope(what, name, at, rest), record)


def data_fields(kind: bytes, body: bytes) -> bytes:
    """A message's body as members of a JSON object, with a comma before them."""
    if kind == records.BINARY:
        return b',"data":"%b","encoding":"base64"' % b64encode(body)
    return b',"data":' + (jsontext.one_line(body) if kind == records.JSON else jsontext.encode(body.decode()))


def gap(name: bytes, prev: Position, at: Position, reason: bytes, missed: int | None = None) -> Event:
    rest = b',"reason":"%b","missed":%b' % (reason, b"null" if missed is None else b"%d" % missed)
    return Event(prev, at, b"gap", _envelope(b"gap", name, at, rest))


def lost(name: bytes, gaps: Sequence[Event]) -> Event:
    """One gap that stands for several, where the last of them is."""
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
