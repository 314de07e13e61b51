"""What every transport does: hold a client's subscribers, open them, and let them go."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from tailrace_edge.auth.access import Credential
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.feed import Feed, Subscriber
from tailrace_edge.hub.hub import Want
from tailrace_edge.protocols.v1 import formats
from tailrace_shared.http.budget import BUDGET, REASON
from tailrace_shared.http.stream import Sink, chunk
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import events
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position
from tailrace_shared.telemetry import metrics

from .registry import Sessions

NO_LOG = "Redis is not available"
CLOSE_REASONS = {Closing.DRAINING: "drain", Closing.BUSY: "busy", Closing.MISBEHAVED: "misbehaved"}


class Session:
    __slots__ = ("credential", "full", "sessions", "spoke_at", "subscribers")

    transport: ClassVar[str] = "ws"

    def __init__(self, sessions: Sessions, credential: Credential) -> None:
        self.sessions = sessions
        self.credential = credential
        self.subscribers: tuple[Subscriber, ...] = ()
        self.full = False
        self.spoke_at = sessions.now

    def begin(self, wants: Sequence[Want]) -> None:
        sessions = self.sessions
        if (refusal := sessions.refusal()) is not None:
            self.turn_away(*refusal)
            return
        sessions.add(self)
        if wants:
            subscribers = sessions.hub.join(self, wants)
            self.subscribers = tuple(subscribers)
            if len(subscribers) > 1:
                sessions.breadth.count(self)
            sessions.hub.open(subscribers, self._opened, self._holding)
        else:
            self.opened({})

    def turn_away(self, code: Closing, reason: str) -> None:
        """Refuse for a passing cause."""
        metrics.REFUSALS.add(1, "unavailable" if reason == NO_LOG else "busy")
        self.dismiss(code, reason)

    def evict(self) -> None:
        self.closed("evicted")
        self.dismiss(Closing.BUSY, REASON)

    def _holding(self, page: Page) -> None:
        """A first page waits for the other channels'. Pages from one read end with the same event."""
        BUDGET.share(self, page.events[-1], sum(event.size for event in page.events), excused=True)

    def _opened(self, pages: dict[Subscriber, Page] | None) -> None:
        if len(self.subscribers) > 1:
            BUDGET.release(self)
        if pages is None:
            self.turn_away(Closing.BUSY, NO_LOG)
        else:
            self.opened(pages)

    def opened(self, pages: dict[Subscriber, Page]) -> None:
        """Every subscriber's position is known: tell the client, and start them."""
        raise NotImplementedError

    def deliver(self, subscriber: Subscriber, page: Page) -> None:
        raise NotImplementedError

    def ping(self) -> None:
        raise NotImplementedError

    def dismiss(self, code: Closing, reason: str) -> None:
        """End, in the way that tells this transport's standard client whether to come back."""
        raise NotImplementedError

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """Tell the client of subscriptions that its token no longer allows."""
        raise NotImplementedError

    def watch_expiry(self) -> None:
        if isinstance(self.credential, Grant):
            self.sessions.expiries.add(self, self.credential.expires)

    def renew(self, grant: Grant) -> None:
        if isinstance(self.credential, Grant):
            self.sessions.expiries.remove(self, self.credential.expires)
        self.credential = grant
        self.watch_expiry()

    def review(self, expired: bool = False) -> None:
        """End the subscriptions that needed the token, if it has expired or does not cover them."""
        grant, ended = self.credential, {}
        code = b"token_expired" if expired else b"forbidden"
        for subscriber in self.subscribers:
            feed = subscriber.feed
            covered = not expired and isinstance(grant, Grant) and grant.may_subscribe(feed.channel)
            if subscriber.live and feed.rule.subscribe != "anyone" and not covered:
                ended[subscriber] = events.unsubscribed(feed.name, position_of(subscriber), code)
                self.drop(subscriber)
        if ended:
            self.revoked(ended)

    def drop(self, subscriber: Subscriber) -> None:
        self.subscribers = tuple(each for each in self.subscribers if each is not subscriber)
        self.sessions.hub.leave(subscriber)
        self.sessions.breadth.count(self)

    def closed(self, reason: str = "client") -> None:
        """Let go of everything. It is harmless to call this again."""
        subscribers, self.subscribers, self.full = self.subscribers, (), True
        for subscriber in subscribers:
            self.sessions.hub.leave(subscriber)
        self.sessions.remove(self, reason)
        if len(subscribers) > 1:
            self.sessions.breadth.count(self)
            BUDGET.release(self)
        if isinstance(self.credential, Grant):
            self.sessions.expiries.remove(self, self.credential.expires)


def greeting(subscriber: Subscriber, page: Page) -> Event:
    feed = subscriber.feed
    # After a reset the client reaches the head under a later name, which is where its page ends.
    start, head = page.start, max(feed.newest or page.end, page.end)
    if start.n == head.n == 0:
        head = start
    if start != head:
        return events.subscribed(feed.name, start, head)
    return _caught_up(feed, head)


def _caught_up(feed: Feed, head: Position) -> Event:
    if len(feed.subscribers) < 2:  # keeping it would add a fifth to the feed's size, for nobody
        return events.subscribed(feed.name, head, head)
    if feed.greeting is None or feed.greeting.id != head:
        feed.greeting = events.subscribed(feed.name, head, head)
    return feed.greeting


def position_of(subscriber: Subscriber) -> Position:
    assert isinstance(subscriber.position, Position), "its opening is not over"
    return subscriber.position


class StreamSession(Session):
    """A session that writes to a sink for as long as the connection lasts."""

    __slots__ = ("chunked", "page_wire", "sink", "wants", "wire")

    headers: ClassVar[bytes] = b""
    PING: ClassVar[bytes]

    def __init__(
        self,
        sessions: Sessions,
        wants: Sequence[Want],
        credential: Credential,
        wire: Callable[[Event], bytes],
    ) -> None:
        Session.__init__(self, sessions, credential)  # super() is slower
        self.wants = wants
        self.wire = wire

    def attach(self, sink: Sink, chunked: bool = False) -> None:
        self.sink = sink
        self.chunked = chunked
        self.page_wire = formats.chunked(self.wire) if chunked else self.wire  # for bytes that are shared
        sessions, wants, self.wants = self.sessions, self.wants, ()
        only = (
            sessions.hub.join_at_head(self, wants[0]) if len(wants) == 1 and not sessions.refusal() else None
        )
        if only is None:
            self.begin(wants)
            return
        sessions.add(self)
        self.subscribers = (only,)
        self.write(self.preamble() + self.render(only, _caught_up(only.feed, position_of(only))))
        if self.credential is not None:
            self.watch_expiry()

    def opened(self, pages: dict[Subscriber, Page]) -> None:
        self.greet(pages, self.preamble())

    def greet(self, pages: dict[Subscriber, Page], first: bytes) -> None:
        self.write(
            first + b"".join([self.render(each, greeting(each, page)) for each, page in pages.items()])
        )
        if self.credential is not None:
            self.watch_expiry()
        # The first page goes out even to a full sink: where it starts was promised just now.
        full = self.full
        for subscriber, page in pages.items():
            if self.subscribers:
                self.full = False
                self.sessions.hub.start(subscriber, page)
                full = full or self.full
        self.full = self.full or full

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        self.write(b"".join([self.render(each, event) for each, event in ended.items()]))
        if not self.subscribers:
            self.closed("token")
            self.sink.close()

    def preamble(self) -> bytes:
        return b""

    def farewell(self, code: Closing, reason: str) -> bytes:
        raise NotImplementedError

    def render(self, subscriber: Subscriber, event: Event) -> bytes:
        return self.wire(event)

    def deliver(self, subscriber: Subscriber, page: Page) -> None:
        """`broadcast` does the same for many at once."""
        subscriber.position = page.end
        for data in page.encoded(self.page_wire):
            self.spoke_at = self.sessions.now
            self.full = not self.sink.write(data)

    def write(self, data: bytes) -> None:
        """For bytes that are this client's alone."""
        self.spoke_at = self.sessions.now
        self.full = not self.sink.write(chunk(data) if self.chunked else data)

    def end(self, reason: str, last_words: bytes) -> None:
        self.closed(reason)
        self.sink.write(chunk(last_words) if self.chunked else last_words)
        self.sink.close()

    def writable(self) -> None:
        self.full = False
        # Another channel goes first each time, so that one long replay does not starve the rest.
        subscribers = self.subscribers
        turn = int(self.sessions.hub.clock() * 1e6) % len(subscribers) if len(subscribers) > 1 else 0
        for subscriber in subscribers[turn:] + subscribers[:turn]:
            self.sessions.hub.resume(subscriber)

    def ping(self) -> None:
        # Not before `subscribed`, which comes first.
        if not self.full and (not self.subscribers or any(each.live for each in self.subscribers)):
            self.write(self.PING)

    def dismiss(self, code: Closing, reason: str) -> None:
        self.end(CLOSE_REASONS[code], self.farewell(code, reason))

    def received(self, message: bytes | None) -> None:
        """Only a WebSocket's client can speak."""

    def pinged(self, pong: bytes) -> None:
        """Only a WebSocket's client can speak."""
