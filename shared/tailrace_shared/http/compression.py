"""Answers in gzip: who accepts it, and a body that is compressed once for all who get it."""

import asyncio
import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from werkzeug.http import parse_accept_header

from .budget import BUDGET, SMALL_BYTES
from .response import Pending, Response

HEADER = b"accept-encoding"
LEAST_BYTES = 1024  # a smaller body fits one packet as it is
MOST_RATIO = 0.9  # of the plain size, or the body is sent plain
SLICE_BYTES = 32 * 1024  # compressed in one turn of the event loop: under a millisecond
MOST_AT_ONCE = 8  # bodies of several slices; further ones are sent plain, so that none queues
LEVEL = 4  # within a tenth of level 6's size, in half its time
STATE_BYTES = 300 * 1024  # zlib's own
_ANSWERS_A_TURN = 64
_LONGEST_HEADER = 512
_GZIP_START = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # with no name or time, so that all servers agree
_ENCODED = b"content-encoding: gzip\r\n"

_compressing: set[asyncio.Task[None]] = set()


def accepts_gzip(accept_encoding: bytes | None) -> bool:
    return accept_encoding is not None and len(accept_encoding) <= _LONGEST_HEADER and _wins(accept_encoding)


@lru_cache(maxsize=64)
def _wins(accept_encoding: bytes) -> bool:
    weights = dict(parse_accept_header(accept_encoding.decode("latin-1").lower()))
    weight = weights.get("gzip", weights.get("x-gzip", weights.get("*", 0)))
    return weight > 0 and weight >= weights.get("identity", 0)


class Body:
    """The bytes that several answers share. Each may end with a short suffix of its own.

    The deflate stream is left open at a byte boundary, so a suffix costs one stored block and its checksum.
    """

    __slots__ = ("_checksum", "_ending", "_stream", "_waiting", "pieces", "size")

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.pieces = pieces
        self.size = sum(map(len, pieces))
        # None until it is compressed, and empty if that does not pay.
        self._stream: bytes | None = None if self.size >= LEAST_BYTES else b""
        self._checksum = 0
        self._ending = b""  # of the gzip file, with no suffix
        self._waiting: deque[tuple[Pending, bytes, bytes]] | None = None

    def detach(self) -> None:
        """Copy the pieces, so that keeping this body does not keep the memory that blobs wait for."""
        if len(self.pieces) > 1:
            self.pieces = (b"".join(self.pieces),)

    def answer(self, headers: bytes, gzip: bool, suffix: bytes = b"") -> Response | Pending:
        if gzip and self._stream is None:
            if self.size <= SLICE_BYTES:
                deque(self._compress(), 0)
            elif (waiting := self._waiting if self._waiting is not None else self._begin()) is not None:
                waiting.append((later := Pending(), headers, suffix))
                return later
        return self._response(headers, gzip, suffix)

    def _response(self, headers: bytes, gzip: bool, suffix: bytes) -> Response:
        pieces, size = self.pieces, self.size
        if gzip and self._stream:
            pieces, size, headers = (self._stream,), len(self._stream), headers + _ENCODED
            suffix = self._end_with(suffix) if suffix else self._ending
        if suffix:
            pieces = (*pieces, suffix) if size > SMALL_BYTES else (b"".join((*pieces, suffix)),)
        return Response(200, pieces[0], headers, pieces[1:])

    def _end_with(self, suffix: bytes) -> bytes:
        trailer = struct.pack("<II", zlib.crc32(suffix, self._checksum), self.size + len(suffix))
        return zlib.compress(suffix, 0, -9) + trailer

    def _compress(self) -> Iterator[None]:
        """Yields after each slice."""
        deflate, parts, checksum = zlib.compressobj(LEVEL, wbits=-zlib.MAX_WBITS), [_GZIP_START], 0
        for piece in self.pieces:
            for at in range(0, len(piece), SLICE_BYTES):
                parts.append(deflate.compress(some := piece[at : at + SLICE_BYTES]))
                checksum = zlib.crc32(some, checksum)
                yield
        parts.append(deflate.flush(zlib.Z_SYNC_FLUSH))
        self._stream = b"".join(parts) if sum(map(len, parts)) <= MOST_RATIO * self.size else b""
        self._checksum = checksum
        self._ending = self._end_with(b"")

    def _begin(self) -> deque[tuple[Pending, bytes, bytes]] | None:
        """Start compressing between other work, unless that would have to wait or would close a client."""
        held = 2 * self.size + STATE_BYTES
        if len(_compressing) < MOST_AT_ONCE and BUDGET.has_room(held):
            self._waiting = deque()
            BUDGET.add(held)
            _compressing.add(task := asyncio.create_task(self._serve(self._waiting)))
            task.add_done_callback(partial(_finished, held))
        return self._waiting

    async def _serve(self, waiting: deque[tuple[Pending, bytes, bytes]]) -> None:
        for _ in self._compress():
            await asyncio.sleep(0)
        while waiting:
            later, headers, suffix = waiting.popleft()
            later.resolve(self._response(headers, True, suffix))
            if not len(waiting) % _ANSWERS_A_TURN:
                await asyncio.sleep(0)


def _finished(held: int, task: asyncio.Task[None]) -> None:
    _compressing.discard(task)
    BUDGET.add(-held)
