"""An endless response, and the sink that a lane gives it to write to."""

from collections.abc import Sequence
from typing import Protocol


class Sink(Protocol):
    """Where a stream's bytes go. No method raises, and none calls back into the stream."""

    ending: bool  # further writes are dropped
    trailer: bytes  # what `close` writes last, to show that the response is whole
    cause: str  # why the connection ended, as a `reason` of the closes metric

    def write(self, data: bytes) -> bool:
        """Take all of `data`. False means that some is queued, and that `Stream.writable` will be called."""

    def withhold(self, pieces: Sequence[bytes]) -> None:
        """Queue `pieces` as a full sink would, and start no sending before `release`."""

    def release(self, pieces: Sequence[bytes], instead: Sequence[bytes]) -> bool:
        """Send on, with `instead` in the place of `pieces` if none of those has left. Returns whether so."""

    def read(self, wanted: bool) -> None:
        """Stop taking what the client sends, or go on."""

    def close(self) -> None:
        """End the connection after what was written."""


class Stream(Protocol):
    """A response with no set end. On a WebSocket it writes whole frames."""

    @property
    def headers(self) -> bytes:
        """At a location they go into a WebSocket's handshake too, where they may choose a subprotocol."""

    def attach(self, sink: Sink, chunked: bool) -> None:
        """With `chunked` the stream writes whole HTTP chunks, so that subscribers share the framing too."""

    def writable(self) -> None: ...

    def received(self, message: bytes, binary: bool) -> None:
        """A WebSocket's message."""

    def pinged(self, pong: bytes) -> None:
        """A frame that carries no message has come, and `pong` is the answer owed, if any."""

    def closed(self, reason: str) -> None:
        """The connection is gone. Called exactly once after `attach`."""


def chunk(data: bytes) -> bytes:
    """`data` as part of a chunked body. An empty chunk would end the body."""
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""
