"""A feed: one channel, as one process holds it."""

from typing import Protocol

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext
from tailrace_shared.model.chain import Stretch, is_known, is_level
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position, Start

from .tail import Tail

TAIL_BYTES = 1024 * 1024
_NEAR_ENTRIES = 900  # under what one read brings


class Client(Protocol):
    """A connection, as the hub sees it."""

    @property
    def full(self) -> bool:
        """Whether it can take nothing now. It then simply falls behind, until `Hub.resume`."""

    def deliver(self, subscriber: "Subscriber", page: Page) -> None:
        """Take a page that starts at the subscriber's position, and move the position to its end."""


class Subscriber(Struct, eq=False):
    """A cursor and a sink. Until its opening is over, `position` is only where it asked to start."""

    client: Client
    feed: "Feed"
    position: Start
    live: bool = False


class Feed:
    __slots__ = (
        "ahead",
        "answered_at",
        "channel",
        "greeting",
        "head",
        "key",
        "name",
        "newest",
        "news",
        "passing",
        "read_at",
        "reading",
        "rule",
        "stale",
        "subscribers",
        "tail",
        "wanted",
        "was_live",
    )

    def __init__(self, channel: str, rule: Rule) -> None:
        self.channel = channel
        self.key = channel.encode()
        self.name = jsontext.encode(channel)
        self.rule = rule
        self.head: Position | None = None  # the newest position read; None before the first read
        self.newest: Position | None = None  # the log's own head at the last read, which may be further on
        self.stale = False  # the log may have more than we have read
        self.reading: Start | None = None  # one read at a time, so that results come in the log's order
        self.answered_at = -float("inf")  # when a read last came back
        self.read_at = 0  # and Redis's time in it, in ms
        self.was_live = False  # whether the latest read was the feed's own
        self.wanted: dict[Start, dict[Subscriber, None]] = {}  # who waits for a read, and from where
        self.subscribers: dict[Subscriber, None] = {}
        self.ahead: list[Subscriber] | None = None  # whom the log has put beyond the head since the last pass
        self.passing = False  # a pass over all subscribers is under way
        self.news: list[Event] = []  # read since it began, so another must follow
        self.tail: Tail | None = None
        self.greeting: Event | None = None  # the last `subscribed` for someone who started at the head

    def following(self, position: Position, now: float) -> Page | None:
        """What follows `position`, or None if only the log can say. `now` is Redis's time, in ms."""
        if position == self.head:
            return Page(position)
        page = None if self.tail is None else self.tail.following(position)
        if page is None:
            return Page(position) if self.is_level(position) else None
        if self.rule.keep_for is not None:
            first = next((event for event in page.events if event.type != b"gap"), None)
            if first is not None and first.id.ms < now - self.rule.keep_for:
                return None
        return page

    def is_level(self, position: Start) -> bool:
        """Whether `position` is the head under a later name, as after a reset."""
        head = self.head
        return head is not None and isinstance(position, Position) and is_level(position, head, self.read_at)

    def lacks_only(self, newest: Stretch) -> bool:
        """Whether the channel's newest entry is just what a read from the head would have brought."""
        head, entry, keep_for = self.head, newest.entries[0], self.rule.keep_for
        if head is None or self.stale or self.wanted or self.reading is not None:
            return False
        # A later read may have overtaken it on another connection, and found that the log went back.
        if newest.now <= self.read_at or (keep_for is not None and entry.id.ms < newest.now - keep_for):
            return False
        return entry.prev == head if head.n else not entry.prev.n and is_known(head, newest, keep_for)

    def next_read(self) -> Start:
        """The feed's own reads and its subscribers' take turns, so that neither starves the other."""
        if self.head is not None and self.stale and not (self.was_live and self.wanted):
            self.stale, self.was_live = False, True
            return self.head
        if self.head is None:
            self.stale = False  # any first read brings the head
        self.was_live = False
        first = next(iter(self.wanted))
        if not isinstance(first, Position):
            return first
        # One read serves everyone whose position it passes, so start with those a little further back.
        near = (at for at in self.wanted if isinstance(at, Position) and 0 <= first.n - at.n < _NEAR_ENTRIES)
        return min(near)

    def trim(self) -> bool:
        """Keep no more than the log does, so that a client gets one answer from every edge.

        Messages from blobs go too: they have a cache, and a bound, of their own. Returns whether any went.
        """
        if (tail := self.tail) is None:
            return False
        before = tail.size
        while tail.large:
            tail.drop_oldest()
        self.shrink(min(TAIL_BYTES, self.rule.keep_bytes or TAIL_BYTES))
        return self.tail is None or tail.size != before

    def shrink(self, most_bytes: int) -> None:
        tail, head, keep = self.tail, self.head, self.rule.keep_messages
        if tail is None or head is None:
            return
        while tail.size and (tail.size > most_bytes or (keep and head.n - tail.oldest.id.number >= keep)):
            tail.drop_oldest()
        if not tail.size:
            self.tail = None
