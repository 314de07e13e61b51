"""Gives connections to Hypercorn. The one module that uses its undocumented classes.

Hypercorn's own `serve()` is never called: it wants to own the listener, and its shutdown waits for
every open stream.
"""

import asyncio
import logging
import socket
from contextlib import suppress
from typing import Any

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.protocol import h2, h11
from hypercorn.protocol.events import Body, Data, Event, StreamClosed
from hypercorn.protocol.ws_stream import WSStream
from quart import Quart

from ..limits import Limits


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

    async def app_send(self, message: Any) -> None:
        if self.closed or not self.handshake.accepted:
            self.handshake.extensions = None
            await super().app_send(message)
        elif message is None:
            await self.send(StreamClosed(stream_id=self.stream_id))
        elif message["type"] == "websocket.send":
            await self.send(Data(stream_id=self.stream_id, data=message["bytes"]))


h11.WSStream = h2.WSStream = _BytePipe  # type: ignore[attr-defined]


class Hypercorn:
    def __init__(self, app: Quart, limits: Limits) -> None:
        self._app = ASGIWrapper(app)
        self._context = WorkerContext(max_requests=None)
        self._config = config = Config()
        config.errorlog = logging.getLogger("hypercorn")
        config.include_server_header = False
        config.keep_alive_timeout = limits.request_seconds  # it also bounds the time to send a head
        config.keep_alive_max_requests = 2**62
        config.h11_max_incomplete_size = limits.url_bytes + limits.header_bytes
        self._open: dict[asyncio.Task[None], asyncio.WriteTransport | None] = {}

    def __len__(self) -> int:
        return len(self._open)

    def take(self, connection: socket.socket, unread: bytes = b"") -> None:
        task = asyncio.create_task(self._serve(connection, unread))
        self._open[task] = None
        task.add_done_callback(self._open.pop)

    async def _serve(self, connection: socket.socket, unread: bytes) -> None:
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader()
        reader.feed_data(unread)
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection)
        except OSError:
            connection.close()
            return
        if (task := asyncio.current_task()) is not None:
            self._open[task] = transport
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        state = {"transport": transport}  # Hypercorn has no send timeout, so the app enforces ours
        try:
            await TCPServer(self._app, loop, self._config, self._context, state, reader, writer).run()
        except Exception as error:
            logging.getLogger("hypercorn").debug("a connection failed: %r", error)
        finally:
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
