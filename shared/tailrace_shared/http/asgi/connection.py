"""One connection on the ASGI lane: carries bytes between the socket and Hypercorn's HTTP/1.

Hypercorn's own server is not used. It must own the listener, its shutdown waits for every open stream,
its buffers would escape the budget, and it drops the request of a client that has only finished sending.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from h11 import DONE, MUST_CLOSE, SEND_RESPONSE
from hypercorn.asyncio.task_group import TaskGroup
from hypercorn.events import Closed, Event, RawData, Updated

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.response import Response, date_line, header_block, refusal
from tailrace_shared.http.routes import Service, too_slow
from tailrace_shared.http.tcp import LINGER_SECONDS, PROBE, PROBE_SECONDS, was_reset
from tailrace_shared.model.problems import Problem

from .patches import Http1, InvalidHttpError
from .sink import reset

_BUFFER_BYTES = 16 * 1024  # in each direction; past this, whoever adds to it waits
_READ_BYTES = 64 * 1024


class Connection(asyncio.StreamReaderProtocol):
    def __init__(self, service: Service, pace: asyncio.Semaphore, unread: bytes) -> None:
        self._reader = asyncio.StreamReader(_BUFFER_BYTES)
        self._reader.feed_data(unread)
        super().__init__(self._reader)
        self.settled = asyncio.Event()  # the last request is answered, or its answer is a stream
        self._service = service
        self._pace = pace
        self._idle_timer: asyncio.TimerHandle | None = None
        self._probed = False  # the start of the next response has gone ahead
        self._unparsed = self._unsent = 0  # bytes in Hypercorn's parser, and in the transport
        self._task: asyncio.Task[None] | None = None

    async def serve(self, raw: socket.socket, make_http: Callable[..., Http1]) -> None:
        loop = asyncio.get_running_loop()
        try:
            client = raw.getpeername()[:2]
            await loop.connect_accepted_socket(lambda: self, raw)
        except OSError:
            raw.close()
            return
        self._writer = asyncio.StreamWriter(self.transport, self, self._reader, loop)
        self._task = asyncio.current_task()
        try:
            async with TaskGroup(loop) as tasks:
                self._http = make_http(tasks, {"connection": self}, False, client, None, self._send)
                self._set_idle(True)
                with suppress(OSError):
                    await self._read()
                await self._http.handle(Closed())
                self._close()
            await self._writer.wait_closed()
        finally:
            self._set_idle(False)
            self._task = None
            self.transport.abort()

    async def _read(self) -> None:
        try:
            while data := await self._reader.read(_READ_BYTES):
                if len(data) > _BUFFER_BYTES:
                    await self._give_way()
                await self._http.handle(RawData(data))
                del data  # or an idle connection would keep its last read
                self._unparsed = self._http.unparsed_bytes()
                self._count()
        except InvalidHttpError as error:
            await self._refuse(*error.args)
        else:
            await self._give_way()
            await self._wait_for_answer()

    async def _give_way(self) -> None:
        """A request takes a dozen turns of the loop, so a crowd that uploads or leaves must not fill them."""
        async with self._pace:
            await asyncio.sleep(0)

    async def _wait_for_answer(self) -> None:
        """After the input has ended: until a whole request is answered, or its client proves to be gone."""
        parser = self._http.connection
        while parser.their_state in (DONE, MUST_CLOSE) and not self.settled.is_set():
            try:
                await asyncio.wait_for(self.settled.wait(), PROBE_SECONDS)
            except TimeoutError:
                if self.transport.is_closing() or was_reset(self.transport.get_extra_info("socket")):
                    return
                if parser.our_state is SEND_RESPONSE and not self._probed:
                    self._probed = True
                    self.transport.write(PROBE)

    async def _refuse(self, status: int) -> None:
        if status == 431 and self._http.stream is None:
            response = self._service.oversized(self._http.connection.trailing_data[0])
        elif status == 505:
            response = refusal(Problem("bad_request", "this server speaks HTTP/1.1, and not HTTP/2"))
        else:
            response = refusal(Problem("bad_request", "the request is not valid HTTP/1.1"))
        await self._http.handle(Closed())
        self._write_last(response)
        async with asyncio.timeout(LINGER_SECONDS):
            while await self._reader.read(_READ_BYTES):
                pass

    async def _send(self, event: Event) -> None:
        if isinstance(event, RawData):
            data, self._probed = event.data.removeprefix(PROBE) if self._probed else event.data, False
            try:
                self.transport.write(data)
                await self._writer.drain()
            except (OSError, RuntimeError):
                await self._http.handle(Closed())
        elif isinstance(event, Updated):
            if not event.idle and self.transport.is_closing():
                raise ConnectionAbortedError  # or a request would be carried out, and never answered
            self._set_idle(event.idle)
        else:
            self._close()

    def _set_idle(self, idle: bool) -> None:
        """The time that a connection may be idle also bounds the time to send a header block."""
        if self._idle_timer is not None:
            self._idle_timer.cancel()
        if idle:
            seconds = self._service.limits.request_seconds
            self._idle_timer = asyncio.get_running_loop().call_later(seconds, self._time_out)
            self.settled.set()
        else:
            self._idle_timer = None
            self.settled.clear()

    def _time_out(self) -> None:
        if self._http.connection.trailing_data[0].strip():
            self._write_last(refusal(too_slow(self._service.limits)))
        self._close()

    def close_if_idle(self) -> None:
        if self._idle_timer is not None:
            self._close()

    def _write_last(self, response: Response) -> None:
        with suppress(OSError, RuntimeError):
            headers = header_block(response.status, response.headers, len(response.body))
            self.transport.write(b"%b%bconnection: close\r\n\r\n%b" % (headers, date_line(), response.body))
            self.transport.write_eof()

    def _close(self) -> None:
        self.settled.set()
        with suppress(OSError, RuntimeError):
            self.transport.write_eof()
        self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(_BUFFER_BYTES)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._count()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unsent = self.transport.get_write_buffer_size()
        self._count()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent = 0
        self._count()

    def _count(self) -> None:
        """Tell the budget what waits in the connection's own buffers."""
        size = self._unparsed + len(self._reader._buffer) + self._unsent  # type: ignore[attr-defined]
        if size and not self.transport.is_closing():
            BUDGET.hold(self, size)
        else:
            BUDGET.release(self)

    def evict(self) -> None:
        reset(self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        BUDGET.release(self)
        # Hypercorn would wait for ever on a request that was sent ahead of its turn.
        asyncio.get_running_loop().call_later(LINGER_SECONDS, lambda: self._task and self._task.cancel())
