"""What we change inside Hypercorn and h11. None of it is documented, so their minor versions are pinned."""

from typing import Any

from h11 import IDLE, MUST_CLOSE, NEED_DATA, SERVER, Connection, RemoteProtocolError, Request
from hypercorn.protocol import h11, ws_stream
from hypercorn.protocol.events import Body, Data, Event, StreamClosed

_LARGE_BYTES = 4096


class InvalidHttpError(Exception):
    """Its argument is the status that h11 suggests."""


class _UnframedWebSocket(ws_stream.WSStream):
    """Passes a WebSocket's bytes through once Hypercorn has shaken hands, so both lanes frame them alike.

    Hypercorn's own framing sends no close code for a broken frame, counts sizes in characters, answers any
    flood of pings, and always compresses, which costs each client its own encoding of every message.
    """

    async def handle(self, event: Event) -> None:
        if not isinstance(event, Body | Data) or self.closed or not self.handshake.accepted:
            await super().handle(event)
        elif self.app_put is not None and event.data:
            await self.app_put({"type": "websocket.receive", "bytes": bytes(event.data)})
            if len(event.data) > _LARGE_BYTES:  # Quart holds each message until the next one comes
                await self.app_put({"type": "websocket.receive", "text": "ignored"})

    async def app_send(self, message: Any) -> None:
        if self.closed or not self.handshake.accepted:
            self.handshake.extensions = None
            await super().app_send(message)
        elif message is None:
            await self.send(StreamClosed(stream_id=self.stream_id))
        elif message["type"] == "websocket.send":
            await self.send(Data(stream_id=self.stream_id, data=message["bytes"]))


h11.WSStream = _UnframedWebSocket  # type: ignore[attr-defined]
# The app judges a handshake, since Hypercorn's refusal does not say what is wrong.
ws_stream.Handshake.is_valid = lambda _: True  # type: ignore[method-assign, assignment]


class _Parser(Connection):
    """Ignores what h11 would refuse: blank lines ahead of a request, and all that follows the last one."""

    def receive_data(self, data: bytes) -> None:
        if self.their_state is not MUST_CLOSE:
            super().receive_data(data)

    def next_event(self) -> Any:
        if self.their_state is IDLE:
            unread = self.trailing_data[0]
            self._receive_buffer.maybe_extract_at_most(len(unread) - len(unread.lstrip(b"\r\n")))
        event = NEED_DATA if self.their_state is MUST_CLOSE else super().next_event()
        if isinstance(event, Request) and not event.http_version.startswith(b"1."):
            raise RemoteProtocolError("not HTTP/1", 505)
        return event


class Http1(h11.H11Protocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.connection = _Parser(SERVER, max_incomplete_event_size=self.config.h11_max_incomplete_size)

    def unparsed_bytes(self) -> int:
        return len(self.connection._receive_buffer) if isinstance(self.connection, _Parser) else 0

    async def _check_protocol(self, event: Request) -> None:
        """Never switch to HTTP/2: Hypercorn buffers its streams without bound, outside the budget."""

    async def _create_stream(self, request: Request) -> None:
        await super()._create_stream(request)
        if isinstance(self.connection, _Parser):  # not a WebSocket
            # h11 reads nothing while an offer to upgrade is open, so a client could leave unnoticed.
            self.connection._cstate.pending_switch_proposals.clear()

    async def _send_error_response(self, status_code: int) -> None:
        raise InvalidHttpError(status_code)  # Hypercorn's own refusal has no problem document
