"""What `tailrace import` was given, told by its first bytes, since a pipe has no name."""

import gzip
import io
import zlib

from typing_extensions import Buffer

from tailrace_shared.model.text import encoding_of
from tailrace_shared.model.transfer import TransferError

HEAD_BYTES = 16 * 1024  # room for the warnings that PHP prints before an export
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"


class _Rewound(io.RawIOBase):
    """A source whose start can be looked at. `peek` on a pipe may give as little as one byte."""

    def __init__(self, source: io.BufferedIOBase) -> None:
        self.head = b""
        self._source = source

    def look_further(self) -> bool:
        more = self._read(HEAD_BYTES - len(self.head))
        self.head += more
        return bool(more)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data, self.head = self.head[: len(view)] or self._read(len(view)), self.head[len(view) :]
        view[: len(data)] = data
        return len(data)

    def _read(self, most: int) -> bytes:
        try:
            return self._source.read1(most)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TransferError(f"the gzip file is damaged or cut short: {error}") from None


def opened(file: io.BufferedIOBase) -> tuple[io.BufferedReader, bool]:
    """The file's content, unpacked if it is gzip, and whether that is XML."""
    source = _looked_at(file)
    if source.head.startswith(_GZIP):
        source = _looked_at(gzip.GzipFile(fileobj=io.BufferedReader(source)))
    if source.head.startswith(_ZIP):
        raise TransferError("this is a zip archive; unzip it, and import each file in it")
    start = _text(source.head)
    is_xml = start.startswith("<") or ("<?xml" in start and not start.startswith(("{", "[")))
    return io.BufferedReader(source, 4 * HEAD_BYTES), is_xml


def _looked_at(file: io.BufferedIOBase) -> _Rewound:
    source = _Rewound(file)
    while not _text(source.head).startswith("{") and source.look_further():
        pass
    return source


def _text(head: bytes) -> str:
    return head.decode(encoding_of(head), "replace").lstrip()
