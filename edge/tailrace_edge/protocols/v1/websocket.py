"""The WebSocket: events out, one to a text frame, and commands in."""

from collections.abc import Mapping, Sequence
from typing import cast

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.deflater import form_of
from tailrace_edge.sessions.frame_rate import count_frame
from tailrace_edge.sessions.session import Want
from tailrace_edge.sessions.stream import Format, StreamSession
from tailrace_shared.http.request import Request
from tailrace_shared.http.websocket import deflate
from tailrace_shared.http.websocket.frames import Closing, close_frame, frame
from tailrace_shared.model.events import PING, Event, Page

from . import formats
from .conversation import Conversation


class WebSocket(StreamSession):
    __slots__ = ("address", "conversation", "rate_met_at", "services", "signalled")
    signalled: dict[str, float]  # for `signal_rate`, by the rule's match; unset until the first signal
    takes_asides = True
    PING = frame(PING)

    def __init__(
        self, services: Services, wants: Sequence[Want], credential: Credential, address: str, raw: bool
    ) -> None:
        format = formats.raw_websocket if raw else formats.websocket
        StreamSession.__init__(self, services.registry, wants, credential, format)  # super() is slower
        self.services = services
        self.address = address
        self.conversation: Conversation | None = None  # only while a command waits or is unanswered
        self.rate_met_at = 0.0

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if (conversation := self.conversation) is None:
            self.greet(pages, b"")
        else:
            self.greet(pages, conversation.subscribed())
            conversation.opened()

    def not_opened(self, subscribers: list[Subscriber]) -> None:
        if self.conversation is None or not self.conversation.not_subscribed(subscribers[0]):
            super().not_opened(subscribers)

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """The connection stays, for a new token."""
        self.write(b"".join(map(self.format, ended.values())))

    def tell(self, subscribers: list[Subscriber], page: Page) -> None:
        """Never compressed, since the deflater's time and cache are for messages."""
        StreamSession.write_page(self.format, subscribers, page)

    def farewell(self, code: Closing, reason: str) -> bytes:
        return close_frame(code, reason)

    def received(self, message: bytes, binary: bool) -> None:
        allowed = self._count_frame()
        self._converse().received(None if binary else message, allowed)

    def pinged(self, pong: bytes) -> None:
        if self._count_frame() and pong:
            self._converse().send(pong)

    def writable(self) -> None:
        super().writable()
        if self.conversation is not None:
            self.conversation.unread = 0
            self.conversation.proceed()

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        if self.conversation is not None:
            self.conversation.end()

    def _converse(self) -> Conversation:
        self.conversation = self.conversation or Conversation(self)
        return self.conversation

    def _count_frame(self) -> bool:
        return count_frame(self, self.services.in_force.settings.limits.commands_per_second)


class _Deflating(WebSocket):
    __slots__ = ()
    WINDOW = deflate.WIDE

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        session = cast(_Deflating, subscribers[0].client)
        session.services.deflater.write_page(form_of(format, session.WINDOW), subscribers, page)


class _NarrowDeflating(_Deflating):
    __slots__ = ()
    WINDOW = deflate.NARROW

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        """A function of its own, so that the hub does not serve the two windows together."""
        _Deflating.write_page(format, subscribers, page)


def accept_offer(services: Services, request: Request) -> type[WebSocket]:
    """For a handshake that offers extensions. Notes the answer in `request`."""
    terms = deflate.negotiate(request.headers[deflate.HEADER], request.headers.get(b"user-agent", b""))
    if terms is None or services.in_force.settings.limits.deflate_bytes_per_second is None:
        return WebSocket
    request.extension = terms.line
    return _Deflating if terms.window == deflate.WIDE else _NarrowDeflating
