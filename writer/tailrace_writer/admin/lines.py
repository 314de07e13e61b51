"""An answer in NDJSON that is written while its work goes on, no faster than the caller reads it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec import Struct, field

from tailrace_shared.http.response import NO_STORE
from tailrace_shared.http.routes import as_problem
from tailrace_shared.http.stream import Sink, chunk
from tailrace_shared.model import jsontext

_HEADERS = b"content-type: application/x-ndjson\r\nx-accel-buffering: no\r\n" + NO_STORE


class Lines(Struct, eq=False):
    """The work stops if the caller leaves. After each `seconds` of silence, `heartbeat()` is written."""

    work: AsyncGenerator[bytes]  # gives whole lines
    heartbeat: Callable[[], bytes]
    seconds: float
    tasks: set[asyncio.Task[None]]  # those that a writer which stops gives time to finish
    headers: bytes = _HEADERS
    _task: asyncio.Task[None] | None = None
    _timer: asyncio.TimerHandle | None = None
    _room: asyncio.Event = field(default_factory=asyncio.Event)

    def attach(self, sink: Sink, chunked: bool) -> None:
        self._task = asyncio.create_task(self._run(sink, chunked))
        self.tasks.add(self._task)
        self._task.add_done_callback(self.tasks.discard)

    async def _run(self, sink: Sink, chunked: bool) -> None:
        def write(data: bytes) -> None:
            self._stop_timer()
            self._timer = asyncio.get_running_loop().call_later(self.seconds, lambda: write(self.heartbeat()))
            if sink.write(chunk(data) if chunked else data):
                self._room.set()
            else:
                self._room.clear()

        write(b"")  # sends the headers
        try:
            async with aclosing(self.work):
                async for lines in self.work:
                    write(lines)
                    await self._room.wait()
        except Exception as error:
            write(jsontext.encode({"error": as_problem(error).fields()}) + b"\n")
            sink.trailer = b""  # without its last chunk, no client takes the body for a whole one
        finally:
            self._stop_timer()
            sink.close()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def writable(self) -> None:
        self._room.set()

    def received(self, message: bytes, binary: bool) -> None:
        """Only a WebSocket's client can speak."""

    def pinged(self, pong: bytes) -> None:
        """Only a WebSocket's client can speak."""

    def closed(self, reason: str) -> None:
        if self._task is not None:
            self._task.cancel()
