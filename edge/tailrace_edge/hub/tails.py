"""The bounds on tails: for each feed, and for all of a process's feeds together."""

from collections import OrderedDict
from collections.abc import Callable

from .feed import Feed

TAIL_BYTES = 1024 * 1024
TAIL_SECONDS = 60  # after which a quiet feed's tail is dropped


class Tails:
    def __init__(self, clock: Callable[[], float], most_bytes: int) -> None:
        self.kept: OrderedDict[Feed, tuple[float, int]] = OrderedDict()  # with its last change, and its size
        self._clock = clock
        self.room = most_bytes

    def trim(self, feed: Feed, most_bytes: int | None = None) -> None:
        """Keep no more than the log does, so that every edge gives one answer. Blobs have their own cache.

        While subscribers are still being served from the tail, `most_bytes` replaces those two bounds.
        """
        if (tail := feed.tail) is not None and feed.position is not None:
            before, rule = tail.size, feed.rule
            up_to = feed.position.n - rule.keep_messages if rule.keep_messages else -1
            tail.shrink(most_bytes or min(TAIL_BYTES, rule.keep_bytes or TAIL_BYTES), up_to, not most_bytes)
            if tail.size != before:
                self.count(feed)

    def count(self, feed: Feed) -> None:
        """Call when a tail has changed. The tails that changed longest ago make room for it."""
        self.room += self.kept.pop(feed, (0, 0))[1]
        if feed.tail is None or not feed.tail.size:
            feed.tail = None
            return
        self.room -= feed.tail.size
        while self.kept and self.room < 0:
            self.drop(next(iter(self.kept)))
        self.kept[feed] = self._clock(), feed.tail.size

    def drop(self, feed: Feed) -> None:
        feed.tail = None
        self.count(feed)

    def expire(self) -> None:
        while self.kept and self.kept[feed := next(iter(self.kept))][0] + TAIL_SECONDS <= self._clock():
            self.drop(feed)
