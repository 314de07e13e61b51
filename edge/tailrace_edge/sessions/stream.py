"""A session that writes to a sink for as long as the connection lasts."""

import random
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Deliver, Subscriber
from tailrace_shared.http.broadcast import write_all
from tailrace_shared.http.serving.unsent import UNSENT_BYTES, hold_if_behind
from tailrace_shared.http.stream import Sink, chunk
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model.events import Event, Page

from .registry import Registry
from .session import CLOSE_REASONS, Session, Want, greeting

Format = Callable[[Event], bytes]  # a wire format: one event in, the bytes that carry it out


class StreamSession(Session):
    __slots__ = ("chunked", "format", "sink", "wants")
    headers: bytes = b""  # a subclass whose sessions differ gives it a slot
    PING: ClassVar[bytes]

    def __init__(
        self, registry: Registry, wants: Sequence[Want], credential: Credential, format: Format
    ) -> None:
        Session.__init__(self, registry, credential)  # super() is slower
        self.wants = wants
        self.format = format

    @abstractmethod
    def farewell(self, code: Closing, reason: str) -> bytes: ...

    def preamble(self) -> bytes:
        """What goes before the `subscribed` events."""
        return b""

    def render(self, subscriber: Subscriber, event: Event) -> bytes:
        return self.format(event)

    def attach(self, sink: Sink, chunked: bool) -> None:
        self.sink, self.chunked = sink, chunked
        self.deliver = _delivery(self.write_page, self.format, chunked)
        wants, self.wants = self.wants, ()
        self.begin(wants)

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        self.greet(pages, self.preamble())

    def greet(self, pages: Mapping[Subscriber, Page], data: bytes) -> None:
        """Write `data` and the `subscribed` events, and start the subscribers."""
        for subscriber, page in pages.items():
            data += self.render(subscriber, greeting(subscriber, page))
        self.write(data)
        if self.credential is not None:
            self.watch_token()
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, page)
            if subscriber.feed.rule.presence != "none" and self.takes_asides:
                self.registry.seating.seat(subscriber, self.credential)

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        """The same bytes to one subscriber or to hundreds, with no Python call for each."""
        if pieces := page.encoded(format):
            write_pieces(subscribers, pieces)
            if page.perishable:
                find_behind(subscribers, pieces)

    def write(self, data: bytes) -> None:
        """For bytes that are this client's alone."""
        self.spoke_at = self.registry.now
        self.full = not self.sink.write(chunk(data) if self.chunked else data)

    def writable(self) -> None:
        self.full = False
        # Another channel goes first each time, so that one long replay does not starve the rest.
        hub, subscribers = self.registry.hub, self.subscribers
        turn = int(hub.clock() * 1e6) % len(subscribers) if len(subscribers) > 1 else 0
        for subscriber in subscribers[turn:] + subscribers[:turn]:
            if subscriber.live:
                hub.fan_out.resume([subscriber])

    def ping(self) -> None:
        # Not before `subscribed`, which comes first.
        if not self.full and (not self.subscribers or any(each.live for each in self.subscribers)):
            self.write(self.PING)

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        self.write(b"".join([self.render(each, event) for each, event in ended.items()]))
        if not self.subscribers:
            self.closed("token")
            self.sink.close()

    def dismiss(self, code: Closing, reason: str) -> None:
        self.end(CLOSE_REASONS[code], self.farewell(code, reason))

    def end(self, reason: str, last_words: bytes) -> None:
        self.closed(reason)
        self.sink.write(chunk(last_words) if self.chunked else last_words)
        self.sink.close()

    def received(self, message: bytes, binary: bool) -> None:
        """Only a WebSocket's client can speak."""

    def pinged(self, pong: bytes) -> None:
        """Only a WebSocket's client can speak."""


def write_pieces(subscribers: list[Subscriber], pieces: Sequence[bytes]) -> None:
    sessions: list[Any] = [each.client for each in subscribers]
    sinks, now = [], sessions[0].registry.now
    for session in sessions:  # before the sends, which empty the processor's caches
        session.spoke_at, session.full = now, False
        sinks.append(session.sink)
    for data in pieces:
        if full := write_all(sinks, data):
            for session in sessions:
                session.full = session.sink in full


def find_behind(subscribers: list[Subscriber], pieces: Sequence[bytes]) -> None:
    """It costs a system call for each client, so it looks about once in every `UNSENT_BYTES` written."""
    if random.random() * UNSENT_BYTES < sum(map(len, pieces)):
        for each in subscribers:
            session: Any = each.client
            session.full = session.full or hold_if_behind(session.sink)


@cache
def _delivery(write_page: Callable[..., None], format: Format, chunked: bool) -> Deliver:
    """One function for all sessions of a kind, so that the hub serves them together."""
    return partial(write_page, as_chunks(format) if chunked else format)


@cache
def as_chunks(format: Format) -> Format:
    """Each event is one HTTP chunk. Pages cache their bytes by format, so there is one such function."""
    return lambda event: chunk(format(event))
