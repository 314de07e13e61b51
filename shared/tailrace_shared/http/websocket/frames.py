"""WebSocket frames, without I/O: those that we send, and a reader of those that clients send."""

import struct
from collections.abc import Generator, Iterator
from enum import IntEnum

from websockets.exceptions import PayloadTooBig, ProtocolError
from websockets.frames import Close, Frame, Opcode
from websockets.streams import StreamReader


class Closing(IntEnum):
    """Our close codes. After the last two a client should reconnect; after the others it is at fault."""

    BROKEN_PROTOCOL = 1002
    NOT_UTF8 = 1007
    MISBEHAVED = 1008
    TOO_LARGE = 1009
    DRAINING = 1012
    BUSY = 1013


def frame(payload: bytes, first_byte: int = 0x80 | Opcode.TEXT) -> bytes:
    size = len(payload)
    if size < 126:
        return b"%c%c%b" % (first_byte, size, payload)
    if size < 65536:
        return struct.pack("!BBH", first_byte, 126, size) + payload
    return struct.pack("!BBQ", first_byte, 127, size) + payload


def close_frame(code: int, reason: str = "") -> bytes:
    text = reason.encode()[:123].decode(errors="ignore").encode()
    return frame(struct.pack("!H", code) + text, 0x80 | Opcode.CLOSE)


class FrameReader:
    """Turns a client's bytes into (opcode, payload) pairs.

    A fragmented message is given whole, after an empty CONT for each earlier fragment. Where the connection
    must end, the last pair is CLOSE with the frame to answer with.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._stream = StreamReader()
        self._frame: Generator[None, None, Frame] | None = None
        self._opcode: Opcode | None = None  # of the message that is not finished
        self._message = bytearray()
        self.broken = False

    @property
    def idle(self) -> bool:
        """Whether it holds nothing, so that a new reader would do as well."""
        return self._frame is None and self._opcode is None

    @property
    def fragmented(self) -> bool:
        """Whether a message has begun in an earlier frame, and is not finished."""
        return self._opcode is not None

    @property
    def held(self) -> int:
        return len(self._stream.buffer) + len(self._message)

    def feed(self, data: bytes) -> Iterator[tuple[Opcode, bytes]]:
        self._stream.feed_data(data)
        try:
            while (parsed := self._parse()) is not None:
                yield (result := self._take(parsed))
                if result[0] is Opcode.CLOSE:
                    return
        except PayloadTooBig:
            yield self._fail(Closing.TOO_LARGE, f"a message may have {self._most} bytes")
        except ProtocolError as error:
            yield self._fail(Closing.BROKEN_PROTOCOL, str(error))
        except UnicodeDecodeError:
            yield self._fail(Closing.NOT_UTF8, "text must be UTF-8")

    def _fail(self, code: Closing, reason: str) -> tuple[Opcode, bytes]:
        self.broken = True
        return Opcode.CLOSE, close_frame(code, reason)

    def _parse(self) -> Frame | None:
        if self._frame is None:
            if not self._stream.buffer:
                return None
            room = max(self._most - len(self._message), 125)  # a control frame always fits
            self._frame = Frame.parse(self._stream.read_exact, mask=True, max_size=room)
        try:
            next(self._frame)
        except StopIteration as done:
            self._frame = None
            parsed: Frame = done.value
            return parsed
        return None

    def _take(self, parsed: Frame) -> tuple[Opcode, bytes]:
        opcode, data = parsed.opcode, bytes(parsed.data)
        if opcode is Opcode.CLOSE:
            Close.parse(data)
            return opcode, frame(data[:2], 0x80 | Opcode.CLOSE)
        if opcode in (Opcode.PING, Opcode.PONG):
            return opcode, data
        if (opcode is Opcode.CONT) != (self._opcode is not None):
            raise ProtocolError("fragments are out of order")
        if len(self._message) + len(data) > self._most:
            raise PayloadTooBig(len(self._message) + len(data), self._most)
        opcode = self._opcode or opcode
        if not parsed.fin:
            self._opcode = opcode
            self._message += data
            return Opcode.CONT, b""
        if self._opcode is not None:
            data, self._opcode, self._message = bytes(self._message + data), None, bytearray()
        if opcode is Opcode.TEXT and not data.isascii():
            data.decode()
        return opcode, data
