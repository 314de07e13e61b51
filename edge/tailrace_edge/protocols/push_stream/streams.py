"""The transports that stay open: the stream, EventSource, and the sending half of the WebSocket."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace_edge.follow.watermarks import Mark
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions import stream
from tailrace_edge.sessions.erasures import erased
from tailrace_edge.sessions.expiries import rounded
from tailrace_edge.sessions.session import NO_LOG, Want, position_of
from tailrace_edge.sessions.stream import StreamSession
from tailrace_shared.config.locations.location import Location
from tailrace_shared.http.stream import chunk
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model.counted import joined
from tailrace_shared.model.events import Event, Page

from . import tags
from .formats import Format
from .resuming import Asked, earliest
from .templates import Message

_Spelled = tuple[Event, Message | None, list[bytes]]  # an event, and its message in parts if it has one


class Stream(StreamSession):
    """With no `wants`, the client is told to come back."""

    __slots__ = ("_asked", "_bookmarks", "_ends_at", "_since", "addresses", "services", "started", "wire")
    transport = "stream"

    def __init__(
        self, services: Services, wants: Sequence[Want], wire: Format, asked: Asked, bookmarks: bool
    ) -> None:
        StreamSession.__init__(self, services.registry, wants, None, wire.event)  # super() is slower
        self.services, self.wire = services, wire
        self._bookmarks, self.started = bookmarks, False
        self._asked = asked  # until it has opened
        # On several channels, the last position.
        self._since = Mark(earliest(wants), 0) if len(wants) > 1 else None

    @property
    def headers(self) -> bytes:  # type: ignore[override]
        return self.wire.headers

    def admitted_by(self) -> Location:
        return self.wire.location

    def begin(self, wants: Sequence[Want]) -> None:
        super().begin(wants) if wants else self.turn_away(Closing.BUSY, NO_LOG)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        asked = self._asked
        del self._asked
        if asked.is_outdated(self.services):
            self.turn_away(Closing.BUSY, NO_LOG)
            return
        self.started, location = True, self.wire.location
        self._since = self._since and asked.first_mark(self._since.ms, self.services)
        gaps = b"".join(map(self.wire.event, asked.count_gaps()))  # before the position that is past it
        self.write(self.wire.header + gaps + self.wire.bookmark(self._place(), self._bookmarks))
        ttl = location.subscriber_connection_ttl
        self._ends_at = rounded(time.monotonic() + ttl / 1000) if ttl else math.inf
        if ttl or location.ping_message_interval:
            self._sleep((location.ping_message_interval or math.inf) / 1000)
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, page)

    @staticmethod
    def write_page(format: stream.Format, subscribers: list[Subscriber], page: Page) -> None:
        sessions: list[Any] = [each.client for each in subscribers]
        gone = set(erased(subscribers, page))
        if not gone and {session._since for session in sessions} == {None}:
            StreamSession.write_page(format, subscribers, page)
            return
        spelled, alike = _spelled(sessions[0].wire, page), []
        shared: dict[object, Sequence[bytes]] = {}
        for subscriber, session in zip(subscribers, sessions, strict=True):
            if subscriber in gone:
                session._end_channel(subscriber, spelled)
            elif session._since is not None:
                session._write_own(session._since, spelled, shared)
            else:
                alike.append(subscriber)
        if alike:
            StreamSession.write_page(format, alike, page)

    def _write_own(
        self, floor: Mark, spelled: Sequence[_Spelled], shared: dict[object, Sequence[bytes]]
    ) -> None:
        """Clients at the same watermark get the same bytes, which are kept in `shared`."""
        top = self._place()
        if (pieces := shared.get(key := (floor, top))) is None:
            # A message's place must not pass the gap that follows it, which a cut would leave untold.
            ends = [(event.prev if event.type == b"gap" else event.id).ms for event, _, _ in spelled[1:]]
            places = [Mark(max(floor.ms, min(top.ms, ms)), floor.servers) for ms in ends]
            pieces = shared[key] = self._pieces(spelled, [*places, top])
        for piece in pieces:
            self.spoke_at, self.full = self.registry.now, not self.sink.write(piece)

    def _end_channel(self, subscriber: Subscriber, spelled: Sequence[_Spelled]) -> None:
        """Nothing after the erasure is written, so no position may pass it."""
        erasure = [event for event, _, _ in spelled if event.type == b"deleted"][-1]
        before = [each for each in spelled if each[0].id < erasure.id]
        message = self.wire.message(erasure)
        told = [*before, (erasure, message, self.wire.parts(message))]
        subscriber.position = erasure.id
        if self._since is None:
            places = [tags.exact(event.id) for event, _, _ in told]
        else:
            places = [self._since] * len(before)
            places.append(self._place())
        for piece in self._pieces(told, places):
            self.full = not self.sink.write(piece)
        self.unsubscribe(subscriber)
        if not self.subscribers:
            self.finish()

    def _pieces(self, spelled: Sequence[_Spelled], places: Sequence[tags.Place]) -> Sequence[bytes]:
        wire, pieces = self.wire, []
        for (event, message, parts), place in zip(spelled, places, strict=False):
            if message is None:
                pieces.append(wire.event(event))
            else:
                pieces.append(wire.framed(message, parts, tags.tag(place, message.second)))
        return joined([chunk(each) for each in pieces] if self.chunked else pieces)

    def _place(self) -> tags.Place:
        if self._since is None:
            return tags.exact(position_of(self.subscribers[0]))
        watermarks = self.services.watermarks
        self._since = watermarks.advance(self._since, watermarks.of(self.subscribers) + 1)
        return self._since

    def ping(self) -> None:
        """The location's interval takes the place of the edge's heartbeat."""

    def _sleep(self, seconds: float) -> None:
        """One alarm serves the pings and the time limit, to keep an idle connection small."""
        self.registry.alarms.set(self, min(seconds, self._ends_at - time.monotonic()), Stream._wake)

    def _wake(self) -> None:
        now, interval = self.registry.now, (self.wire.location.ping_message_interval or math.inf) / 1000
        if now >= self._ends_at:
            self.finish()
        elif now < self.spoke_at + interval:
            self._sleep(self.spoke_at + interval - now)
        else:
            if not self.full:
                self.write(self.wire.ping)
            self._sleep(interval)

    def finish(self) -> None:
        self.end("finished", self.last_words())

    def farewell(self, code: Closing, reason: str) -> bytes:
        return self.last_words()

    def last_words(self) -> bytes:
        """Even a client that is turned away gets the header, or pushstream.js would stay away a minute."""
        wire = self.wire
        if not self.started:
            return wire.header + wire.footer
        if self._since is None or not self.subscribers:
            return wire.footer
        return wire.bookmark(self._place(), self._bookmarks) + wire.footer  # it has passed the last message


class EventStream(Stream):
    __slots__ = ()
    transport = "sse"


def _spelled(wire: Format, page: Page) -> list[_Spelled]:
    spelled: list[_Spelled] = []
    for event in page.events:
        if event.type == b"message":
            spelled.append((event, message := wire.message(event), wire.parts(message)))
        elif event.type in (b"gap", b"deleted"):
            spelled.append((event, None, []))
    return spelled
