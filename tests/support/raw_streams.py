"""Subscribers on bare sockets, which can do what no client library will: stop reading, or flood."""

import socket
from contextlib import suppress

from websockets.frames import Frame, Opcode
from websockets.streams import StreamReader

from .raw_http import RawHttp
from .transports import route

HANDSHAKE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}


def masked(payload, opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, payload, fin).serialize(mask=True)


class RawStream(RawHttp):
    """`transport` is "ws", "sse" or "iframe". It has read the response's head, and nothing more."""

    def __init__(self, edge, transport, channel=None, **query):
        super().__init__(edge)
        headers = HANDSHAKE if transport == "ws" else None
        self.send(self.request("GET", route(transport, channel, **query), headers))
        assert self.read_until(b"\r\n\r\n").split()[1] == (b"101" if transport == "ws" else b"200")

    def frames(self):
        """A WebSocket's frames, up to and including the one that closes it."""
        reader, frame = StreamReader(), None
        reader.feed_data(self._unread)
        while frame is None or frame.opcode is not Opcode.CLOSE:
            parsing = Frame.parse(reader.read_exact, mask=False)
            try:
                while next(parsing) is None:
                    chunk = self.socket.recv(65536)
                    assert chunk, "closed without a close frame"
                    reader.feed_data(chunk)
            except StopIteration as done:
                yield (frame := done.value)

    def close_code(self):
        *_, last = self.frames()
        return int.from_bytes(last.data[:2])


def flood(connection: socket.socket, unit, most):
    """Send `unit` over and over, until `most` bytes or until the server stops taking them."""
    block, sent = unit * (1 + 65536 // len(unit)), 0
    connection.settimeout(2)
    with suppress(TimeoutError, ConnectionError):
        while sent < most:
            connection.sendall(block)
            sent += len(block)
    return sent
