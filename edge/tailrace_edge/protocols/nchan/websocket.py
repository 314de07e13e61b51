"""The WebSocket: a message to a frame, out and, at a pubsub location, in."""

from collections.abc import Sequence
from typing import cast

from websockets.frames import CloseCode

from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.frame_rate import count_frame
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.nchan.publishing import frames
from tailrace_shared.http.nchan.subprotocol import META_LINE, offers_meta
from tailrace_shared.http.publishers import FrameQueue
from tailrace_shared.http.websocket.frames import PING_FRAME, Closing, close_frame, frame

from . import formats
from .handshakes import Handshake
from .streams import GONE, NchanStream
from .visit import Visit


class WebSocket(NchanStream):
    __slots__ = ("_address", "_awaits_pong", "_publishing", "_services", "rate_met_at")

    transport = "ws"
    headers = b""
    WIRE = formats.WEBSOCKET

    def __init__(
        self,
        services: Services,
        wants: Sequence[Want],
        located: Located[NchanLocation],
        visit: Visit | None,
        handshake: Handshake | None,
    ) -> None:
        """To publish, it needs a `handshake` or a `visit`. With no `wants`, it only publishes."""
        NchanStream.__init__(self, services.registry, wants, located.location, self.WIRE, visit)
        self._services = services
        self._address = located.client if handshake else ""
        self._publishing: Handshake | FrameQueue | None = handshake  # a queue from the first message on
        self._awaits_pong = False
        self.rate_met_at = 0.0

    def preamble(self) -> bytes:
        if self.location.websocket_ping_interval:
            self._ping_later()
        return b""

    def ending(self, status: bytes) -> bytes:
        if status == GONE:
            return close_frame(CloseCode.GOING_AWAY, status.decode())
        return close_frame(CloseCode.NORMAL_CLOSURE, (status[:4] + status).decode())  # as Nchan has it

    def farewell(self, code: Closing, reason: str) -> bytes:
        return close_frame(code, reason)

    def received(self, message: bytes, binary: bool) -> None:
        heartbeat = self.location.websocket_client_heartbeat
        self._awaits_pong = False  # the pong may be behind many messages
        if heartbeat and message == heartbeat[0].encode():
            self._answer(frame(heartbeat[1].encode()))
        elif self.location.publishes_by("websocket"):
            self._frames().put(message, binary)
        else:
            self.dismiss(Closing.MISBEHAVED, "Publishing not allowed.")

    def _frames(self) -> FrameQueue:
        if isinstance(kept := self._publishing, FrameQueue):
            return kept
        located = kept.located(self.location, self._address) if kept else cast(Visit, self.visit).located
        self._publishing = frames(located, self._services.publisher, self.sink, reply=not self.subscribers)
        return self._publishing

    def pinged(self, pong: bytes) -> None:
        self._awaits_pong = False
        self._answer(pong)

    def _answer(self, data: bytes) -> None:
        """A client that does not read gets no answers, which would only pile up."""
        if count_frame(self, self._services.in_force.settings.limits.commands_per_second) and data:
            self.aside(data)

    def _ping_later(self) -> None:
        self.registry.alarms.set(self, self.location.websocket_ping_interval / 1000, WebSocket._ping)

    def _ping(self) -> None:
        # A client that is behind cannot see a ping yet, and the limit on stalls covers it.
        if self._awaits_pong and not self.full:
            self.end("stalled", close_frame(CloseCode.NORMAL_CLOSURE, GONE.decode()))
            return
        self._awaits_pong = not self.full
        self.aside(PING_FRAME)
        self._ping_later()


class MetaWebSocket(WebSocket):
    __slots__ = ()

    headers = META_LINE
    WIRE = formats.META_WEBSOCKET


def kind_for(located: Located[NchanLocation]) -> type[WebSocket]:
    return MetaWebSocket if offers_meta(located.request) else WebSocket
