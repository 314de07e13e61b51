"""permessage-deflate by hand: frames as they are on the wire, and zlib with no WebSocket library between."""

import random
import zlib
from typing import NamedTuple

from websockets.frames import Opcode

from .frames import client_frame
from .raw_http import RawHttp
from .raw_streams import HANDSHAKE
from .transports import route

OFFER = "permessage-deflate; client_max_window_bits"  # Chromium's
ANSWER = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
FLUSH = b"\0\0\xff\xff"
RSV1 = 0x40


def prose(size, seed=0):
    """Text that shrinks to about a third, with repeats at every distance."""
    draw = random.Random(seed)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(200)]
    return " ".join(draw.choices(words, k=size // 3 + 1))[:size]


def packed(payload, level=6):
    state = zlib.compressobj(level, wbits=-15)
    return (state.compress(payload) + state.flush(zlib.Z_SYNC_FLUSH)).removesuffix(FLUSH)


def unpacked(data, bits=15):
    """A byte at a time if the window is small, since zlib checks distances only between calls."""
    state, data, plain = zlib.decompressobj(-bits), data + FLUSH, bytearray()
    while some := state.decompress(data, 1 if bits < 15 else 0):
        plain += some
        data = state.unconsumed_tail
    return bytes(plain)


def flagged(data, opcode=Opcode.TEXT, fin=True, bits=RSV1):
    whole = client_frame(opcode, data, fin)
    return bytes([whole[0] | bits]) + whole[1:]


class Seen(NamedTuple):
    opcode: int
    compressed: bool
    wire: bytes

    @property
    def payload(self):
        return unpacked(self.wire) if self.compressed else self.wire


class Wire(RawHttp):
    """A WebSocket on a bare socket. `answer` is what the edge made of `offer`."""

    def __init__(self, edge, channel=None, offer=OFFER, headers=None, **query):
        super().__init__(edge)
        headers = HANDSHAKE | ({"Sec-WebSocket-Extensions": offer} if offer else {}) | (headers or {})
        self.send(self.request("GET", route("ws", channel, **query), headers))
        response = self.read_until(b"\r\n\r\n").decode().split("\r\n")
        assert response[0].split()[1] == "101"
        self.answer = dict(line.split(": ", 1) for line in response[1:-2]).get("sec-websocket-extensions")
        self.subscribed = channel and self.next()

    def next(self):
        """The next frame that is no heartbeat."""
        first, size = self._take(2)
        assert first & 0xB0 == 0x80 and size < 128
        if size >= 126:
            size = int.from_bytes(self._take(2 if size == 126 else 8))
        seen = Seen(first & 0x0F, bool(first & RSV1), self._take(size))
        return self.next() if seen.wire == b'{"type":"ping"}' else seen

    def close_code(self):
        while (seen := self.next()).opcode != Opcode.CLOSE:
            pass
        return int.from_bytes(seen.wire[:2])

    def _take(self, size):
        while len(self._unread) < size:
            chunk = self.socket.recv(2**20)
            assert chunk, "closed without a close frame"
            self._unread += chunk
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken
