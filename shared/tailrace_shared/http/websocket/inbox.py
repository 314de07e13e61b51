"""What a WebSocket's client sends, on its way to the stream. An unfinished message is counted and timed."""

import asyncio

from msgspec import Struct
from websockets.frames import Opcode

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.budget import BUDGET, REASON
from tailrace_shared.http.stream import Sink, Stream

from .frames import Closing, FrameReader, close_frame, frame

_READER_BYTES = 1024  # what an empty FrameReader takes
COMMAND_BYTES = 16 * 1024  # inflating this much uses up the time of one of `commands_per_second`


class Inbox(Struct, eq=False):
    _stream: Stream
    _sink: Sink
    _limits: Limits
    _inflates: bool = False
    _paused: bool = False  # until `_deadline`, to pay for inflating
    _reader: FrameReader | None = None  # only while a message is half read
    _deadline: asyncio.TimerHandle | None = None

    def feed(self, data: bytes) -> bool:
        """Tell the stream what `data` holds. Returns whether a message is left half read."""
        stream, sink = self._stream, self._sink
        reader = self._reader or FrameReader(self._limits.frame_bytes, self._inflates)
        frames = reader.feed(data)
        for opcode, payload in () if self._paused else frames:
            if sink.ending:
                break
            if not reader.fragmented:  # a ping between fragments does not extend the deadline
                self.clear()
            if opcode is Opcode.TEXT or opcode is Opcode.BINARY:
                stream.received(payload, opcode is Opcode.BINARY)
                if reader.inflated > COMMAND_BYTES and not sink.ending:
                    self._pause(reader.inflated / COMMAND_BYTES / self._limits.commands_per_second)
                    break
            elif opcode is Opcode.CLOSE:
                if reader.broken:
                    sink.cause = "misbehaved"
                sink.write(payload)
                sink.close()
            else:
                stream.pinged(frame(payload, 0x80 | Opcode.PONG) if opcode is Opcode.PING else b"")
        if (reader.idle and not self._paused) or sink.ending:
            self.clear()
            return False
        self._reader = reader
        BUDGET.hold(self, _READER_BYTES + reader.held, excused=self._paused)
        if self._deadline is None:
            seconds = self._limits.request_seconds
            reason = f"a message did not arrive within {seconds} seconds"
            self._deadline = asyncio.get_running_loop().call_later(seconds, self._end, "stalled", reason)
        return True

    def _pause(self, seconds: float) -> None:
        """Read nothing meanwhile. To the client it is a slower link, so no command is refused."""
        self._paused = True
        self._sink.read(False)
        self._deadline = asyncio.get_running_loop().call_later(seconds, self._resume)

    def _resume(self) -> None:
        self._paused, self._deadline = False, None
        self._sink.read(True)
        self.feed(b"")

    def clear(self) -> None:
        """Forget the unfinished message."""
        if self._deadline is not None:
            self._deadline.cancel()
        if self._reader is not None:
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
