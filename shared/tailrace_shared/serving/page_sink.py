"""The sink on Quart's lane: it holds one page at a time for the task that sends it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from .http import Stream

PIECE_BYTES = 64 * 1024  # small enough that a slow reader is seen to make progress


class PageSink:
    def __init__(self, transport: asyncio.WriteTransport, stall_seconds: float) -> None:
        self.ending = False
        self.cause = "client"
        self._transport = transport
        self._stall_seconds = stall_seconds
        self._waiting: deque[bytes] = deque()
        self._wake = asyncio.Event()

    def write(self, data: bytes) -> bool:
        if not self.ending:
            self._waiting.append(data)
            self._wake.set()
        return False

    def close(self) -> None:
        self.ending = True
        self._wake.set()

    def finish(self) -> None:
        """Say that nothing more will be sent, and go on reading."""
        with suppress(OSError, RuntimeError):
            self._transport.write_eof()

    async def carry(self, stream: Stream) -> AsyncGenerator[bytes]:
        """Attach `stream`, and yield what it writes until it closes."""
        try:
            stream.attach(self)
            while self._waiting or not self.ending:
                await self._wake.wait()
                self._wake.clear()
                while self._waiting:
                    async with aclosing(self.pieces(self._waiting.popleft())) as pieces:
                        async for piece in pieces:
                            yield piece
                await asyncio.sleep(0)  # a long replay must not keep the loop to itself
                if not self._waiting and not self.ending:
                    stream.writable()
        finally:
            self.ending = True
            stream.closed(self.cause)

    def _stalled(self) -> None:
        self.cause = "stalled"
        self._transport.abort()

    async def pieces(self, *parts: bytes) -> AsyncGenerator[bytes]:
        """Yield `parts`, and cut the connection off if sending a piece takes longer than the stall limit."""
        loop = asyncio.get_running_loop()
        for data, at in ((part, at) for part in parts for at in range(0, len(part), PIECE_BYTES)):
            stall = loop.call_later(self._stall_seconds, self._stalled)
            try:
                yield data[at : at + PIECE_BYTES]
            finally:
                stall.cancel()
