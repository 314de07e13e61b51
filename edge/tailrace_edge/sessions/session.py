"""What every transport does: hold a client's subscribers, open them, and let them go."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tailrace_edge.auth.access import Credential
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.feed import Deliver, Subscriber
from tailrace_shared.config.locations.location import Addresses, Location
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.budget import REASON
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import events
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position, Start
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .registry import Registry

NO_LOG = "Redis or the blob store is not available"
NEW_CONFIG = "the config has changed"
CLOSE_REASONS = {Closing.DRAINING: "drain", Closing.BUSY: "busy", Closing.MISBEHAVED: "misbehaved"}

Want = tuple[str, Rule, Start]  # a channel to subscribe to


class Session:
    __slots__ = ("credential", "deliver", "full", "registry", "spoke_at", "subscribers")
    transport: ClassVar[str] = "ws"
    takes_asides: ClassVar[bool] = False  # its protocol has events without a position
    deliver: Deliver
    addresses: Addresses = ()  # for a location's `allow`; a subclass that keeps them gives it a slot

    def __init__(self, registry: Registry, credential: Credential) -> None:
        self.registry = registry
        self.credential = credential
        self.subscribers: tuple[Subscriber, ...] = ()
        self.full = False
        self.spoke_at = registry.now

    @abstractmethod
    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        """The positions of the subscribers of one `subscribe` are known: tell the client, and start them."""

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def dismiss(self, code: Closing, reason: str) -> None:
        """End, in the way that tells this transport's standard client whether to come back."""

    @abstractmethod
    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """Tell the client of subscriptions that its token no longer allows."""

    def tell(self, subscribers: list[Subscriber], page: Page) -> None:
        """Write an aside to subscribers whose sessions all have this one's `deliver`."""
        self.deliver(subscribers, page)

    def admitted_by(self) -> Location | None:
        """None under /v1, where the rules say who may subscribe."""
        return None

    def begin(self, wants: Sequence[Want]) -> None:
        if self.registry.screen is not None:
            if (allowed := self.registry.screen(self, wants)) is None:
                self.turn_away(Closing.BUSY, NEW_CONFIG)
                return
            wants = allowed
        if (refusal := self.registry.admit(self)) is None:
            self.subscribe(wants)
        else:
            self.turn_away(*refusal)

    def subscribe(self, wants: Sequence[Want]) -> None:
        """The one way to subscribe. `opened` or `not_opened` follows, perhaps at once, before the next."""
        registry, hub = self.registry, self.registry.hub
        pages: dict[Subscriber, Any] = {}
        for channel, rule, start in wants:
            subscriber = hub.join(self, channel, rule, start)
            pages[subscriber] = hub.fan_out.locate(subscriber)
        self.subscribers += tuple(pages)
        if len(self.subscribers) > 1:
            registry.memory.count(self)
        if len(pages) > 1 or None in pages.values():
            registry.openings.add(self, pages)
        else:
            self.opened(pages)

    def located(self, subscriber: Subscriber, page: Page) -> None:
        self.registry.openings.located(self, subscriber, page)

    def not_opened(self, subscribers: list[Subscriber]) -> None:
        self.turn_away(Closing.BUSY, NO_LOG)

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self.subscribers = tuple(each for each in self.subscribers if each is not subscriber)
        self.registry.hub.leave(subscriber)
        if self.registry.seating.rooms:
            self.registry.seating.release([subscriber])
        self.registry.memory.count(self)

    def turn_away(self, code: Closing, reason: str) -> None:
        """Refuse for a cause that will pass."""
        metrics.REFUSALS.add(1, "unavailable" if reason == NO_LOG else "busy")
        self.dismiss(code, reason)

    def evict(self) -> None:
        self.closed("evicted")
        self.dismiss(Closing.BUSY, REASON)

    def watch_token(self) -> None:
        if isinstance(grant := self.credential, Grant):
            self.registry.expiries.add(self, grant.expires)
            self.registry.holders.add(self, grant)

    def _unwatch(self, grant: Grant) -> None:
        self.registry.expiries.remove(self, grant.expires)
        self.registry.holders.remove(self, grant)

    def renew(self, grant: Grant) -> None:
        if isinstance(self.credential, Grant):
            self._unwatch(self.credential)
        self.credential = grant
        self.watch_token()

    def distrust(self, why: Problem) -> None:
        if isinstance(self.credential, Grant):
            self._unwatch(self.credential)
        self.credential = why

    def review(self, lapsed: bytes = b"") -> None:
        """End the subscriptions that the token does not cover, or with the code `lapsed` all that need it."""
        grant, ended, code = self.credential, {}, lapsed or b"forbidden"
        for subscriber in self.subscribers:
            feed = subscriber.feed
            covered = not lapsed and isinstance(grant, Grant) and grant.may_subscribe(feed.channel)
            if subscriber.live and feed.rule.subscribe != "anyone" and not covered:
                ended[subscriber] = events.unsubscribed(feed.name, position_of(subscriber), code)
                self.unsubscribe(subscriber)
        if self.registry.seating.rooms:
            self.registry.seating.review(self.subscribers, grant)
        if ended:
            self.revoked(ended)

    def closed(self, reason: str = "client") -> None:
        """Let go of everything. It is harmless to call this again."""
        registry = self.registry
        subscribers, self.subscribers, self.full = self.subscribers, (), True
        for subscriber in subscribers:
            registry.hub.leave(subscriber)
        if registry.seating.rooms:
            registry.seating.release(subscribers)
        registry.remove(self, reason)
        if len(subscribers) > 1:
            registry.memory.count(self)
        if isinstance(self.credential, Grant):
            self._unwatch(self.credential)


def greeting(subscriber: Subscriber, page: Page) -> Event:
    """The `subscribed` event that goes before a subscriber's first page."""
    feed, start = subscriber.feed, page.start
    if (shared := feed.greeting) is not None and shared.id == feed.head == start == page.end:
        return shared
    # After a reset the client reaches the head under a later name, which is where its page ends.
    head = max(feed.head or page.end, page.end)
    event = events.subscribed(feed.name, start, start if start.n == head.n == 0 else head)
    if start == head and len(feed.subscribers) > 1:  # keeping it adds a fifth to a feed's size
        feed.greeting = event
    return event


def position_of(subscriber: Subscriber) -> Position:
    assert isinstance(subscriber.position, Position), "it has not been located"
    return subscriber.position
