"""A connection once its request has become an endless response, or a WebSocket."""

import socket
from typing import ClassVar

from msgspec import Struct

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import header_block
from tailrace_shared.http.routes import Service
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.websocket.frames import lone_frame
from tailrace_shared.http.websocket.handshake import switching
from tailrace_shared.http.websocket.inbox import Inbox

from .sockets import NO_WAIT, Socket

_CHUNKED = b"transfer-encoding: chunked\r\n"
_LAST_CHUNK = b"0\r\n\r\n"
_HELD_BACK = NO_WAIT | int(getattr(socket, "MSG_MORE", 0))


def begin_stream(connection: Socket, request: Request, stream: Stream, service: Service, date: bytes) -> None:
    connection.read(True)
    # Without chunks some clients wait for a full buffer, and take a cut stream for a whole one.
    chunked = request.takes_chunks and not request.websocket
    if request.websocket:
        block = switching(request, stream.headers)
        connection.owner = (Inflating if request.extension else WebSocket)(connection, stream, service)
    else:
        framing, connection.trailer = (_CHUNKED, _LAST_CHUNK) if chunked else (b"", b"")
        block, cors = header_block(200, stream.headers, None), service.cors(request)
        block = b"%b%b%b%bconnection: close\r\n\r\n" % (block, date, cors, framing)
        connection.owner = Streaming(connection, stream)
    # The answer to an earlier request may still wait, in the preface or in the backlog.
    if connection.backlog is None:
        connection.preface += block
    else:
        connection.write(block)
    stream.attach(connection, chunked)


class Streaming(Struct, eq=False):
    """A connection that carries one endless response."""

    _socket: Socket
    _stream: Stream

    def data_received(self, data: bytes) -> None:
        if len(data) > 2 or data.strip():  # nothing can follow a response that never ends
            self._socket.close()

    def input_ended(self) -> None:
        self._socket.abort()

    def writable(self) -> None:
        self._stream.writable()

    def expired(self) -> None:
        """A stream has no deadline."""

    def closed(self) -> None:
        self._stream.closed(self._socket.cause)


class WebSocket(Streaming):
    INFLATES: ClassVar[bool] = False
    _service: Service
    _inbox: Inbox | None = None  # only while a message is half read

    def data_received(self, data: bytes) -> None:
        limits = self._service.limits
        if self._inbox is not None or not (lone := lone_frame(data, limits.frame_bytes, self.INFLATES)):
            inbox = self._inbox or Inbox(self._stream, self._socket, limits, self.INFLATES)
            self._inbox = inbox if inbox.feed(data) else None
        elif lone[0]:
            self._hang_up(lone[1])
        else:
            self._stream.received(lone[1], False)

    def _hang_up(self, answer: bytes) -> None:
        """Nothing follows a client's close, so we need not linger. One packet has the answer and the FIN."""
        connection, sent = self._socket, 0
        if connection.backlog is None and not connection.preface:
            try:
                sent = connection.raw.send(answer, _HELD_BACK)
            except OSError:
                sent = 0  # `write` meets the same error, and deals with it
        if sent == len(answer):
            connection.abort()
        else:
            connection.write(answer[sent:])
            connection.close()

    def closed(self) -> None:
        if self._inbox is not None:
            self._inbox.clear()
        self._stream.closed(self._socket.cause)


class Inflating(WebSocket):
    """With permessage-deflate. A field would make every connection larger."""

    INFLATES: ClassVar[bool] = True
