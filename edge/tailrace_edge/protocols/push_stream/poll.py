"""Long polls, plain polls and JSONP: a session that ends with its first messages."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from typing import cast

from msgspec import Struct

from tailrace_edge.follow.watermarks import Mark
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.erasures import erased
from tailrace_edge.sessions.gaps import gap_line
from tailrace_edge.sessions.opening import OPENING_BYTES, OPENING_SECONDS
from tailrace_edge.sessions.session import CLOSE_REASONS, NO_LOG, Session, Want, position_of
from tailrace_shared.config.locations.location import Location
from tailrace_shared.http.budget import BUDGET, REASON, SMALL_BYTES
from tailrace_shared.http.push_stream.answers import refused
from tailrace_shared.http.response import Pending, Response
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from . import tags
from .formats import Polled
from .resuming import Asked, earliest

_BUSY_SECONDS = 1  # before pushstream.js is told to come back, which it does at once


class Terms(Struct, frozen=True, gc=False):
    """How one request is to be answered."""

    wire: Polled
    asked: Asked
    waits: bool
    callback: bytes
    pushstream_js: bool
    bookmarks: bool


class Poll(Session):
    """On one channel. With no `wants`, the client is told to come back."""

    __slots__ = ("_gaps", "_services", "_started", "answer", "terms")
    transport = "poll"

    def __init__(self, services: Services, wants: Sequence[Want], terms: Terms) -> None:
        Session.__init__(self, services.registry, None)  # super() is slower
        self.deliver, self.terms, self._services = self._deliver, terms, services
        self.answer = Pending(self.closed)
        self._started = False
        self._gaps: tuple[Event, ...] = ()
        self.begin(wants) if wants else self.turn_away(Closing.BUSY, NO_LOG)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if self.terms.asked.is_outdated(self._services):
            self.turn_away(Closing.BUSY, NO_LOG)
            return
        self._gaps = self.terms.asked.count_gaps()
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, page)
        self._started, terms = True, self.terms
        if not self.subscribers:
            return
        location = terms.wire.location
        ttl = location.longpolling_connection_ttl or location.subscriber_connection_ttl
        if ttl or not terms.waits:
            self.registry.alarms.set(
                self, ttl / 1000 if ttl and terms.waits else OPENING_SECONDS, Poll.finish
            )
        if terms.bookmarks and terms.asked.second is None:
            self._hand_out_position()  # or else whatever is published between two polls would be lost
        elif not terms.waits and not self._has_news():
            moved = self._gaps or not all(each.feed.is_level(each.position) for each in self.subscribers)
            self.finish() if moved else self._resolve(Response(304, b"", self._own_position()))

    def admitted_by(self) -> Location:
        return self.terms.wire.location

    def _hand_out_position(self) -> None:
        self.finish()

    def _has_news(self) -> bool:
        return False

    @staticmethod
    def _deliver(subscribers: list[Subscriber], page: Page) -> None:
        kinds, gone = {event.type for event in page.events}, set(erased(subscribers, page))
        gaps = tuple([event for event in page.events if event.type == b"gap"])
        for subscriber in subscribers:
            poll = cast(Poll, subscriber.client)
            poll._gaps += gaps
            if b"message" in kinds or subscriber in gone:
                poll._take(subscriber, page, subscriber in gone)

    def _take(self, subscriber: Subscriber, page: Page, is_erased: bool) -> None:
        wire, place = self.terms.wire, tags.exact(page.end)
        if is_erased:
            messages = [wire.spell(wire.message(each), tags.exact(each.id)) for each in _news(page, True)]
            self._respond([wire.separator.join(messages)], place, place.ms // 1000)
        else:
            self._respond(page.wrapped(wire.listed), place, place.ms // 1000)

    def finish(self, reason: str = "finished") -> None:
        """Answer now, with what there is. Alarms call this, so subclasses change `_answer`."""
        self._answer(reason)

    def _answer(self, reason: str) -> None:
        self._respond_empty(tags.exact(position_of(self.subscribers[0])), reason)

    def _respond_empty(self, place: tags.Place, reason: str) -> None:
        terms, second = self.terms, place.ms // 1000
        if terms.bookmarks or (terms.waits and terms.wire.location.timeout_with_body):
            self._respond([terms.wire.bookmark(place, True)], place, second, reason)
        elif terms.callback and reason != "finished":  # after an early 304, pushstream.js stays away a minute
            self._respond([], place, second, reason)
        else:
            self._resolve(Response(304, b"", self._headers(place, second)), reason)

    def _respond(
        self, body: Sequence[bytes], place: tags.Place, second: int, reason: str = "finished"
    ) -> None:
        asked = self.terms.asked
        if second == asked.second and not asked.tag:
            second += 1  # a client that echoes only the date would get this second for ever
        self._resolve(self._whole(body, self._headers(place, second)), reason)

    def _whole(self, body: Sequence[bytes], headers: bytes) -> Response:
        wire, callback = self.terms.wire, self.terms.callback
        if callback:
            body = (callback, b"([", *body, b"]);")
        pieces = [wire.header, *body, wire.footer]
        if sum(map(len, pieces)) <= SMALL_BYTES:
            return Response(200, b"".join(pieces), headers)
        first, *rest = filter(None, pieces)  # left apart, so that a page that clients share is not copied
        return Response(200, first, headers, rest)

    def _headers(self, place: tags.Place, second: int) -> bytes:
        lines = b"last-modified: %b\r\netag: W/%b\r\n" % (tags.date(second), tags.tag(place, second))
        return self.terms.wire.headers + lines + gap_line(self._gaps)

    def _own_position(self) -> bytes:
        """The headers with the caller's position, which pushstream.js forgets unless it is repeated."""
        asked, headers = self.terms.asked, self.terms.wire.headers
        if asked.second:
            headers += b"last-modified: %b\r\n" % tags.date(asked.second)
        if (tag := asked.tag.removeprefix("W/")).isascii() and tag.isdigit():
            headers += b"etag: W/%b\r\n" % tag.encode()
        return headers

    def _resolve(self, response: Response, reason: str = "finished") -> None:
        self.closed(reason)
        self.answer.resolve(response)

    def turn_away(self, code: Closing, reason: str) -> None:
        self.closed(CLOSE_REASONS[code])
        problem, headers = (
            Problem("unavailable" if reason == NO_LOG else "busy", reason),
            self._own_position(),
        )
        if not self.terms.pushstream_js:
            self.answer.resolve(refused(problem, headers))
            return
        # After an error that comes this early, pushstream.js would stay away a minute.
        metrics.REFUSALS.add(1, problem.code)
        response = self._whole([], headers) if self.terms.callback else Response(304, b"", headers)
        delay = 0 if code is Closing.DRAINING else _BUSY_SECONDS
        asyncio.get_running_loop().call_later(delay, self.answer.resolve, response)

    def dismiss(self, code: Closing, reason: str) -> None:
        if self._started and self.subscribers:
            self.finish(CLOSE_REASONS[code])
        elif self.subscribers:
            self.turn_away(code, reason)

    def evict(self) -> None:
        self.turn_away(Closing.BUSY, REASON)

    def ping(self) -> None:
        """Its timeout is its heartbeat."""

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """A location takes no tokens."""


class MultiPoll(Poll):
    """On several channels, whose one position is a time.

    The answer waits the few milliseconds until all channels have passed its messages, and holds exactly those
    up to that time. So nothing is lost, and nothing repeats while Redis's primaries stay the same.
    """

    __slots__ = ("_awaited", "_floor", "_held", "_limit", "_room", "_watermarks")

    def __init__(self, services: Services, wants: Sequence[Want], terms: Terms) -> None:
        self._watermarks, self._floor = services.watermarks, Mark(earliest(wants), 0)
        self._held: dict[Subscriber, list[Event]] = {}
        self._awaited: int | None = None  # the time that the channels must pass
        self._limit = sys.maxsize  # the time of the first message that was not kept
        self._room = OPENING_BYTES
        super().__init__(services, wants, terms)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        self._floor = self.terms.asked.first_mark(self._floor.ms, self._services)
        super().opened(pages)

    def _hand_out_position(self) -> None:
        if self._awaited is None:
            self._await(max([position_of(each).ms for each in self.subscribers]))

    def _has_news(self) -> bool:
        return bool(self._held)

    def _take(self, subscriber: Subscriber, page: Page, is_erased: bool) -> None:
        news = _news(page, is_erased)
        if self._room <= 0 and self._awaited is not None and news[0].id.ms > self._awaited:
            self._limit = min(self._limit, news[0].id.ms)
            return
        self._held.setdefault(subscriber, []).extend(news)
        self._room -= (size := sum([event.size for event in news]))
        BUDGET.share(self, news[-1], size, excused=True)
        if self._room <= 0:  # from here on, only what the answer cannot do without is kept
            self._await(min([events[0].id.ms for events in self._held.values()]))
        elif self._awaited is None or not self._started:  # later news must not put the answer off
            self._await(max(news[-1].id.ms, self._awaited or 0))

    def _await(self, ms: int) -> None:
        if self._awaited is None:
            self._watermarks.after(ms, self._check)
        self._awaited = ms

    def _check(self) -> None:
        if self.subscribers and self._awaited is not None:
            if self._watermarks.of(self.subscribers) >= self._awaited:
                self.finish()
            else:
                self._watermarks.after(self._awaited, self._check)

    def _answer(self, reason: str) -> None:
        wire, watermarks = self.terms.wire, self._watermarks
        place = watermarks.advance(self._floor, min(self._limit, watermarks.of(self.subscribers) + 1))
        events = [event for each in self.subscribers for event in self._held.get(each, ())]
        if not (messages := [wire.message(event) for event in events if event.id.ms < place.ms]):
            self._respond_empty(place, reason)
            return
        body = [piece for each in messages for piece in (wire.separator, wire.spell(each, place))]
        self._respond([b"".join(body[1:])], place, max([each.second for each in messages]), reason)

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        if self._held:
            self._held = {}
            BUDGET.release(self)


def _news(page: Page, is_erased: bool) -> list[Event]:
    return [
        each for each in page.events if each.type == b"message" or (is_erased and each.type == b"deleted")
    ]
