"""WebSocket frames, without I/O: those that we send, and a reader of those that clients send."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum

from websockets.exceptions import PayloadTooBig, ProtocolError
from websockets.frames import Close, Opcode, apply_mask  # type: ignore[attr-defined]

from .deflate import inflate

COMPRESSED = 0x40  # RSV1, in the first byte of a message's first frame
_FINAL = _MASKED = 0x80  # in a frame's first byte, and in its second
_RESERVED = 0x70
_OPCODES = {opcode.value: opcode for opcode in Opcode}
_PACKED_WEIGHT = 4  # input can be made slow to inflate, and give no output
_TEXT, _CLOSE = _FINAL | Opcode.TEXT, _FINAL | Opcode.CLOSE  # first bytes
_LONE_BYTES = 2048  # too little for its inflating to be paced
_CONTROL_BYTES = 125  # the most in a ping, a pong or a close


class Closing(IntEnum):
    """Our close codes. After the last two a client should reconnect; after the others it is at fault."""

    BROKEN_PROTOCOL = 1002
    BAD_DATA = 1007
    MISBEHAVED = 1008
    TOO_LARGE = 1009
    DRAINING = 1012
    BUSY = 1013


def frame(payload: bytes, first_byte: int = _TEXT) -> bytes:
    if len(payload) < 126:
        return b"%c%c%b" % (first_byte, len(payload), payload)
    return frame_header(len(payload), first_byte) + payload


def frame_header(size: int, first_byte: int) -> bytes:
    if size < 126:
        return b"%c%c" % (first_byte, size)
    if size < 65536:
        return struct.pack("!BBH", first_byte, 126, size)
    return struct.pack("!BBQ", first_byte, 127, size)


def payload_of(whole: bytes) -> memoryview:
    """Of a frame that `frame` made."""
    return memoryview(whole)[2 if whole[1] < 126 else 4 if whole[1] == 126 else 10 :]


PING_FRAME = frame(b"", 0x80 | Opcode.PING)
# By payload: no code, "normal" and "going away".
_USUAL_CLOSES = {code: (True, frame(code, _CLOSE)) for code in (b"", b"\x03\xe8", b"\x03\xe9")}


def close_frame(code: int, reason: str = "") -> bytes:
    text = reason.encode()[:123].decode(errors="ignore").encode()
    return frame(struct.pack("!H", code) + text, _CLOSE)


def lone_frame(data: bytes, most: int, inflates: bool) -> tuple[bool, bytes] | None:
    """For `data` that is exactly one short message in ASCII, or a usual close. Others need a `FrameReader`.

    Returns whether it is a close, and the frame to answer that with or else the message.
    """
    if not 6 <= len(data) <= _LONE_BYTES:
        return None
    size, mask_at = data[1] - _MASKED, 2
    if size == 126:
        size, mask_at = data[2] << 8 | data[3], 4
    elif size == 127:
        return None
    if len(data) != mask_at + 4 + size or size > most:
        return None
    payload, first = apply_mask(data[mask_at + 4 :], data[mask_at : mask_at + 4]), data[0]
    if first == _CLOSE:
        return _USUAL_CLOSES.get(payload)
    if first == _TEXT | COMPRESSED and inflates:
        try:
            payload = inflate(payload, min(most, _LONE_BYTES))
        except (zlib.error, PayloadTooBig):
            return None
    elif first != _TEXT:
        return None
    return (False, payload) if payload.isascii() else None


class FrameReader:
    """Turns a client's bytes into (opcode, payload) pairs.

    A fragmented message is given whole, after an empty CONT for each earlier fragment. Where the connection
    must end, the last pair is CLOSE with the frame to answer with.
    """

    def __init__(self, most: int, inflates: bool = False) -> None:
        self._most = most
        self._inflates = inflates
        self._compressed = False  # the message that is not finished
        self.inflated = 0  # the work of inflating the latest frame's message, in bytes
        self._buffer = bytearray()
        self._opcode: Opcode | None = None  # of the message that is not finished
        self._message = bytearray()
        self.broken = False

    @property
    def idle(self) -> bool:
        """Whether it holds nothing, so that a new reader would do as well."""
        return not self._buffer and self._opcode is None

    @property
    def fragmented(self) -> bool:
        """Whether a message has begun in an earlier frame, and is not finished."""
        return self._opcode is not None

    @property
    def held(self) -> int:
        return len(self._buffer) + len(self._message)

    def feed(self, data: bytes) -> Iterator[tuple[Opcode, bytes]]:
        """Takes `data` at once, and reads frames only as far as the result is iterated."""
        self._buffer += data
        return self._frames()

    def _frames(self) -> Iterator[tuple[Opcode, bytes]]:
        try:
            while len(self._buffer) >= 2 and (result := self._next_frame()) is not None:
                yield result
                if result[0] is Opcode.CLOSE:
                    return
        except PayloadTooBig:
            yield self._fail(Closing.TOO_LARGE, f"a message may have {self._most} bytes")
        except ProtocolError as error:
            yield self._fail(Closing.BROKEN_PROTOCOL, str(error))
        except UnicodeDecodeError:
            yield self._fail(Closing.BAD_DATA, "text must be UTF-8")
        except zlib.error:
            yield self._fail(Closing.BAD_DATA, "a compressed message must inflate by itself")

    def _fail(self, code: Closing, reason: str) -> tuple[Opcode, bytes]:
        self.broken = True
        return Opcode.CLOSE, close_frame(code, reason)

    def _next_frame(self) -> tuple[Opcode, bytes] | None:
        """Take a frame off the buffer, if it is all there (RFC 6455, 5.2)."""
        buffer = self._buffer
        first, second = buffer[0], buffer[1]
        if (opcode := _OPCODES.get(first & 0x0F)) is None:
            raise ProtocolError("invalid opcode")
        if not second & _MASKED:
            raise ProtocolError("incorrect masking")
        size, mask_at = second & 0x7F, 2
        if size >= 126:
            mask_at += 2 if size == 126 else 8
            if len(buffer) < mask_at:
                return None
            size = int.from_bytes(buffer[2:mask_at])
            if size > max(self._most - len(self._message), _CONTROL_BYTES):
                raise PayloadTooBig(size, self._most)
        if len(buffer) < (end := mask_at + 4 + size):
            return None
        data = apply_mask(buffer[mask_at + 4 : end], buffer[mask_at : mask_at + 4])
        del buffer[:end]
        self.inflated, reserved = 0, first & _RESERVED
        if opcode is Opcode.TEXT or opcode is Opcode.BINARY:
            self._compressed = self._inflates and reserved == COMPRESSED
            reserved = 0 if self._compressed else reserved
        if reserved:
            raise ProtocolError("reserved bits must be 0")
        take = _control if opcode >= Opcode.CLOSE else self._fragment
        return take(opcode, data, first >= _FINAL)

    def _fragment(self, opcode: Opcode, data: bytes, final: bool) -> tuple[Opcode, bytes]:
        if (opcode is Opcode.CONT) != (self._opcode is not None):
            raise ProtocolError("fragments are out of order")
        if len(self._message) + len(data) > self._most:
            raise PayloadTooBig(len(self._message) + len(data), self._most)
        opcode = self._opcode or opcode
        if not final:
            self._opcode = opcode
            self._message += data
            return Opcode.CONT, b""
        if self._opcode is not None:
            data, self._opcode, self._message = bytes(self._message + data), None, bytearray()
        if self._compressed:
            packed, data = len(data), inflate(data, self._most)
            self.inflated = _PACKED_WEIGHT * packed + len(data)
        if opcode is Opcode.TEXT and not data.isascii():
            data.decode()
        return opcode, data


def _control(opcode: Opcode, data: bytes, final: bool) -> tuple[Opcode, bytes]:
    if len(data) > _CONTROL_BYTES:
        raise ProtocolError("control frame too long")
    if not final:
        raise ProtocolError("fragmented control frame")
    if opcode is not Opcode.CLOSE:
        return opcode, data
    Close.parse(data)  # checks the code and the reason
    return opcode, frame(data[:2], _CLOSE)
