"""Gives connections to Hypercorn. The one module that uses its undocumented classes.

Hypercorn's own `serve()` is never called: it wants to own the listener, and its shutdown waits for
every open stream.
"""

import asyncio
import logging
import socket
from contextlib import suppress

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.protocol import ws_stream
from quart import Quart
from wsproto.extensions import PerMessageDeflate

from ..limits import Limits


class _NoDeflate(PerMessageDeflate):
    """Compression would cost each client its own encoding, and let a small frame unpack to a huge one."""

    def accept(self, offer: str) -> None:
        return None


ws_stream.PerMessageDeflate = _NoDeflate  # type: ignore[attr-defined]  # there is no setting for it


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
        config.websocket_max_message_size = limits.frame_bytes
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
        state = {"abort": transport.abort}  # Hypercorn has no send timeout, so the app enforces ours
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
