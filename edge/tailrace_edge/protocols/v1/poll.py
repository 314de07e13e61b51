"""Long polling: a session that ends with its first events."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import cast

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.presence.visits import Visit
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import CLOSE_REASONS, NO_LOG, Session, Want, greeting, position_of
from tailrace_shared.http.budget import SMALL_BYTES
from tailrace_shared.http.compression import Body
from tailrace_shared.http.response import JSON_HEADERS, Pending, refusal
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import cursors
from tailrace_shared.model.events import Delayed, Event, Page, listed
from tailrace_shared.model.positions import EVERYTHING, Last
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import deliveries

DEFAULT_SECONDS = 25
MOST_SECONDS = 300
_BEFORE, _AFTER = b'{"events":[', b'],"cursor":"%b"}'
_HEADERS = JSON_HEADERS + b"vary: accept-encoding\r\n"


class Poll(Session):
    __slots__ = ("_all", "_gzip", "_mark", "_newcomers", "_seconds", "_timer", "_visit", "answer")

    transport = "poll"
    takes_asides = True

    def __init__(
        self,
        registry: Registry,
        wants: Sequence[Want],
        credential: Credential,
        seconds: float,
        gzip: bool,
        mark: str = "",
    ) -> None:
        super().__init__(registry, credential)
        self.deliver = self._answer_each
        self.answer = Pending(self.closed)
        self._seconds = seconds
        self._gzip = gzip
        self._mark = mark
        self._visit: Visit | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._all: tuple[Subscriber, ...] = ()
        # A channel that the cursor does not cover gets `subscribed` at once, so the client has a position.
        self._newcomers = [
            name for name, _, start in wants if isinstance(start, Last) and start != EVERYTHING
        ]
        self.begin(wants)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if not self._seconds and not self._newcomers and _are_only_late(pages.values()):
            self.turn_away(Closing.BUSY, NO_LOG)  # an empty answer would say that there is nothing more
            return
        self._all = self.subscribers
        greetings = [
            greeting(each, page) for each, page in pages.items() if each.feed.channel in self._newcomers
        ]
        for subscriber, page in pages.items():
            subscriber.position = page.end
            deliveries.count(page, 1)
            if subscriber.feed.rule.presence != "none" and self._visit is None:
                rooms = [each for each in pages if each.feed.rule.presence != "none"]
                self._visit = Visit(self.registry.seating, rooms, self._mark, self._newcomers)
                self._visit.begin(self.credential, self._respond, waits=self._seconds > 0)
        if greetings or not self._seconds or any(map(_has_news, pages.values())):
            self._respond(greetings, [*pages.values()])
            return
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._respond)
        self.watch_token()
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, Page(page.end))

    @staticmethod
    def _answer_each(subscribers: list[Subscriber], page: Page) -> None:
        for subscriber in subscribers if _has_news(page) else ():
            cast(Poll, subscriber.client)._respond(pages=[page])

    def tell(self, subscribers: list[Subscriber], page: Page) -> None:
        for subscriber in subscribers:
            cast(Poll, subscriber.client)._respond(page.events)

    def ping(self) -> None:
        """Its timeout is its heartbeat."""

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        self._respond([*ended.values()], reason="token")

    def turn_away(self, code: Closing, reason: str) -> None:
        self.closed(CLOSE_REASONS[code])
        self.answer.resolve(refusal(Problem("unavailable" if reason == NO_LOG else "busy", reason)))

    def dismiss(self, code: Closing, reason: str) -> None:
        if self._all:
            self._respond(reason=CLOSE_REASONS[code])
        else:
            self.turn_away(code, reason)

    def closed(self, reason: str = "client") -> None:
        if self._visit is not None:
            self._mark, self._visit = self._visit.end(), None
        super().closed(reason)
        self._all = ()
        if self._timer is not None:
            self._timer.cancel()

    def _respond(
        self, first: Sequence[Event] = (), pages: Sequence[Page] = (), reason: str = "finished"
    ) -> None:
        if not (subscribers := self._all):
            return
        if (visit := self._visit) is not None:
            first = [*first, *visit.take_news()]
        self.closed(reason)
        suffix, mark = b"", b"" if visit is None else self._mark.encode()
        if len(subscribers) == len(pages) == 1 and not first and not mark:
            body = pages[0].wrapped(_whole_page)  # the same for everyone who waited on this channel alone
        elif len(pages) == 1 and not first:
            body, suffix = pages[0].wrapped(_up_to_cursor), _AFTER % (_cursor(subscribers) + mark)
        else:
            body = Body(_answer(first, pages, _cursor(subscribers) + mark))
        self.answer.resolve(body.answer(_HEADERS, self._gzip, suffix))


def _has_news(page: Page) -> bool:
    return any(event.json for event in page.events)


def _are_only_late(pages: Collection[Page]) -> bool:
    return any(isinstance(page, Delayed) for page in pages) and not any(map(_has_news, pages))


def _cursor(subscribers: Sequence[Subscriber]) -> bytes:
    if len(subscribers) == 1:
        return bytes(position_of(subscribers[0]))
    return cursors.join(
        cursors.part(cursors.tag(each.feed.channel), position_of(each)) for each in subscribers
    )


def _whole_page(page: Page) -> Body:
    return Body(listed(_BEFORE, page.events, _AFTER % bytes(page.end)))


def _up_to_cursor(page: Page) -> Body:
    return Body(listed(_BEFORE, page.events, b""))


def _members(page: Page) -> Sequence[bytes]:
    return listed(b"", page.events, b"")


def _answer(first: Sequence[Event], pages: Sequence[Page], cursor: bytes) -> Sequence[bytes]:
    """A large one is left in pieces, which those who got the same pages share."""
    pieces, comma = [*listed(_BEFORE, first, b"")], b"," if first else b""
    for page in filter(_has_news, pages):
        pieces += (comma, *page.wrapped(_members))
        comma = b","
    pieces.append(_AFTER % cursor)
    return [*filter(None, pieces)] if sum(map(len, pieces)) > SMALL_BYTES else [b"".join(pieces)]
