"""Sessions that wait for the log to say where their new subscribers start."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.model.events import Page

if TYPE_CHECKING:
    from .session import Session

OPENING_SECONDS = 4  # without an answer from Redis, or from the store for a sleeping channel
OPENING_BYTES = 1024 * 1024  # of first pages, held until every position is known


class _Opening(Struct):
    subscribers: list[Subscriber]
    deadline: float
    pages: dict[Subscriber, Page] = {}
    room: int = OPENING_BYTES


class Openings:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._waiting: OrderedDict[Session, _Opening] = OrderedDict()

    def add(self, session: "Session", pages: dict[Subscriber, Page | None]) -> None:
        self._waiting[session] = _Opening(list(pages), self._clock() + OPENING_SECONDS)
        for subscriber, page in pages.items():
            if page is not None:
                self.located(session, subscriber, page)

    def located(self, session: "Session", subscriber: Subscriber, page: Page) -> None:
        opening = self._waiting[session]
        # A lone gap is small, and the greeting must name where it leads.
        if opening.room <= 0 and [event.type for event in page.events[:2]] != [b"gap"]:
            page = Page(page.start)  # the events are read again when the client can take them
        size = sum([event.size for event in page.events])
        opening.pages[subscriber], opening.room = page, opening.room - size
        if len(opening.pages) == len(opening.subscribers):
            self.discard(session)
            session.opened({each: opening.pages[each] for each in opening.subscribers})
        elif size and page.events[-1].json:
            BUDGET.share(session, page.events[-1], size, excused=True)  # pages from one read end alike

    def discard(self, session: "Session") -> None:
        if self._waiting.pop(session, None) is not None:
            BUDGET.release(session)

    def expire(self) -> None:
        now = self._clock()
        while (
            self._waiting and (opening := self._waiting[session := next(iter(self._waiting))]).deadline <= now
        ):
            if all(
                each.feed.answered_at > now - OPENING_SECONDS for each in opening.subscribers if each.locating
            ):
                opening.deadline = now + OPENING_SECONDS  # Redis is answering, and their turn will come
                self._waiting.move_to_end(session)
            else:
                self.discard(session)
                session.not_opened(opening.subscribers)
