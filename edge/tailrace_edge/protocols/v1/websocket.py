"""The WebSocket: events out, one to a text frame, and commands in."""

import time
from collections.abc import Mapping, Sequence

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.session import Want
from tailrace_edge.sessions.stream import StreamSession
from tailrace_shared.http.websocket.frames import Closing, close_frame, frame
from tailrace_shared.model.events import PING, Event, Page

from . import formats
from .conversation import Conversation

# In seconds' worth of `commands_per_second`: how much may come at once, and how much ends the connection.
_BURST, _FLOOD = 2, 6


class WebSocket(StreamSession):
    __slots__ = ("_rate_met_at", "address", "conversation", "services")
    PING = frame(PING)

    def __init__(
        self, services: Services, wants: Sequence[Want], credential: Credential, address: str, raw: bool
    ) -> None:
        format = formats.raw_websocket if raw else formats.websocket
        StreamSession.__init__(self, services.registry, wants, credential, format)  # super() is slower
        self.services = services
        self.address = address
        self.conversation: Conversation | None = None  # only while a command waits or is unanswered
        self._rate_met_at = 0.0  # when the frames so far will have averaged out at the allowed rate

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if (conversation := self.conversation) is None:
            self.greet(pages, b"")
        else:
            self.greet(pages, conversation.subscribed())
            conversation.proceed()

    def not_opened(self, subscribers: list[Subscriber]) -> None:
        if self.conversation is None or not self.conversation.not_subscribed(subscribers[0]):
            super().not_opened(subscribers)

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """The connection stays, for a new token."""
        self.write(b"".join(map(self.format, ended.values())))

    def farewell(self, code: Closing, reason: str) -> bytes:
        return close_frame(code, reason)

    def received(self, message: bytes | None) -> None:
        allowed = self._count_frame()
        self._converse().received(message, allowed)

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
        """Whether the frame is within the rate. A client that goes on long after being told is closed."""
        rate, now = self.services.in_force.settings.limits.commands_per_second, time.monotonic()
        self._rate_met_at = max(self._rate_met_at, now) + 1 / rate
        if self._rate_met_at > now + _FLOOD:
            self.dismiss(Closing.MISBEHAVED, f"far more than {rate} commands a second")
        return self._rate_met_at <= now + _BURST
