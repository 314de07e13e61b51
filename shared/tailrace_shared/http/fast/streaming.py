"""The fast lane's connections once their request has become an endless response, or a WebSocket."""

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.websocket.inbox import Inbox

from .sockets import Socket


class Streaming:
    """A connection that carries one endless response."""

    __slots__ = ("_socket", "_stream")

    def __init__(self, connection: Socket, stream: Stream) -> None:
        self._socket = connection
        self._stream = stream

    def data_received(self, data: bytes) -> None:
        if len(data) > 2 or data.strip():  # nothing can follow a response that never ends
            self._socket.close()

    def input_ended(self) -> None:
        self._socket.abort()

    def writable(self) -> None:
        self._stream.writable()

    def expired(self) -> None:
        """It has no deadline."""

    def closed(self) -> None:
        self._stream.closed(self._socket.cause)


class WebSocket(Streaming):
    __slots__ = ("_inbox", "_limits")

    def __init__(self, connection: Socket, stream: Stream, limits: Limits) -> None:
        self._socket = connection
        self._stream = stream
        self._limits = limits
        self._inbox: Inbox | None = None  # most clients never speak

    def data_received(self, data: bytes) -> None:
        if self._inbox is None:
            self._inbox = Inbox(self._stream, self._socket, self._limits)
        self._inbox.feed(data)

    def closed(self) -> None:
        if self._inbox is not None:
            self._inbox.clear()
        self._stream.closed(self._socket.cause)
