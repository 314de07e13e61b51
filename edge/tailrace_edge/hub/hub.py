"""The hub: every feed of one process, and what the result of a read does to a feed."""

from collections.abc import Callable
from itertools import takewhile

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext
from tailrace_shared.model.chain import Stretch, follow, is_known
from tailrace_shared.model.events import Page
from tailrace_shared.model.positions import NOW, Last, Position, Start
from tailrace_shared.model.starts import Passed, ending_at, sharing_empty

from .fan_out import FanOut, Round
from .feed import TAILS, Client, Feed, Subscriber
from .tails import TAIL_BYTES, Tails

LINGER_SECONDS = 2  # an unused feed is kept for a poller or a reconnecting client


class Hub:
    def __init__(
        self,
        clock: Callable[[], float],
        need_read: Callable[[Feed], None],
        need_step: Callable[[], None],
        tail_bytes: int,
    ) -> None:
        """`need_read` asks for `finish_read`, and `need_step` for `FanOut.step`, both to be called later."""
        self.feeds: dict[bytes, Feed] = {}
        self.unused: dict[Feed, float] = {}  # with when the last subscriber left
        self.heard = 0  # Redis's time up to which every ring has been heard, if `Watermarks` keeps track
        self.clock = clock
        self.need_read = need_read
        self.tails = Tails(clock, tail_bytes)
        self.fan_out = FanOut(clock, need_read, need_step, self.tails, lambda: self.heard)

    def join(self, client: Client, channel: str, rule: Rule, start: Start) -> Subscriber:
        """`FanOut.locate` comes next, and then `FanOut.start`."""
        if (feed := self.feeds.get(key := channel.encode())) is None:
            feed = self.feeds[key] = Feed(channel, key, jsontext.encode(channel), rule)
        elif not feed.subscribers:
            self.unused.pop(feed, None)
        subscriber = Subscriber(client, feed, start)
        feed.subscribers[subscriber] = None
        return subscriber

    def leave(self, subscriber: Subscriber) -> None:
        feed = subscriber.feed
        del feed.subscribers[subscriber]
        subscriber.live = subscriber.locating = False
        if feed.wanted and (waiting := feed.wanted.get(subscriber.position)) is not None:
            waiting.pop(subscriber, None)
            if not waiting:
                del feed.wanted[subscriber.position]
        if not feed.subscribers:
            self.unused[feed] = self.clock()

    def expire(self) -> None:
        latest = self.clock() - LINGER_SECONDS
        for feed in list(takewhile(lambda feed: self.unused[feed] <= latest, self.unused)):
            del self.unused[feed], self.feeds[feed.key]
            self.tails.drop(feed)
        self.tails.expire()

    def finish_read(self, feed: Feed, stretch: Stretch) -> None:
        """Take what the log holds from `feed.reading` on."""
        asked, feed.reading = feed.reading, None
        if asked is None or self.feeds.get(feed.key) is not feed:
            return
        feed.answered_at, feed.read_at = self.clock(), stretch.now
        self.fan_out.skew = stretch.now - feed.answered_at * 1000
        if not isinstance(asked, Position):
            stretch = sharing_empty(stretch, feed.position, feed.rule.keep_for)
        page = follow(feed.name, asked, stretch, feed.rule.keep_for)
        if not feed.own_read:
            page = self._share(feed, page, stretch)
        elif page.events:
            self._advance(feed, page, stretch.head)
        position = feed.position or stretch.head
        feed.head = stretch.head if stretch.head.n or position.n else position
        feed.stale = feed.stale or position != feed.head
        # Nchan's clients start at the oldest message, and a crowd of them must not cost a read each.
        if isinstance(asked, Last) and asked.count and len(feed.subscribers) > 1:
            feed.counted = asked, stretch.head, page.start
        if feed.wanted:
            self._release(feed, Passed(feed.name, asked, page, stretch, feed.rule.keep_for), feed.head)
        if feed.ahead and not feed.stale:
            self.fan_out.queue(Round(feed, list(feed.ahead)))
            feed.ahead = None
        if feed.stale or feed.wanted:
            self.need_read(feed)

    def _advance(self, feed: Feed, page: Page, head: Position) -> None:
        if page.end > head:
            # Redis has lost entries, and the feed goes back to the new head. Its subscribers' positions
            # must not go back, so the tail goes, and a read gives each of them a gap.
            feed.position = head
            self.tails.drop(feed)
        else:
            feed.position, feed.tail = page.end, feed.tail or TAILS[feed.rule.mode]()
            feed.tail.append(page)
            if feed.tail.size > 4 * TAIL_BYTES:
                self.tails.trim(feed, max(2 * TAIL_BYTES, sum(event.size for event in page.events)))
            self.tails.count(feed)
        feed.news += page.events
        if not feed.fanning_out:
            self.fan_out.begin(feed)

    def _share(self, feed: Feed, page: Page, stretch: Stretch) -> Page:
        """Keep what others can use of a read that was made for some subscribers."""
        position = feed.position = feed.position or stretch.head
        if page.end.n == stretch.head.n == position.n == 0 and page.end != position:
            if is_known(position, stretch, feed.rule.keep_for):
                return ending_at(position, page)
            feed.stale = True  # Redis was flushed, so the feed's position would cost these a gap
        elif page.events and (feed.tail is None or feed.tail.size < TAIL_BYTES) and stretch.head == position:
            feed.tail = feed.tail or TAILS[feed.rule.mode]()
            feed.tail.prepend(page.events, position)
            if not feed.fanning_out:
                self.tails.trim(feed)
            self.tails.count(feed)
        return page

    def _release(self, feed: Feed, passed: Passed, head: Position) -> None:
        """Serve everyone who waited for a read from a position that this read has passed."""
        for start in list(feed.wanted):
            found = Page(head) if start == NOW else passed.page_from(start)
            if found or start == feed.position or (feed.tail is not None and start in feed.tail.after):
                self.fan_out.queue(Round(feed, list(feed.wanted.pop(start)), start, found))
        if not feed.wanted:
            feed.wanted.clear()  # an emptied dict keeps its table
