"""permessage-deflate (RFC 7692) with no context takeover, without I/O. No zlib state outlives a message."""

import re
import zlib
from collections.abc import Generator
from functools import lru_cache
from typing import NamedTuple

from websockets.exceptions import InvalidHeader, PayloadTooBig
from websockets.headers import parse_extension

from tailrace_shared.http.compression import LEVEL, MOST_RATIO, SLICE_BYTES

HEADER = b"sec-websocket-extensions"
# In bits. zlib's narrowest window reaches back 250 bytes, so it suits every client that sets a limit.
WIDE, NARROW = 15, 9
_LONGEST_HEADER = 1024
_ANSWER = HEADER + b": permessage-deflate; server_no_context_takeover; client_no_context_takeover"
_BITS = [str(bits) for bits in range(8, 16)]
_VALUES: dict[str, list[str | None]] = {
    "server_no_context_takeover": [None],
    "client_no_context_takeover": [None],
    "server_max_window_bits": [*_BITS],
    "client_max_window_bits": [None, *_BITS],
}
# Safari and iOS 15.0 to 15.3 accept client_no_context_takeover, and then do not keep to it.
_BROKEN_AGENT = re.compile(rb" (?:Version/15\.|OS 15_)[0-3](?![0-9])").search
_FLUSH = b"\0\0\xff\xff"  # ends every message, and is left out on the wire
_END = _FLUSH + b"\x01\0\0\xff\xff"  # with a last, empty block, which only a whole message reaches
_LOOKAHEAD_BYTES = 262  # of zlib's window


class Terms(NamedTuple):
    line: bytes  # of the handshake's answer
    window: int  # WIDE or NARROW


def negotiate(offers: bytes, user_agent: bytes) -> Terms | None:
    return None if len(offers) > _LONGEST_HEADER or _BROKEN_AGENT(user_agent) else _first_valid(offers)


@lru_cache(maxsize=64)
def _first_valid(offers: bytes) -> Terms | None:
    try:
        parsed = parse_extension(offers.decode("latin-1").lower().strip())
    except InvalidHeader:
        return None
    for name, parameters in parsed:
        given = dict(parameters)
        valid = all(value in _VALUES.get(key, ()) for key, value in parameters)
        if name == "permessage-deflate" and valid and len(given) == len(parameters):
            if (bits := given.get("server_max_window_bits")) is None:
                return Terms(_ANSWER + b"\r\n", WIDE)
            line = b"%b; server_max_window_bits=%b\r\n" % (_ANSWER, bits.encode())
            return Terms(line, WIDE if int(bits) == WIDE else NARROW)
    return None


def deflate(payload: memoryview, window: int, apart: int = 0) -> Generator[int, None, bytes]:
    """Yields the size of each slice as it is done. Returns empty bytes if compressing does not pay.

    The first `apart` bytes are stored as they are, so the result's size says nothing of what they hold.
    """
    # Setting up zlib's largest state takes six times as long as compressing a comment.
    bits = min(window, (len(payload) + _LOOKAHEAD_BYTES).bit_length())
    state = zlib.compressobj(LEVEL, zlib.DEFLATED, -bits, bits - 7)
    stored = b"\0%b%b" % (apart.to_bytes(2, "little"), (apart ^ 0xFFFF).to_bytes(2, "little"))
    parts = [stored + payload[:apart]] if apart else []
    size = sum(map(len, parts)) - len(_FLUSH)
    for at in range(apart, len(payload), SLICE_BYTES):
        some = payload[at : at + SLICE_BYTES]
        parts.append(state.compress(some) + state.flush(zlib.Z_SYNC_FLUSH))
        size += len(parts[-1])
        yield len(some)
        if size > MOST_RATIO * (at + len(some)):
            return b""
    parts[-1] = parts[-1].removesuffix(_FLUSH)
    return b"".join(parts)


def inflate(data: bytes, most: int) -> bytes:
    """Stops as soon as the message is over `most` bytes. Raises `zlib.error` unless it is whole."""
    if not data:
        return b""
    state = zlib.decompressobj(-WIDE)
    plain = state.decompress(data + _END, most + 1)
    if len(plain) > most:
        raise PayloadTooBig(None, most)
    # A client may end with a last block of its own, and a padding byte (RFC 7692, 7.2.3.4).
    if not state.eof or state.unused_data not in (b"", _END, b"\0" + _END):
        raise zlib.error("the message is cut short, or goes on after its end")
    return plain
