"""The start of an object, which says whose it is and where its parts are."""

import struct
from itertools import accumulate
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta, Struct

from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.positions import Position

from .parts import CorruptError, Part, unpack_part

MAGIC, VERSION = b"TAILRACE", 1
MOST_PARTS = 4096
MOST_PART_BYTES = 128 * 2**20  # before compression
_MOST_HEADER_BYTES = 2**20
_START = struct.Struct(">8sBI")  # the magic, the version and the header's length
_CHECKSUM_BYTES = 4  # of the start and the header, so that damage is never taken for a newer version
PREAMBLE_BYTES = _START.size + _CHECKSUM_BYTES


class NewerError(Exception):
    """A later release wrote the object. Nothing is lost, so this is never a gap."""


class Mark(Struct, array_like=True, gc=False):
    """As much of an entry as a search needs."""

    ms: int
    n: int
    offset: int

    @property
    def id(self) -> Position:
        return Position(self.ms, self.n)


class Row(Struct, array_like=True):
    """One part in the index. It covers the numbers after the part before it, up to its last entry.

    The newest part goes on to the head. The oldest starts at its first entry, but holds earlier notes too.
    """

    size: int
    length: Annotated[int, Meta(ge=0, le=MOST_PART_BYTES)]  # before compression
    checksum: int
    first: Mark
    last: Mark
    entries: int
    messages: int  # how many of its numbers have no note
    blobs: int  # how many of its entries refer to one

    def unpack(self, data: bytes) -> Part:
        if len(data) != self.size or crc32(data) != self.checksum:
            raise CorruptError("a part's checksum is wrong")
        return unpack_part(data, self.length)


class Header(Struct, array_like=True):
    prefix: bytes
    channel: bytes
    state: bytes  # without the field that names the object
    written: int  # Redis's clock, in ms
    front_parts: int  # how many of the newest parts the largest newest page needs
    rows: Annotated[list[Row], Meta(min_length=1, max_length=MOST_PARTS)]  # oldest first, unlike the parts

    def pack(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        start = _START.pack(MAGIC, VERSION, len(body))
        return start + crc32(start + body).to_bytes(_CHECKSUM_BYTES) + body

    def starts(self) -> list[int]:
        """Where each row's part begins in the object."""
        sizes = (row.size for row in reversed(self.rows[1:]))
        return list(accumulate(sizes, initial=len(self.pack())))[::-1]

    def asleep(self, name: str) -> Asleep:
        """The state's field for this object."""
        own, sizes, first = len(self.pack()), [row.size for row in self.rows], self.rows[0].first
        front, messages = own + sum(sizes[-self.front_parts :]), sum(row.messages for row in self.rows)
        return Asleep(name, own + sum(sizes), front, messages, str(first.id), first.offset)


_HEADER = msgspec.msgpack.Decoder(Header)


def header_end(data: bytes) -> int:
    """How much of an object `unpack_header` needs, from at least its first `PREAMBLE_BYTES`."""
    if len(data) < PREAMBLE_BYTES or not data.startswith(MAGIC):
        raise CorruptError("it is not a channel's object")
    if (length := int(_START.unpack_from(data)[2])) > _MOST_HEADER_BYTES:
        raise CorruptError("its header is too long")
    return PREAMBLE_BYTES + length


def unpack_header(data: bytes) -> Header:
    start, body = data[: _START.size], data[PREAMBLE_BYTES : header_end(data)]
    if crc32(start + body) != int.from_bytes(data[_START.size : PREAMBLE_BYTES]):
        raise CorruptError("its header's checksum is wrong")
    if (version := _START.unpack(start)[1]) != VERSION:
        raise NewerError(f"an object has version {version}, and this release knows only {VERSION}")
    try:
        return _HEADER.decode(body)
    except msgspec.DecodeError as error:
        raise CorruptError(f"its header cannot be read: {error}") from None
