"""A feed is one channel as one process holds it. A subscriber is one client's position in a feed."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import ID_LAG_MS, is_level
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.latest import Newest
from tailrace_shared.model.positions import NOW, Last, Position, Since, Start

from .tail import Tail

TAILS: dict[str, Callable[[], Tail | Newest]] = {"log": Tail, "latest": Newest}  # by the rule's mode
# Sends a page to subscribers, whose positions are already at its end.
Deliver = Callable[[list["Subscriber"], Page], None]


class Client(Protocol):
    full: bool  # it can take nothing now, and falls behind until `FanOut.resume`
    deliver: Deliver  # clients with the same function are served in one call

    def located(self, subscriber: "Subscriber", page: Page) -> None:
        """Take the first page that `FanOut.locate` had to ask the log for."""


class Subscriber(Struct, eq=False, gc=False):  # `Hub.leave` and `Session.closed` break its cycles
    client: Client
    feed: "Feed"
    position: Start
    locating: bool = True  # `position` is still only where the client asked to start
    live: bool = False  # from `FanOut.start` until it leaves
    replay_end: Position | None = None  # the channel's head when it was located


class Feed(Struct, eq=False):
    channel: str
    key: bytes  # the channel's name in UTF-8
    name: bytes  # and in JSON
    rule: Rule
    subscribers: dict[Subscriber, None] = {}
    position: Position | None = None  # how far the feed has read; None before the first read
    head: Position | None = None  # the channel's head at the last read, which may be further on
    tail: Tail | Newest | None = None
    greeting: Event | None = None  # the `subscribed` event that those who start at the head share
    counted: tuple[Last, Position, Position] | None = None  # a count, a head, and where the log then began it

    stale: bool = False  # the log may have more than the feed has read
    wanted: dict[Start, dict[Subscriber, None]] = {}  # who waits for a read, by where the read starts
    reading: Start | None = None  # one read at a time, so that results come in the log's order
    own_read: bool = False  # the latest read was from the feed's position, and not for `wanted`
    answered_at: float = -float("inf")  # when a read last came back
    read_at: int = 0  # Redis's time in that read, in ms
    whole_at: int = 0  # `schedule.whole_until`, from before the feed was last due for a read

    fanning_out: bool = False  # a round over all subscribers is under way
    news: list[Event] = []  # read since that round began, so another must follow
    ahead: dict[Subscriber, None] | None = None  # subscribers that a read has put beyond `position`

    def following(self, start: Start, now: Callable[[], float], heard: int = 0) -> Page | None:
        """What follows `start`, or None if only the log can say. `now` gives Redis's time, in ms."""
        if not isinstance(start, Position):
            if (at := self.position) is None or self.stale or (self.own_read and self.reading is not None):
                return None
            if start == NOW:
                return Page(at)
            if isinstance(start, Since) and start.ms > at.ms:
                # A feed that is cut off from Redis may yet get entries from before a time that has passed.
                return None if max(heard, self.read_at - ID_LAG_MS) < start.ms - 1 < now() else Page(at)
            if isinstance(start, Since):
                at = self.tail.before(start.ms) if self.tail else None
            else:
                at = self.counted[2] if self.counted and self.counted[:2] == (start, self.position) else None
            return None if at is None else self.following(at, now)
        page = None if self.tail is None or start == self.position else self.tail.following(start)
        if page is None:
            return Page(start) if self.is_level(start) else None
        if self.rule.keep_for is not None:
            first = next((event for event in page.events if event.type != b"gap"), None)
            if first is not None and first.id.ms < now() - self.rule.keep_for:
                return None
        return page

    def is_level(self, start: Start) -> bool:
        """Whether `start` is the feed's position, perhaps under the later name that a reset gives it."""
        own, now = self.position, self.read_at
        return start == own or bool(own and isinstance(start, Position) and is_level(start, own, now))
