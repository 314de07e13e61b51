"""Gives connections to Hypercorn. The one module that uses its undocumented classes.

Hypercorn's own `serve()` is never called: it wants to own the listener, and its shutdown waits for
every open stream.
"""

import asyncio
import logging
import socket
from contextlib import suppress
from typing import Any, cast

from h11 import DONE, IDLE, MUST_CLOSE, NEED_DATA, SEND_RESPONSE, SERVER, Connection, RemoteProtocolError
from h11 import Request as RequestHead
from hypercorn import protocol as protocols
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.tcp_server import MAX_RECV, TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.events import Closed, RawData
from hypercorn.protocol import h11, ws_stream
from hypercorn.protocol.events import Body, Data, Event, StreamClosed
from hypercorn.protocol.events import Response as ResponseHead
from hypercorn.protocol.ws_stream import Handshake, WSStream
from quart import Quart

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.fast.sockets import LINGER_SECONDS, Accepted
from tailrace_shared.http.half_closing import PROBE, PROBE_SECONDS, was_reset
from tailrace_shared.http.parser import BLANK, answering, date_line
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.http.routes import Service, too_slow
from tailrace_shared.model.problems import Problem

from .sink import reset

_BUFFER_BYTES = 16 * 1024  # in each direction; past this, whoever adds to it waits
_HEAVY_A_TURN = 8  # large reads and closings


class _BytePipe(WSStream):
    """Leaves a WebSocket's frames to us once Hypercorn has shaken hands, so both lanes treat them alike.

    Hypercorn's own handling sends no close code for a broken frame, counts sizes in characters, answers any
    flood of pings, and always compresses, which costs each client its own encoding of every message.
    """

    async def handle(self, event: Event) -> None:
        if not isinstance(event, Body | Data) or self.closed or not self.handshake.accepted:
            await super().handle(event)
        elif self.app_put is not None and event.data:
            await self.app_put({"type": "websocket.receive", "bytes": bytes(event.data)})
            if len(event.data) > _BUFFER_BYTES // 4:  # Quart holds each message until the next one comes
                await self.app_put({"type": "websocket.receive", "text": "ignored"})

    async def app_send(self, message: Any) -> None:
        if self.closed or not self.handshake.accepted:
            self.handshake.extensions = None
            await super().app_send(message)
        elif message is None:
            await self.send(StreamClosed(stream_id=self.stream_id))
        elif message["type"] == "websocket.send":
            await self.send(Data(stream_id=self.stream_id, data=message["bytes"]))


class _Handshake(Handshake):
    def is_valid(self) -> bool:
        return True  # the app judges it, and says what is wrong


class _Parser(Connection):
    """Ignores what h11 would refuse: blank lines ahead of a request, and all that follows the last one."""

    def receive_data(self, data: bytes) -> None:
        if self.their_state is not MUST_CLOSE:
            super().receive_data(data)

    def next_event(self) -> Any:
        if self.their_state is IDLE:
            unread = self.trailing_data[0]
            self._receive_buffer.maybe_extract_at_most(len(unread) - len(unread.lstrip(BLANK)))
        event = NEED_DATA if self.their_state is MUST_CLOSE else super().next_event()
        if isinstance(event, RequestHead) and not event.http_version.startswith(b"1."):
            raise RemoteProtocolError("not HTTP/1", 505)
        return event


class _Http1(h11.H11Protocol):
    """Refuses with a problem document, as the fast lane does. Hypercorn's own refusals have no body."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.connection = _Parser(SERVER, max_incomplete_event_size=self.config.h11_max_incomplete_size)
        self.settled = asyncio.Event()  # the last request is answered, or its answer has no end

    async def stream_send(self, event: Event) -> None:
        await super().stream_send(event)
        if isinstance(event, ResponseHead) and b"content-length" not in dict(event.headers):
            self.settled.set()

    async def _close_stream(self) -> None:
        await super()._close_stream()
        self.settled.set()

    async def _check_protocol(self, event: Any) -> None:
        """Never switch to HTTP/2: Hypercorn buffers its streams without bound, and out of our sight."""

    async def _create_stream(self, request: Any) -> None:
        # A request that was still unread when we closed would be carried out, and never answered.
        if not self.connection_state["transport"].is_closing():
            self.settled.clear()
            await super()._create_stream(request)
            if isinstance(self.connection, _Parser):  # no WebSocket
                # While an offer to upgrade is open nothing is read, so a client could leave unnoticed.
                self.connection._cstate.pending_switch_proposals.clear()

    async def _send_error_response(self, status_code: int) -> None:
        state = self.connection_state
        if status_code == 431 and self.stream is None:
            response = state["service"].oversized(self.connection.trailing_data[0])
        elif status_code == 505:
            response = refusal(Problem("bad_request", "this server speaks HTTP/1.1, and not HTTP/2"))
        else:
            response = refusal(Problem("bad_request", "the request is not valid HTTP/1.1"))
        await self._close_stream()
        _last_words(state["transport"], response)
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(LINGER_SECONDS):
                while await state["reader"].read(64 * 1024):
                    pass


class _Server(TCPServer):
    _probed = False  # the start of the next response has gone ahead

    async def _read_data(self) -> None:
        """Hypercorn's own drops the request of a client that has only finished sending."""
        with suppress(OSError):
            while data := await self.reader.read(MAX_RECV):
                if len(data) > _BUFFER_BYTES:
                    await self._give_way()
                await self.protocol.handle(RawData(data))
                del data  # or an idle connection would keep its last read
                self.state["connection"].count(self._unparsed())
            await self._give_way()
            if isinstance(http := self.protocol.protocol, _Http1) and http.stream is not None:
                await self._see_through(http)
        await self.protocol.handle(Closed())
        self.writer.close()
        await self.idle_task.stop()

    async def _give_way(self) -> None:
        """A request takes a dozen turns of the loop, so a crowd that uploads or leaves must not fill them."""
        async with self.state["pace"]:
            await asyncio.sleep(0)

    def _unparsed(self) -> int:
        http = self.protocol.protocol
        if isinstance(http, _Http1) and isinstance(http.connection, _Parser):  # unless upgraded
            return len(http.connection._receive_buffer)
        return 0

    async def _see_through(self, http: _Http1) -> None:
        """Wait until a whole request has its answer, or its client turns out to have left."""
        while http.connection.their_state in (DONE, MUST_CLOSE) and not http.settled.is_set():
            try:
                await asyncio.wait_for(http.settled.wait(), PROBE_SECONDS)
            except TimeoutError:
                if self.writer.is_closing() or was_reset(self.writer.get_extra_info("socket")):
                    return
                if http.connection.our_state is SEND_RESPONSE and not self._probed:
                    self._probed = True
                    self.writer.write(PROBE)

    async def protocol_send(self, event: Any) -> None:
        if self._probed and isinstance(event, RawData):
            event, self._probed = RawData(event.data.removeprefix(PROBE)), False
        await super().protocol_send(event)

    async def _initiate_server_close(self) -> None:
        """Called when a connection has been idle too long, or is idle as the process stops."""
        if isinstance(http := self.protocol.protocol, _Http1):
            if http.stream is not None:
                return  # a request came in just now
            if http.connection.trailing_data[0].strip() and not self.context.terminated.is_set():
                _last_words(self.state["transport"], refusal(too_slow(self.state["service"].limits)))
        await super()._initiate_server_close()


def _last_words(transport: asyncio.WriteTransport, response: Response) -> None:
    with suppress(OSError, RuntimeError):
        head = answering(response.status, response.headers, len(response.body))
        transport.write(b"%b%bconnection: close\r\n\r\n%b" % (head, date_line(), response.body))
        transport.write_eof()


class _Connection(asyncio.StreamReaderProtocol):
    """Ends its task when it is lost. Hypercorn would wait for ever on a request sent ahead of its turn."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self.task = asyncio.current_task()
        self._reader = reader
        self._unparsed = 0  # bytes that Hypercorn has read, of a head that is not finished
        self._unsent = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._ours = cast(asyncio.Transport, transport)
        self._ours.set_write_buffer_limits(_BUFFER_BYTES)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self.count(self._unparsed)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unsent = self._ours.get_write_buffer_size()
        self.count(self._unparsed)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent = 0
        self.count(self._unparsed)

    def count(self, unparsed: int) -> None:
        """Tell the budget what waits in the connection's own buffers."""
        self._unparsed = unparsed
        size = unparsed + len(self._reader._buffer) + self._unsent  # type: ignore[attr-defined]
        if size and not self._ours.is_closing():
            BUDGET.hold(self, size)
        else:
            BUDGET.release(self)

    def evict(self) -> None:
        reset(self._ours)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        BUDGET.release(self)
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self._end)

    def _end(self) -> None:
        if self.task is not None:
            self.task.cancel()


h11.WSStream = _BytePipe  # type: ignore[attr-defined]
ws_stream.Handshake = _Handshake  # type: ignore[misc]
protocols.H11Protocol = _Http1  # type: ignore[attr-defined, assignment]


class Hypercorn:
    def __init__(self, app: Quart, service: Service) -> None:
        limits = service.limits
        self._service = service
        self._app = ASGIWrapper(app)
        self._context = WorkerContext(max_requests=None)
        self._config = config = Config()
        config.errorlog = logging.getLogger("hypercorn")
        config.include_server_header = False
        config.keep_alive_timeout = limits.request_seconds  # it also bounds the time to send a head
        config.keep_alive_max_requests = 2**62
        config.h11_max_incomplete_size = limits.url_bytes + limits.header_bytes
        self._pace = asyncio.Semaphore(_HEAVY_A_TURN)
        self._open: dict[asyncio.Task[None], asyncio.WriteTransport | None] = {}

    def __len__(self) -> int:
        return len(self._open)

    def accept(self, accepted: Accepted) -> None:
        """Take connections straight from a listener."""
        for raw, _ in accepted:
            self.take(socket.socket(raw.family, raw.type, raw.proto, raw.detach()))

    def take(self, connection: socket.socket, unread: bytes = b"") -> None:
        task = asyncio.create_task(self._serve(connection, unread))
        self._open[task] = None
        task.add_done_callback(self._open.pop)

    async def _serve(self, connection: socket.socket, unread: bytes) -> None:
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(_BUFFER_BYTES)
        reader.feed_data(unread)
        protocol = _Connection(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection)
        except OSError:
            connection.close()
            return
        if (task := asyncio.current_task()) is not None:
            self._open[task] = transport
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        # Hypercorn has no send timeout, so the app enforces ours on the transport.
        state = {"transport": transport, "reader": reader, "service": self._service}
        state |= {"connection": protocol, "pace": self._pace}
        try:
            await _Server(self._app, loop, self._config, self._context, state, reader, writer).run()
        except Exception as error:
            logging.getLogger("hypercorn").debug("a connection failed: %r", error)
        finally:
            protocol.task = None
            transport.abort()

    async def stop(self, grace: float) -> None:
        await self._context.terminated.set()
        if self._open:
            await asyncio.wait(self._open, timeout=grace)
        for task, transport in self._open.items():
            task.cancel()
            if transport is not None:
                with suppress(RuntimeError):
                    transport.abort()
        if self._open:
            await asyncio.wait(self._open, timeout=1)
