"""The hub: every feed of one process, the reads that they need, and the deliveries that are due."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import Stretch, follow, is_known
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import NOW, Position, Start

from . import reporting
from .feed import TAIL_BYTES, Client, Feed, Subscriber
from .tail import Tail

OPENING_SECONDS = 4  # for the log to say where a subscription starts
OPENING_BYTES = 1024 * 1024  # of first pages, held until every position is known
PAGES_WAITING = 64  # to be delivered, past which no more are read for replays
LINGER_SECONDS = 2  # an unused feed is kept for a poller or a reconnecting client
TAIL_SECONDS = 60  # a quiet feed's tail is dropped after this long
GATHERED_AT_LEAST = 64  # subscribers; for ten, gathering costs more than it saves
WEIGHT_BYTES = 8192  # of a page, which cost about as much to send as the call itself
MOST_WEIGHT = 32  # a socket takes little more at once

Want = tuple[str, Rule, Start]
# Each subscriber with its first page, or None if the log did not answer in time.
Opened = Callable[[dict[Subscriber, Page] | None], None]
# Hears of each first page that has to be kept until the other channels have theirs.
Holding = Callable[[Page], None]
# Delivers a page to as many of the subscribers at a position as it can at once, and returns all others.
Broadcast = Callable[[list[Subscriber], Position, Page], list[Subscriber]]


class Opening:
    """Subscriptions that begin together, once all of their positions are known."""

    __slots__ = ("deadline", "done", "holding", "pages", "room", "subscribers")

    def __init__(
        self, subscribers: list[Subscriber], done: Opened, holding: Holding | None, deadline: float
    ) -> None:
        self.subscribers = subscribers
        self.pages: dict[Subscriber, Page] = {}
        self.room = OPENING_BYTES
        self.done = done
        self.holding = holding
        self.deadline = deadline


class _Round(Struct):
    """Subscribers of one feed that are to be served: all of them, or those that a read was made for."""

    feed: Feed
    audience: list[Subscriber]  # as it was at the start: polls leave as they are served
    asked: Start | None = None
    page: Page | None = None
    news: Sequence[Event] = ()  # what a pass over all subscribers is for
    began: float = 0.0
    served: int = 0
    weight: int = 1  # of each subscriber, in a step's budget


class Hub:
    def __init__(
        self,
        clock: Callable[[], float],
        need_read: Callable[[Feed], None],
        need_step: Callable[[], None],
        tail_bytes: int,
        gathering: AbstractContextManager[None] | None = None,
        broadcast: Broadcast | None = None,
    ) -> None:
        """`need_read` asks for `begin_read` then `finish_read`, and `need_step` for `step`; both later.

        `gathering` surrounds deliveries to many, so that their writes can go out together.
        """
        self._gathering = gathering or nullcontext()
        self._broadcast = broadcast
        self.feeds: dict[bytes, Feed] = {}
        self.clock = clock
        self._need_read = need_read
        self._need_step = need_step
        self._most_tail_bytes = tail_bytes
        self._tail_bytes = 0
        self._tails: OrderedDict[Feed, tuple[float, int]] = OrderedDict()  # last change and size
        self._unused: dict[Feed, float] = {}
        self._openings: OrderedDict[Subscriber, Opening] = OrderedDict()
        self._rounds: deque[_Round] = deque()  # passes over all of a feed's subscribers
        self._replays: deque[_Round] = deque()  # all others
        self._pages_waiting = 0  # rounds that hold a page
        self._encoded = 0  # bytes, in this turn of a round
        self._skew = 0.0  # Redis's clock less ours, in ms

    @property
    def feeds_in_use(self) -> int:
        return len(self.feeds) - len(self._unused)

    @property
    def backed_up(self) -> bool:
        return self._pages_waiting > PAGES_WAITING

    # Subscribers come and go.

    def join(self, client: Client, wants: Sequence[Want]) -> list[Subscriber]:
        subscribers = []
        for channel, rule, start in wants:
            feed = self.feeds.get(channel.encode())
            if feed is None:
                feed = Feed(channel, rule)
                self.feeds[feed.key] = feed
            elif not feed.subscribers:
                self._unused.pop(feed, None)
            subscriber = Subscriber(client, feed, start)
            feed.subscribers[subscriber] = None
            subscribers.append(subscriber)
        return subscribers

    def join_at_head(self, client: Client, want: Want) -> Subscriber | None:
        """`join`, `open` and `start` at once, if others hold the feed and there is nothing to catch up on."""
        channel, _, start = want
        feed = self.feeds.get(channel.encode())
        if feed is None or not feed.subscribers or feed.stale or feed.reading is not None:
            return None
        if (head := feed.head) is None or head != feed.newest or (start != NOW and start != head):
            return None
        subscriber = Subscriber(client, feed, head, True)
        feed.subscribers[subscriber] = None
        return subscriber

    def open(self, subscribers: list[Subscriber], done: Opened, holding: Holding | None = None) -> None:
        """Find where subscribers start. `done` may be called at once; it must `start` or `leave` each."""
        if len(subscribers) == 1 and (page := self._at_hand(only := subscribers[0])) is not None:
            only.position = page.start
            done({only: page})
            return
        opening = Opening(subscribers, done, holding, self.clock() + OPENING_SECONDS)
        for subscriber in subscribers:
            self._openings[subscriber] = opening
        for subscriber in subscribers:
            self._serve(subscriber)

    def start(self, subscriber: Subscriber, page: Page) -> None:
        """Begin delivering, with the page that the opening found."""
        if subscriber not in subscriber.feed.subscribers:
            return
        subscriber.live = True
        if page.events:
            self._serve(subscriber, page)
        elif page.end is not subscriber.feed.head:
            self.resume(subscriber)

    def leave(self, subscriber: Subscriber) -> None:
        feed = subscriber.feed
        if feed.subscribers.pop(subscriber, False) is False:
            return
        subscriber.live = False
        self._openings.pop(subscriber, None)
        if feed.wanted and (waiting := feed.wanted.get(subscriber.position)) is not None:
            waiting.pop(subscriber, None)
            if not waiting:
                del feed.wanted[subscriber.position]
        if not feed.subscribers:
            self._unused[feed] = self.clock()

    def resume(self, subscriber: Subscriber) -> None:
        """The subscriber's client can take more."""
        feed, position = subscriber.feed, subscriber.position
        if subscriber.live and position != feed.head and not feed.is_level(position):
            self._queue(_Round(feed, [subscriber]))

    # The log speaks.

    def rung(self, channels: Iterable[bytes]) -> None:
        for channel in channels:
            if (feed := self.feeds.get(channel)) is not None:
                self.recheck(feed)

    def recheck(self, feed: Feed) -> None:
        feed.stale = True
        if feed.reading is None:
            self._need_read(feed)

    def offer(self, channel: bytes, newest: Stretch) -> bool:
        """Take a channel's newest entry in place of a ring and a read, if it is all that the feed lacks."""
        feed = self.feeds.get(channel)
        if feed is None:
            return False
        if not feed.lacks_only(newest):
            # A blocked XREAD is answered for one doorbell, so the last peek may have run ahead of this ring.
            return feed.reading is None and feed.head == newest.head
        feed.reading, feed.was_live, skew = feed.head, True, self._skew
        self.finish_read(feed, newest)
        self._skew = max(self._skew, skew)  # its time is from the ring, however long we took to hear that
        return True

    def doubt(self, affected: Callable[[Feed], bool]) -> None:
        """The log may have gone back, and another edge have said so: a replay could repeat lost messages."""
        for feed in list(filter(affected, self._tails)):
            self._drop_tail(feed)

    def begin_read(self, feed: Feed) -> Start | None:
        """Where to read the feed's channel from, if that is still needed."""
        if feed.reading is not None or not (feed.wanted or (feed.stale and feed.head is not None)):
            return None
        if self.feeds.get(feed.key) is not feed:
            return None
        feed.reading = feed.next_read()
        return feed.reading

    def abandon_read(self, feed: Feed) -> None:
        """The read failed or was skipped, and is to be begun again."""
        feed.reading = None
        feed.stale = feed.stale or feed.was_live
        self._need_read(feed)

    def finish_read(self, feed: Feed, stretch: Stretch) -> None:
        asked, feed.reading = feed.reading, None
        if asked is None or self.feeds.get(feed.key) is not feed:
            return
        feed.answered_at, feed.read_at = self.clock(), stretch.now
        self._skew = stretch.now - feed.answered_at * 1000
        page = follow(feed.name, asked, stretch, feed.rule.keep_for)
        if feed.was_live:
            self._advance(feed, page, stretch.head)
        else:
            page = self._share(feed, asked, page, stretch)
        head = feed.head or stretch.head
        feed.newest = stretch.head if stretch.head.n or head.n else head
        feed.stale = feed.stale or head != feed.newest
        if feed.wanted:
            self._release(feed, asked, page, feed.newest)
        if feed.ahead and not feed.stale:
            self._queue(_Round(feed, feed.ahead))
            feed.ahead = None
        if feed.stale or feed.wanted:
            self._need_read(feed)

    def _advance(self, feed: Feed, page: Page, newest: Position) -> None:
        if not page.events:
            return
        if page.end > newest:
            # The log has gone back. The feed goes with it, and its subscribers learn from the log where
            # they stand, since theirs are the positions that must not.
            feed.head = newest
            self._drop_tail(feed)
        else:
            feed.head = page.end
            if feed.tail is None:
                feed.tail = Tail()
            feed.tail.append(page)
            if feed.tail.size > 4 * TAIL_BYTES:
                feed.shrink(max(2 * TAIL_BYTES, sum(event.size for event in page.events)))
            self._account(feed)
        feed.news += page.events
        if not feed.passing:
            self._begin_pass(feed)

    def _share(self, feed: Feed, asked: Start, page: Page, stretch: Stretch) -> Page:
        """Keep what others can use of a read that was made for some subscribers."""
        head = stretch.head
        if feed.head is None:
            feed.head = head
        if page.end.n == head.n == feed.head.n == 0 and page.end != feed.head:
            if not is_known(feed.head, stretch, feed.rule.keep_for):
                # The feed has yet to hear of a flush. Its position would cost these subscribers a gap.
                feed.stale = True
                return page
            # Each look at an empty channel gives a new position. The feed's is as good, and is shared.
            if not isinstance(asked, Position):
                return Page(feed.head)
            told = [event for event in page.events if event.json]
            at = told[-1].id if told else asked
            return Page(asked, [*told, Event(at, feed.head)] if at < feed.head else told)
        if page.events and (feed.tail is None or feed.tail.size < TAIL_BYTES) and head == feed.head:
            feed.tail = feed.tail or Tail()
            feed.tail.prepend(page.events, feed.head)
            if not feed.passing:
                feed.trim()
            self._account(feed)
        return page

    def _release(self, feed: Feed, asked: Start, page: Page, newest: Position) -> None:
        passed = {event.prev: index for index, event in enumerate(page.events) if event.type != b"gap"}
        for start in list(feed.wanted):
            found: Page | None
            if start == asked:
                found = page
            elif start == NOW:
                found = Page(newest)
            elif not isinstance(start, Position):
                continue
            elif start in passed:
                found = Page(start, page.events[passed[start] :])
            elif start == feed.head or (feed.tail is not None and start in feed.tail):
                found = None
            else:
                continue
            self._queue(_Round(feed, list(feed.wanted.pop(start)), start, found))
        if not feed.wanted:
            feed.wanted.clear()  # an emptied dict keeps its table

    # Deliveries.

    def step(self, budget: int) -> bool:
        """Serve about `budget` subscribers, new messages before replays. Returns whether more are due."""
        left = self._step(self._rounds, budget) if self._rounds else budget
        if self._replays:
            self._step(self._replays, max(left, budget // 4, 1))
        return bool(self._rounds or self._replays)

    def _step(self, rounds: deque[_Round], budget: int) -> int:
        """Take `rounds` in turn. Returns what is left of the budget."""
        while rounds and budget > 0:
            current = rounds[0]
            count = budget // current.weight or 1
            feed, some = current.feed, current.audience[current.served : current.served + count]
            current.served += count
            # A long replay costs far more than a live message.
            budget -= len(some) * current.weight + (len(current.page.events) // 8 if current.page else 0) or 1
            self._encoded = 0
            if current.asked is None and len(some) < GATHERED_AT_LEAST:
                self._fan_out(feed, some)
            elif current.asked is None:
                self._fan_out_to_many(feed, some)
            else:
                for subscriber in some:
                    self._serve(subscriber, current.page if subscriber.position == current.asked else None)
            if len(current.audience) < GATHERED_AT_LEAST:  # so its page is hardly shared, and has no weight
                budget -= self._encoded // WEIGHT_BYTES
            if current.served < len(current.audience):
                rounds.rotate(-1)
                continue
            rounds.popleft()
            self._pages_waiting -= current.page is not None
            if current.news:
                self._end_pass(current)
        return budget

    def _fan_out_to_many(self, feed: Feed, subscribers: list[Subscriber]) -> None:
        # As a rule nearly everyone is where the first is who keeps up.
        position = next((each.position for each in subscribers if each.live and not each.client.full), None)
        if self._broadcast is not None and isinstance(position, Position):
            page = feed.following(position, self._now())
            if page is not None and page.events and page.end == feed.head:
                others = self._broadcast(subscribers, position, page)
                reporting.delivered(page, len(subscribers) - len(others))
                subscribers = others
        with self._gathering:
            self._fan_out(feed, subscribers)

    def _fan_out(self, feed: Feed, subscribers: list[Subscriber]) -> None:
        """`_serve` each, looking a page up only when the position differs from the one before."""
        head, now = feed.head, self._now()
        position: Start | None = None
        page, served = None, 0
        for subscriber in subscribers:
            client = subscriber.client
            if not subscriber.live or client.full:
                continue
            if subscriber.position is not position:
                if page is not None:
                    reporting.delivered(page, served)
                position, served = subscriber.position, 0
                page = feed.following(position, now) if isinstance(position, Position) else None
                if page is not None and page.end != head:
                    page = None
            if page is None:
                self._serve(subscriber)
            elif page.events:
                client.deliver(subscriber, page)
                served += 1
        if page is not None:
            self._encoded += reporting.delivered(page, served)

    def _serve(self, subscriber: Subscriber, read: Page | None = None) -> None:
        """Give a subscriber what follows its position: from `read`, or from the tail, or else ask the log."""
        feed, position = subscriber.feed, subscriber.position
        if subscriber.live:
            if subscriber.client.full:
                return
        elif subscriber not in self._openings:
            return
        page = read or self._at_hand(subscriber)
        if page is None:
            feed.wanted.setdefault(position, {})[subscriber] = None
            if feed.reading is None:
                self._need_read(feed)
        elif not subscriber.live:
            self._found(subscriber, page)
        else:
            if page.events:
                subscriber.client.deliver(subscriber, page)
                self._encoded += reporting.delivered(page, 1)
            if feed.head is None or page.end == feed.head:
                return
            if page.end < feed.head or not (feed.stale or feed.reading):
                self.resume(subscriber)
            else:  # it is served again when the feed has moved, or has found that it need not
                feed.ahead = feed.ahead or []
                feed.ahead.append(subscriber)

    def _at_hand(self, subscriber: Subscriber) -> Page | None:
        """What follows the subscriber's position, if the feed can say without the log."""
        feed, position = subscriber.feed, subscriber.position
        if isinstance(position, Position):
            return feed.following(position, self._now())
        if position.count or feed.head is None or feed.stale or (feed.was_live and feed.reading is not None):
            return None
        return Page(feed.head)

    def _found(self, subscriber: Subscriber, page: Page) -> None:
        opening = self._openings.pop(subscriber)
        subscriber.position = page.start
        if page.events:
            # A lone gap is small, and the greeting must name where it leads.
            if opening.room <= 0 and (len(page.events) > 1 or page.events[0].type != b"gap"):
                page = Page(page.start)  # it is read again when the client can take it
            opening.room -= sum(event.size for event in page.events)
        opening.pages[subscriber] = page
        if len(opening.pages) == len(opening.subscribers):
            opening.done({each: opening.pages[each] for each in opening.subscribers})
        elif page.events and page.events[-1].json and opening.holding is not None:
            opening.holding(page)

    def _begin_pass(self, feed: Feed) -> None:
        everyone = _Round(feed, list(feed.subscribers), None, None, feed.news, self.clock())
        feed.news, feed.passing, feed.ahead = [], True, None
        self._queue(everyone)

    def _end_pass(self, everyone: _Round) -> None:
        feed = everyone.feed
        if everyone.audience:
            seconds = self.clock() - everyone.began
            reporting.fanned_out(feed, everyone.news, len(everyone.audience), self._now(), seconds)
        if feed.news:
            self._begin_pass(feed)
        else:
            feed.passing = False
            if feed.trim():
                self._account(feed)

    def _queue(self, work: _Round) -> None:
        if len(work.audience) >= GATHERED_AT_LEAST:
            size = sum(len(event.json) for event in (work.page.events if work.page else work.news))
            work.weight = min(1 + size // WEIGHT_BYTES, MOST_WEIGHT)
        self._pages_waiting += work.page is not None
        (self._rounds if work.news else self._replays).append(work)
        if len(self._rounds) + len(self._replays) == 1:
            self._need_step()

    # Time and memory.

    def tick(self) -> None:
        """Give up on openings, feeds and tails that have waited long enough."""
        now = self.clock()
        while self._openings and (opening := next(iter(self._openings.values()))).deadline <= now:
            waiting = [each for each in opening.subscribers if each in self._openings]
            if all(each.feed.answered_at > now - OPENING_SECONDS for each in waiting):
                opening.deadline = now + OPENING_SECONDS  # the log is answering, and its turn will come
                for subscriber in waiting:
                    self._openings.move_to_end(subscriber)
                continue
            for subscriber in opening.subscribers:
                self.leave(subscriber)
            opening.done(None)
        for feed in list(takewhile(lambda feed: self._unused[feed] + LINGER_SECONDS <= now, self._unused)):
            del self._unused[feed], self.feeds[feed.key]
            self._drop_tail(feed)
        while self._tails and self._tails[feed := next(iter(self._tails))][0] + TAIL_SECONDS <= now:
            self._drop_tail(feed)

    def _now(self) -> float:
        return self.clock() * 1000 + self._skew

    def _account(self, feed: Feed) -> None:
        self._tail_bytes -= self._tails.pop(feed, (0, 0))[1]
        if feed.tail is not None:
            while self._tails and self._tail_bytes + feed.tail.size > self._most_tail_bytes:
                self._drop_tail(next(iter(self._tails)))
            self._tails[feed] = self.clock(), feed.tail.size
            self._tail_bytes += feed.tail.size

    def _drop_tail(self, feed: Feed) -> None:
        feed.tail = None
        self._account(feed)
