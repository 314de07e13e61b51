"""Asides: events without a position, such as signals and presence. None waits for a client that is behind."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import cast

from msgspec import Struct

from tailrace_edge.hub.feed import Deliver, Feed, Subscriber
from tailrace_shared.model.events import Event, Page, Perishable
from tailrace_shared.model.positions import NOWHERE

from .session import Session

SLICE = 128  # subscribers in one turn of the event loop: under a millisecond
BUSY_SLICE = 16  # while messages are being delivered
PAUSE_SECONDS = 0.001  # after each slice, which leaves at least half of the loop to other work


class Aside(Struct):
    page: Page  # see `aside`
    audience: Sequence[Subscriber] | None = None  # None is the feed's subscribers, when its turn comes
    but: int | None = None  # the `id` of a session to leave out
    missed: Callable[[list[Subscriber]], None] | None = None  # is given those that were behind
    served: int = 0


def aside(type: bytes, json: bytes) -> Page:
    """A page of one event, which keeps its encodings. Its positions mean nothing, and reach no client."""
    return Perishable(NOWHERE, [Event(NOWHERE, NOWHERE, type, json)])


def write_aside(subscribers: Sequence[Subscriber], page: Page, but: int | None = None) -> list[Subscriber]:
    """Write at once to subscribers of one feed. Returns those that are behind, or are not started yet."""
    groups: dict[Deliver, list[Subscriber]] = {}
    missed = []
    for each in subscribers:
        session = cast(Session, each.client)
        if id(session) == but or not session.takes_asides:
            continue
        if each.live and not session.full:
            groups.setdefault(session.deliver, []).append(each)
        elif each in each.feed.subscribers:
            missed.append(each)
    for group in groups.values():
        cast(Session, group[0].client).tell(group, page)
    return missed


class Asides:
    """Writes each feed's asides in order. The feeds take turns, so that a flood holds up only its own."""

    def __init__(self, is_delivering: Callable[[], bool]) -> None:
        self.waiting = 0
        self._is_delivering = is_delivering
        self._queues: OrderedDict[Feed, deque[Aside]] = OrderedDict()
        self._stepping = False

    def send(self, feed: Feed, work: Aside) -> None:
        """The caller bounds the queue, by `waiting` and `waiting_in`."""
        self._queues.setdefault(feed, deque()).append(work)
        self.waiting += 1
        if not self._stepping:
            self._stepping = True
            asyncio.get_running_loop().call_soon(self._step)

    def waiting_in(self, feed: Feed) -> int:
        return len(self._queues.get(feed, ()))

    def _step(self) -> None:
        self._stepping = bool(self._queues)
        if self._stepping:
            try:
                self._serve(BUSY_SLICE if self._is_delivering() else SLICE)
            finally:
                asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._step)

    def _serve(self, budget: int) -> None:
        while self._queues and budget > 0:
            feed, queue = self._queues.popitem(last=False)
            work = queue[0]
            if work.audience is None:
                work.audience = list(feed.subscribers)
            some = work.audience[work.served : work.served + budget]
            work.served += len(some)
            budget -= len(some) + 2  # encoding and grouping cost about as much as two writes
            if work.served == len(work.audience):
                queue.popleft()
                self.waiting -= 1
            if queue:
                self._queues[feed] = queue
            if (missed := write_aside(some, work.page, work.but)) and work.missed is not None:
                work.missed(missed)
