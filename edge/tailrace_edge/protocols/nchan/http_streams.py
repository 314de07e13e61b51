"""The streams that frame their messages in an HTTP body: EventSource and multipart."""

import random
import secrets
from collections.abc import Sequence
from typing import Any, cast

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.gaps import gap_line
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.broadcast import write_pairs
from tailrace_shared.http.budget import SMALL_BYTES
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model.events import Event, Page

from .formats import Wire
from .streams import NchanStream
from .visit import Visit

_BOUNDARY = b"\r\n--tailraceStream%018d"  # of 32 characters, as Nchan's is


class EventStream(NchanStream):
    __slots__ = ()

    transport = "sse"
    headers = b"content-type: text/event-stream; charset=utf-8\r\n" + NchanStream.headers

    def preamble(self) -> bytes:
        if self.location.eventsource_ping_interval:
            self._ping_later()
        return b": hi\n\n"

    def ending(self, status: bytes) -> bytes:
        return b":%b: %b\n\n" % (status[:3], status)

    def farewell(self, code: Closing, reason: str) -> bytes:
        """An EventSource retries a stream that ends. The ID is for one that has had no message yet."""
        id = self.last_id()
        retry = b": %b\nretry: %d\n" % (reason.encode(), random.randrange(250, 2000))
        return b"%bid: %b\n\n" % (retry, id) if id else retry

    def _ping_later(self) -> None:
        self.registry.alarms.set(self, self.location.eventsource_ping_interval / 1000, EventStream._ping)

    def _ping(self) -> None:
        location = self.location
        fields = (
            (":", location.eventsource_ping_comment),
            ("event: ", location.eventsource_ping_event),
            ("data: ", location.eventsource_ping_data),
        )
        lines = "".join([f"{name}{value}\n" for name, value in fields if value]) or ":\n"
        self.aside(lines.encode() + b"\n")
        self._ping_later()


class MultipartStream(NchanStream):
    """Each client has its own boundary. Were it shared, one client could publish it to the others."""

    __slots__ = ("_gaps", "_secret", "_started")

    SHARES_BYTES = False

    def __init__(
        self,
        registry: Registry,
        wants: Sequence[Want],
        location: NchanLocation,
        wire: Wire,
        visit: Visit | None,
    ) -> None:
        NchanStream.__init__(self, registry, wants, location, wire, visit)
        self._secret = secrets.randbits(59)  # as text, it would add 48 bytes to an idle connection
        self._gaps: tuple[Event, ...] = ()
        self._started = False

    @property
    def headers(self) -> bytes:  # type: ignore[override]
        return b"content-type: multipart/mixed; boundary=%b\r\n%b" % (
            _BOUNDARY[4:] % self._secret,
            NchanStream.headers,
        )

    def preamble(self) -> bytes:
        self._started = True
        return _BOUNDARY.lstrip() % self._secret

    @staticmethod
    def write_each(subscribers: list[Subscriber], page: Page) -> None:
        """As a rule the clients of a lone channel differ only in the boundary."""
        plain = all(event.type == b"message" and len(event.record) <= SMALL_BYTES for event in page.events)
        wire = cast(Any, subscribers[0].client).format
        alike, others = [], []
        for subscriber in subscribers:
            session: Any = subscriber.client
            if plain and session.cursor is None and not session._gaps and session.format is wire:
                alike.append(session)
            else:
                others.append(subscriber)
        if alike:
            parts, now = page.wrapped(wire.parts), alike[0].registry.now
            datas = [(_BOUNDARY % session._secret).join(parts) for session in alike]
            full = write_pairs([session.sink for session in alike], datas)
            for session in alike:
                session.spoke_at, session.full = now, session.sink in full
        if others:
            NchanStream.write_each(others, page)

    def gap(self, id: bytes, event: Event) -> bytes:
        self._gaps += (event,)
        return b""

    def around(self, head: bytes) -> tuple[bytes, bytes]:
        """A gap is told in the headers of the part that follows it."""
        if self._gaps:
            head, self._gaps = head[:-2] + gap_line(self._gaps) + b"\r\n", ()
        return head, _BOUNDARY % self._secret

    def ending(self, status: bytes) -> bytes:
        return b"--\r\n" if self._started else self.preamble() + b"--\r\n"
