"""Splitting a server-sent event stream into frames. It knows nothing of Tailrace's events."""

from typing import NamedTuple

# Bytes. Far above any real event (a 1 MiB body grows sixfold at worst when escaped), yet a peer that
# never ends its line cannot use up our memory.
LARGEST_FRAME = 64 * 2**20


class Frame(NamedTuple):
    id: str | None
    data: str | None


class FrameReader:
    """Reads one connection. A frame that the connection's end cuts short is never returned."""

    def __init__(self) -> None:
        self.retry = 0.0  # seconds that the server last asked us to wait before reconnecting
        self._line = bytearray()
        self._after_cr = False
        self._id: str | None = None
        self._data: list[str] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[Frame]:
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        frames = []
        # Split as bytes: text would also split on U+2028 and other characters that JSON does not escape.
        for piece in rest.splitlines(keepends=True):
            self._size += len(piece)
            if self._size > LARGEST_FRAME:
                raise ValueError(f"an event is larger than {LARGEST_FRAME} bytes")
            self._line += piece
            if piece.endswith((b"\r", b"\n")):
                if line := self._line.rstrip(b"\r\n"):
                    self._read_field(line.decode("utf-8-sig", "replace"))
                else:
                    frames.append(Frame(self._id, "\n".join(self._data) if self._data else None))
                    self._id, self._data, self._size = None, [], 0
                self._line.clear()
        return frames

    def _read_field(self, line: str) -> None:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data.append(value)
        elif name == "id":
            self._id = value
        elif name == "retry" and value.isdecimal():
            self.retry = float(value) / 1000
