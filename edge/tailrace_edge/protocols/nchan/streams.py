"""The transports that go on: replays, endings and timeouts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, cast

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.erasures import erased
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Want, position_of
from tailrace_edge.sessions.stream import Format, StreamSession
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.budget import SMALL_BYTES
from tailrace_shared.http.nchan.answers import INERT
from tailrace_shared.http.stream import Sink
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import nchan_ids
from tailrace_shared.model.events import Event, Page, encode
from tailrace_shared.model.positions import Position
from tailrace_shared.telemetry import deliveries

from .formats import Wire
from .multiplex import Cursor, in_time_order
from .visit import Visit

GONE, TIMEOUT = b"410 Gone", b"408 Request Timeout"
# nginx buffers a response unless it is told not to, and so does whatever compresses it.
UNBUFFERED = b"x-accel-buffering: no\r\ncache-control: no-store, no-transform\r\n"


class NchanStream(StreamSession):
    """As it stands, the raw stream and the chunked one."""

    __slots__ = ("addresses", "cursor", "location", "visit")

    transport = "stream"
    headers = UNBUFFERED + INERT
    SHARES_BYTES = True  # with the other clients of a channel, unless its IDs cover further channels
    format: Wire

    def __init__(
        self,
        registry: Registry,
        wants: Sequence[Want],
        location: NchanLocation,
        wire: Wire,
        visit: Visit | None,
    ) -> None:
        StreamSession.__init__(self, registry, wants, None, wire)  # super() is slower
        self.location = location
        self.visit = visit
        self.cursor: Cursor | None = None  # only where its IDs cover several channels

    def admitted_by(self) -> NchanLocation:
        return self.location

    def ending(self, status: bytes) -> bytes:
        """The last words, where Nchan ends a subscription with `status`."""
        return b""

    def farewell(self, code: Closing, reason: str) -> bytes:
        return self.ending(TIMEOUT)

    def ping(self) -> None:
        """Nchan's clients expect only the pings that the location sets."""

    def attach(self, sink: Sink, chunked: bool) -> None:
        if self.visit is not None:
            self.visit.hold(self)
        if self.SHARES_BYTES and not (len(self.wants) > 1 and self.format.has_ids):
            StreamSession.attach(self, sink, chunked)
            return
        self.sink, self.chunked, self.deliver = sink, False, self.write_each
        wants, self.wants = self.wants, ()
        self.begin(wants)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if self.deliver is self.write_each and len(pages) > 1:
            self.cursor = Cursor([page.start for page in pages.values()])
        self.write(self.preamble())
        if not pages:
            return
        if self.location.subscriber_timeout:
            self.registry.alarms.set(self, self.location.subscriber_timeout / 1000, NchanStream._time_out)
        if self.visit is not None:
            self.visit.subscribed()
        if len(pages) > 1:
            pages = self._replay(pages)
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, page)

    def _replay(self, pages: Mapping[Subscriber, Page]) -> Mapping[Subscriber, Page]:
        """Write the first pages as one, and return what is left of them."""
        if self.cursor is not None:
            self.write_own(enumerate(pages.values()))
        else:
            for *_, event in in_time_order(enumerate(pages.values())):
                self.write(encode(event, self.format))
        for subscriber, page in pages.items():
            subscriber.position = page.end
            deliveries.count(page, 1)
        return {subscriber: Page(page.end) for subscriber, page in pages.items()}

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        if gone := erased(subscribers, page):
            StreamSession.write_page(format, gone, _until_erasure(page))
            subscribers = _end_erased(subscribers, gone)
        if subscribers:
            StreamSession.write_page(format, subscribers, page)

    @staticmethod
    def write_each(subscribers: list[Subscriber], page: Page) -> None:
        gone = erased(subscribers, page)
        kept, ended = _until_erasure(page) if gone else page, set(gone)
        for subscriber in subscribers:
            session: Any = subscriber.client
            if subscriber.live:
                number = session.subscribers.index(subscriber)
                session.write_own([(number, kept if subscriber in ended else page)])
        if gone:
            _end_erased(subscribers, gone)

    def write_own(self, pages: Iterable[tuple[int, Page]]) -> None:
        """A long message's content is shared with other clients, and not copied."""
        cursor, wire, pieces = self.cursor or Cursor([position_of(self.subscribers[0])]), self.format, []
        for number, page, index, event in in_time_order(pages):
            cursor.move(number, event.id)
            if event.type == b"gap":
                pieces.append(self.gap(cursor.id(), event))
            elif event.type == b"message":
                content = page.wrapped(wire.contents)[index]
                before, after = self.around(wire.head(cursor.id(), event, content))
                if len(content) > SMALL_BYTES:
                    self.write(b"".join([*pieces, before]))
                    self.write(content)
                    pieces = [after]
                else:
                    pieces += (before, content, after)
        if data := b"".join(pieces):
            self.write(data)

    def gap(self, id: bytes, event: Event) -> bytes:
        return self.format.gap(id, event)

    def around(self, head: bytes) -> tuple[bytes, bytes]:
        """What goes before a message's content, and after it."""
        return head, b""

    def aside(self, data: bytes) -> None:
        """For what is no message: it does not put off the timeout, nor go to a client that is behind."""
        if not self.full:
            self.full = not self.sink.write(data)

    def last_id(self) -> bytes:
        """Where the client stands, or nothing before that is known."""
        if self.cursor is not None and len(self.subscribers) > 1:
            return self.cursor.id()
        if not self.subscribers or not all(each.live for each in self.subscribers):
            return b""
        positions: list[Position] = list(map(position_of, self.subscribers))
        return nchan_ids.spelled(positions[0]) if len(positions) == 1 else Cursor(positions).id()

    def _time_out(self) -> None:
        """Each message starts the time anew, and a ping does not."""
        if (left := self.spoke_at + self.location.subscriber_timeout / 1000 - self.registry.now) > 0:
            self.registry.alarms.set(self, left, NchanStream._time_out)
        else:
            self.end("finished", self.ending(TIMEOUT))

    def closed(self, reason: str = "client") -> None:
        if (visit := self.visit) is not None:
            self.visit = None
            visit.left(self.last_id())
        StreamSession.closed(self, reason)


def _until_erasure(page: Page) -> Page:
    """Sites delete a channel to shut its subscribers out, so those get nothing that was published later."""
    return Page(page.start, list(takewhile(lambda event: event.type != b"deleted", page.events)))


def _end_erased(subscribers: list[Subscriber], gone: list[Subscriber]) -> list[Subscriber]:
    """Returns the others."""
    for subscriber in gone:
        session = cast(NchanStream, subscriber.client)
        session.end("finished", session.ending(GONE))
    return [each for each in subscribers if each.live]
