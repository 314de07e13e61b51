"""The sink on the ASGI lane: it holds one page at a time for the task that sends it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.tcp import discard_unsent

PIECE_BYTES = 32 * 1024  # each client has its own copy of one, and a slow reader is seen to make progress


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
            BUDGET.share(self, data, len(data))
            self._wake.set()
        return False

    def close(self) -> None:
        self.ending = True
        self._wake.set()

    async def carry(self, stream: Stream) -> AsyncGenerator[bytes]:
        """Attach `stream`, and yield what it writes until it closes."""
        try:
            stream.attach(self)
            while self._waiting or not self.ending:
                await self._wake.wait()
                self._wake.clear()
                async with aclosing(self._pieces()) as pieces:
                    async for piece in pieces:
                        yield piece
                await asyncio.sleep(0)  # a long replay must not keep the loop to itself
                if not self._waiting and not self.ending:
                    stream.writable()
        finally:
            self._drop()
            stream.closed(self.cause)

    def send(self, *parts: bytes) -> AsyncGenerator[bytes]:
        """A whole response's body, in pieces. It is counted until it is sent or the request's task ends."""
        for part in parts:
            self.write(part)
        after_task(self._drop)
        return self._pieces()

    def evict(self) -> None:
        self._cut_off("evicted")

    def _cut_off(self, cause: str) -> None:
        self.cause = cause
        self._drop()
        reset(self._transport)

    def _drop(self) -> None:
        self._waiting.clear()
        self.close()
        BUDGET.release(self)

    async def _pieces(self) -> AsyncGenerator[bytes]:
        """Yield all that waits, and cut the connection off if a piece takes longer than the stall limit."""
        loop, waiting = asyncio.get_running_loop(), self._waiting
        while waiting:
            for at in range(0, len(waiting[0]), PIECE_BYTES):
                stall = loop.call_later(self._stall_seconds, self._cut_off, "stalled")
                try:
                    yield waiting[0][at : at + PIECE_BYTES]
                finally:
                    stall.cancel()
                if not waiting or self._transport.is_closing():
                    # Quart is about to cancel us. Ending now would pass for a whole response.
                    self._drop()
                    await loop.create_future()
                BUDGET.moved(self, PIECE_BYTES)
            waiting.popleft()
        BUDGET.release(self)


def after_task(callback: Callable[[], None]) -> None:
    if (task := asyncio.current_task()) is not None:
        task.add_done_callback(lambda _: callback())


def reset(transport: asyncio.WriteTransport) -> None:
    if (raw := transport.get_extra_info("socket")) is not None:
        discard_unsent(raw)
    with suppress(RuntimeError):
        transport.abort()
