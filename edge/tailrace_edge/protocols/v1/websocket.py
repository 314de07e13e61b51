"""The WebSocket: events out, one to a text frame, and commands in."""

from collections.abc import Sequence

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.hub.hub import Want
from tailrace_edge.sessions.registry import Sessions
from tailrace_edge.sessions.session import StreamSession
from tailrace_shared.http.websocket.frames import Closing, close_frame, frame
from tailrace_shared.model.events import PING, Event, Page

from . import formats
from .conversation import Conversation, Services


class WebSocket(StreamSession):
    __slots__ = ("_address", "_conversation", "_services")

    PING = frame(PING)

    def __init__(
        self,
        sessions: Sessions,
        wants: Sequence[Want],
        credential: Credential,
        services: Services,
        address: str,
        raw: bool = False,
    ) -> None:
        wire = formats.raw_websocket if raw else formats.websocket
        StreamSession.__init__(self, sessions, wants, credential, wire)  # super() is slower
        self._services = services
        self._address = address
        self._conversation: Conversation | None = None  # most clients never speak

    def opened(self, pages: dict[Subscriber, Page]) -> None:
        self.greet(pages, b"")
        if self._conversation is not None:
            self._conversation.proceed()

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """The connection stays, for a new token."""
        self.write(b"".join(map(self.wire, ended.values())))

    def farewell(self, code: Closing, reason: str) -> bytes:
        return close_frame(code, reason)

    def received(self, message: bytes | None) -> None:
        self._converse().received(message)

    def pinged(self, pong: bytes) -> None:
        conversation = self._converse()
        if conversation.spend() and pong:
            conversation.send(pong)

    def writable(self) -> None:
        super().writable()
        if self._conversation is not None:
            self._conversation.unread = 0
            self._conversation.proceed()

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        if self._conversation is not None:
            self._conversation.end()

    def _converse(self) -> Conversation:
        if self._conversation is None:
            self._conversation = Conversation(self, self._services, self._address)
        return self._conversation
