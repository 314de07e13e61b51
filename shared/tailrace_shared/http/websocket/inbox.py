"""What a WebSocket's client sends, on its way to the stream. An unfinished message is counted and timed."""

import asyncio

from msgspec import Struct
from websockets.frames import Opcode

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.budget import BUDGET, REASON
from tailrace_shared.http.stream import Sink, Stream

from .frames import Closing, FrameReader, close_frame, frame

_READER_BYTES = 1024  # what an empty FrameReader takes


class Inbox(Struct, eq=False):
    _stream: Stream
    _sink: Sink
    _limits: Limits
    _reader: FrameReader | None = None  # only while a message is half read
    _deadline: asyncio.TimerHandle | None = None

    def feed(self, data: bytes) -> bool:
        """Tell the stream what `data` holds. Returns whether a message is left half read."""
        stream, sink = self._stream, self._sink
        reader = self._reader or FrameReader(self._limits.frame_bytes)
        for opcode, payload in reader.feed(data):
            if sink.ending:
                break
            if not reader.fragmented:  # a ping between fragments does not extend the deadline
                self.clear()
            if opcode is Opcode.TEXT or opcode is Opcode.BINARY:
                stream.received(payload, opcode is Opcode.BINARY)
            elif opcode is Opcode.CLOSE:
                if reader.broken:
                    sink.cause = "misbehaved"
                sink.write(payload)
                sink.close()
            else:
                stream.pinged(frame(payload, 0x80 | Opcode.PONG) if opcode is Opcode.PING else b"")
        if reader.idle or sink.ending:
            self.clear()
            return False
        self._reader = reader
        BUDGET.hold(self, _READER_BYTES + reader.held)
        if self._deadline is None:
            seconds = self._limits.request_seconds
            reason = f"a message did not arrive within {seconds} seconds"
            self._deadline = asyncio.get_running_loop().call_later(seconds, self._end, "stalled", reason)
        return True

    def clear(self) -> None:
        """Forget the unfinished message."""
        if self._deadline is not None:
            self._deadline.cancel()
            self._reader = self._deadline = None
            BUDGET.release(self)

    def evict(self) -> None:
        self._end("evicted", REASON)

    def _end(self, cause: str, reason: str) -> None:
        self.clear()
        if not self._sink.ending:
            self._sink.cause = cause
            self._sink.write(close_frame(Closing.BUSY, reason))
            self._sink.close()
