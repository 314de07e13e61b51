"""Long polling and interval polling: a session that ends with its first message."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.erasures import erased
from tailrace_edge.sessions.gaps import gap_line
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import CLOSE_REASONS, NO_LOG, Session, Want
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.budget import SMALL_BYTES
from tailrace_shared.http.nchan.answers import INERT
from tailrace_shared.http.response import Pending, Response, refusal
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import nchan_ids, records
from tailrace_shared.model.counted import joined
from tailrace_shared.model.events import Event, Page, encode
from tailrace_shared.model.positions import EVERYTHING
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import deliveries

from . import formats
from .multiplex import Cursor, in_time_order

_VARY = b"Vary: If-None-Match, If-Modified-Since\r\n"
_EXPOSE_GAP = b"access-control-expose-headers: Tailrace-Gap\r\n"


class Answers:
    """How one location's polls are answered."""

    def __init__(self, location: NchanLocation) -> None:
        self.batches = location.longpoll_multipart_response != "off"
        self.seconds = location.subscriber_timeout / 1000
        self.location = location
        self._etag = location.subscriber_message_id_custom_etag_header.title().encode()
        # Old clients need the browser's cache to echo an ID. A shared cache would bypass the application.
        self._caching = _VARY + b"cache-control: private\r\n" * bool(location.authorize_url)
        # A proxy that compresses drops an unquoted Etag, and the client would then echo its last but one.
        self._with_body = INERT + b"content-encoding: identity\r\n" * (self._etag == b"Etag")
        self._exposed = b"access-control-expose-headers: Last-Modified, %b, Content-Type\r\n" % self._etag

    def usual_lines(self, cors: bytes | None) -> bytes:
        """Of every answer, refusals too."""
        return cors + self._exposed + self._caching if cors else self._caching

    def position(self, id: bytes, gaps: Sequence[Event]) -> bytes:
        lines = formats.id_lines(id, self.location.subscriber_compound_etag_message_id, self._etag)
        return lines + gap_line(gaps) + _EXPOSE_GAP if gaps else lines

    def messages(self, id: bytes, messages: Sequence[Event], gaps: Sequence[Event] = ()) -> Sequence[bytes]:
        """The header lines, and then the pieces of the body."""
        lines = self.position(id, gaps) + self._with_body
        if len(messages) == 1:
            return lines + formats.type_line(messages[0]), _body(messages[0])
        pieces: list[bytes] = []
        if self.location.longpoll_multipart_response == "raw":
            separator = self.location.subscriber_http_raw_stream_separator.encode()
            for event in messages:
                pieces += (_body(event), separator)
            return lines, *joined(pieces)
        boundary = secrets.token_hex(16).encode()  # chosen after the bodies, so none of them holds it
        for event in messages:
            pieces += (b"--%b\r\n%b\r\n" % (boundary, formats.type_line(event)), _body(event), b"\r\n")
        lines += b"Content-Type: multipart/mixed; boundary=%b\r\n" % boundary
        return lines, *joined([*pieces, b"--%b--\r\n" % boundary])

    def lone_message(self, page: Page) -> Sequence[bytes]:
        return self.messages(nchan_ids.spelled(page.end), page.events)


answers_at = lru_cache(maxsize=2048)(Answers)


def _body(event: Event) -> bytes:
    if len(event.record) > SMALL_BYTES and event.large is None:
        return _shared_body(event.record)
    return encode(event, formats.body)


@lru_cache(maxsize=4)
def _shared_body(record: bytes) -> bytes:
    """So that clients that come for a long message one after another do not each hold a copy."""
    return records.unpack(record)[1]


class Poll(Session):
    __slots__ = ("_answers", "_cursor", "_gaps", "_placed", "_timer", "_waits", "answer")

    transport = "poll"

    def __init__(
        self, registry: Registry, wants: Sequence[Want], location: NchanLocation, waits: bool
    ) -> None:
        Session.__init__(self, registry, None)
        self.deliver = self._answer_each
        self.answer = Pending(self.closed)
        self._answers, self._waits = answers_at(location), waits
        self._timer: asyncio.TimerHandle | None = None
        self._cursor: Cursor | None = None
        self._gaps: tuple[Event, ...] = ()  # passed, and to be told with whatever ends the poll
        # Without a position a client asks for the oldest again, so Nchan's empty answer loses it nothing.
        self._placed = wants[0][2] != EVERYTHING
        self.begin(wants)

    def admitted_by(self) -> NchanLocation:
        return self._answers.location

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        self._cursor = Cursor([page.start for page in pages.values()])
        if news := [(number, page) for number, page in enumerate(pages.values()) if page.events]:
            passed = self._take(news)
            deliveries.count(Page(passed[0].prev, passed), 1)
        if not self.subscribers:
            return
        if not self._waits:
            self._end(304, "finished")
            return
        if seconds := self._answers.seconds:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._end, 408, "finished")
        for subscriber, page in pages.items():
            subscriber.position = page.end
            self.registry.hub.fan_out.start(subscriber, Page(page.end))

    @staticmethod
    def _answer_each(subscribers: list[Subscriber], page: Page) -> None:
        events, gone = page.events, set(erased(subscribers, page))
        lone = len(events) == 1 and events[0].type == b"message"
        for subscriber in subscribers:
            poll: Any = subscriber.client
            if lone and len(poll.subscribers) == 1 and not poll._gaps:
                poll._respond(page.wrapped(poll._answers.lone_message))
            elif subscriber in gone:
                poll._end(410, "finished")
            elif subscriber.live:
                passed = poll._take([(poll.subscribers.index(subscriber), page)])
                # The hub counts the whole page, and the next polls will count the rest again.
                deliveries.count(Page(page.start, events[len(passed) :]), -1)

    def _take(self, pages: Iterable[tuple[int, Page]]) -> list[Event]:
        """Answer if the pages hold a message. Returns the events that the client has passed."""
        assert self._cursor is not None
        passed, messages, id, told = [], [], b"", 0
        for number, _, _, event in in_time_order(pages):
            self._cursor.move(number, event.id)
            passed.append(event)
            if event.type == b"gap":
                self._gaps += (event,)
            elif event.type == b"message":
                messages.append(event)
                id, told = self._cursor.id(), len(self._gaps)
                if not self._answers.batches:
                    break
            self._placed = self._placed or event.id.n > 0
        if messages:
            self._respond(self._answers.messages(id, messages, self._gaps[:told]))
        return passed

    def ping(self) -> None:
        """Nothing can be said before the status."""

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """It has no token."""

    def turn_away(self, code: Closing, reason: str) -> None:
        self.closed(CLOSE_REASONS[code])
        self.answer.resolve(refusal(Problem("unavailable" if reason == NO_LOG else "busy", reason)))

    def dismiss(self, code: Closing, reason: str) -> None:
        if self._cursor is None:
            self.turn_away(code, reason)
        else:
            self._end(408, CLOSE_REASONS[code])  # which every client takes for "ask again"

    def closed(self, reason: str = "client") -> None:
        Session.closed(self, reason)
        if self._timer is not None:
            self._timer.cancel()

    def _end(self, status: int, reason: str) -> None:
        if self.subscribers and self._cursor is not None:
            self.closed(reason)
            placed = self._placed or self._gaps
            lines = self._answers.position(self._cursor.id(), self._gaps) if placed else b""
            self.answer.resolve(Response(status, b"", lines))

    def _respond(self, pieces: Sequence[bytes]) -> None:
        self.closed("finished")
        self.answer.resolve(Response(200, pieces[1], pieces[0], pieces[2:]))
