"""Giving subscribers what follows their positions, a slice at a time so that no channel holds up others."""

from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Start
from tailrace_shared.telemetry import deliveries

from .feed import Deliver, Feed, Subscriber
from .tails import Tails

CROWD = 64  # subscribers, from which a page's size decides how many of them make a slice
WEIGHT_BYTES = 8192  # of a page, which cost about as much to send as the system call itself
MOST_WEIGHT = 32  # a socket takes little more at once


class Round(Struct):
    """Subscribers of one feed that are due to be served."""

    feed: Feed
    audience: list[Subscriber]
    asked: Start | None = None  # if they waited for a read: from where
    page: Page | None = None  # and what that read found for them
    news: Sequence[Event] = ()  # if they are all of the feed's subscribers: the events that are new
    began: float = 0.0
    served: int = 0
    weight: int = 1  # of each subscriber, in a step's budget


class FanOut(Struct):
    _clock: Callable[[], float]
    _need_read: Callable[[Feed], None]
    _need_step: Callable[[], None]
    _tails: Tails
    _heard: Callable[[], int]  # gives `Hub.heard`
    skew: float = 0.0  # Redis's clock less ours, in ms
    pages_waiting: int = 0
    _live: deque[Round] = field(default_factory=deque)  # those with news
    _replays: deque[Round] = field(default_factory=deque)

    def locate(self, subscriber: Subscriber, page: Page | None = None) -> Page | None:
        """A new subscriber's first page, or None if `Client.located` will get it after a read."""
        if page := page or subscriber.feed.following(subscriber.position, self._now, self._heard()):
            subscriber.position, subscriber.locating = page.start, False
            subscriber.replay_end = subscriber.feed.head
        else:
            self._wait_for_read(subscriber.feed, [subscriber])
        return page

    def start(self, subscriber: Subscriber, page: Page) -> None:
        """The first page goes even to a full client, which has just been told where that page starts."""
        subscriber.live = subscriber in subscriber.feed.subscribers
        if subscriber.live and (page.events or page.end != subscriber.feed.position):
            self._serve([subscriber], page)

    def resume(self, subscribers: list[Subscriber]) -> None:
        """Subscribers of one feed, at one position, can take more."""
        if not (feed := subscribers[0].feed).is_level(subscribers[0].position):
            self.queue(Round(feed, subscribers))

    def begin(self, feed: Feed) -> None:
        self.queue(Round(feed, list(feed.subscribers), None, None, feed.news, self._clock()))
        feed.news, feed.fanning_out, feed.ahead = [], True, None

    def queue(self, work: Round) -> None:
        if len(work.audience) >= CROWD:
            events = work.page.events if work.page else work.news
            weight = 1 + sum(len(event.json) for event in events) // WEIGHT_BYTES
            work.weight = min(weight, MOST_WEIGHT) if work.page or work.news else MOST_WEIGHT
        self.pages_waiting += work.page is not None
        (self._live if work.news else self._replays).append(work)
        if len(self._live) + len(self._replays) == 1:
            self._need_step()

    def step(self, budget: int) -> bool:
        """Serve about `budget` subscribers, new messages before replays. Returns whether more are due."""
        left = self._step(self._live, budget)
        if self._replays:
            self._step(self._replays, max(left, budget // 4, 1))
        return bool(self._live or self._replays)

    def _step(self, rounds: deque[Round], budget: int) -> int:
        while rounds and budget > 0:
            work = rounds[0]
            some = work.audience[work.served : work.served + (budget // work.weight or 1)]
            work.served += len(some)
            budget -= max(len(some) * work.weight, self._serve_slice(work, some) // WEIGHT_BYTES, 1)
            if work.page is not None:
                budget -= len(work.page.events) // 8  # a long replay costs far more than a live message
            if work.served < len(work.audience):
                rounds.rotate(-1)
            else:
                self._finish(rounds.popleft())
        return budget

    def _serve_slice(self, work: Round, some: list[Subscriber]) -> int:
        """Returns the bytes of JSON sent. As a rule the whole slice is one group."""
        groups: dict[tuple[Start, Deliver], list[Subscriber]] = {}
        at = deliver = None
        for each in some:
            if each.live and not (client := each.client).full:
                if each.position is not at or client.deliver is not deliver:
                    at, deliver = each.position, client.deliver
                    group = groups.setdefault((at, deliver), [])
                group.append(each)
            elif each.locating and each.position == work.asked and (page := self.locate(each, work.page)):
                each.client.located(each, page)
        sent = 0
        for (position, _), group in groups.items():
            sent += self._serve(group, work.page if position == work.asked else None)
        return sent

    def _serve(self, group: list[Subscriber], page: Page | None) -> int:
        """Give a group what follows its position: `page`, or a page from the tail, or else ask the log."""
        feed, sent = group[0].feed, 0
        if not (page := page or feed.following(group[0].position, self._now)):
            self._wait_for_read(feed, group)
            return 0
        end = page.end
        if page.events:
            for each in group:
                each.position = end
            group[0].client.deliver(group, page)
            sent = deliveries.count(page, len(group))
        if feed.position is not None and end != feed.position:
            if end < feed.position or not (feed.stale or feed.reading):
                self.resume(group)
            else:  # they are served again when the feed has moved, or has found that it need not
                feed.ahead = feed.ahead or {}
                feed.ahead.update(dict.fromkeys(group))
        return sent

    def _wait_for_read(self, feed: Feed, group: list[Subscriber]) -> None:
        feed.wanted.setdefault(group[0].position, {}).update(dict.fromkeys(group))
        if feed.reading is None:
            self._need_read(feed)

    def _finish(self, work: Round) -> None:
        self.pages_waiting -= work.page is not None
        if work.news:
            feed, seconds = work.feed, self._clock() - work.began
            deliveries.fanned_out(feed.channel, work.news, len(work.audience), self._now(), seconds)
            feed.fanning_out = False
            self.begin(feed) if feed.news else self._tails.trim(feed)

    def _now(self) -> float:
        return self._clock() * 1000 + self.skew
