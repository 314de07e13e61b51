"""The ASGI lane's connections: takes them in, and ends them as the process stops."""

import asyncio
import logging
import socket
from functools import partial

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config

from tailrace_shared.http.tcp import Accepted

from .app import App
from .connection import Connection
from .patches import Http1

logger = logging.getLogger("hypercorn")

_HEAVY_A_TURN = 8  # large reads and closings in one turn of the loop


class AsgiLane:
    def __init__(self, app: App) -> None:
        self._service = app.service
        self._context = WorkerContext(max_requests=None)
        config = Config()
        config.errorlog = logger
        config.include_server_header = False
        config.keep_alive_max_requests = 2**62
        config.h11_max_incomplete_size = app.service.most_header_bytes
        self._make_http = partial(Http1, ASGIWrapper(app), config, self._context)
        self._pace = asyncio.Semaphore(_HEAVY_A_TURN)
        self._open: dict[asyncio.Task[None], Connection] = {}

    def __len__(self) -> int:
        return len(self._open)

    def accept(self, accepted: Accepted) -> None:
        for raw, _ in accepted:
            self.take(socket.socket(fileno=raw.detach()), b"")

    def take(self, raw: socket.socket, unread: bytes) -> None:
        """`unread` is what the fast lane has read from the socket, and not served."""
        connection = Connection(self._service, self._pace, unread)
        task = asyncio.create_task(self._serve(connection, raw))
        self._open[task] = connection
        task.add_done_callback(self._open.pop)

    async def _serve(self, connection: Connection, raw: socket.socket) -> None:
        try:
            await connection.serve(raw, self._make_http)
        except Exception as error:
            logger.debug("a connection failed: %r", error)

    async def stop(self, grace: float) -> None:
        await self._context.terminated.set()  # no connection is kept alive from now on
        for connection in self._open.values():
            connection.close_if_idle()
        if self._open:
            await asyncio.wait(self._open, timeout=grace)
        for task in self._open:
            task.cancel()
        if self._open:
            await asyncio.wait(self._open, timeout=1)
