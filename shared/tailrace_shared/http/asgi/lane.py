"""Runs the Quart app on Hypercorn, one admitted request at a time.

Hypercorn's server is not used: it must own the listener, its shutdown waits for every open stream, and its
buffers would escape the budget. `HTTPStream` is not documented, so Hypercorn's minor version is pinned.
"""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.task_group import TaskGroup
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.protocol import events
from hypercorn.protocol.http_stream import HTTPStream
from quart import Blueprint

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response
from tailrace_shared.http.routes import Route, Service
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.websocket import handshake

from .app import TABLE_PATH, create_app
from .parser import objection

_HOST = {b"host": b"tailrace"}  # Quart's router fails on odd hosts
_SET_BY_THE_CONNECTION = (b"content-length", b"date")
_NEVER_SENT = Response(204)  # ends a view whose client has left, or has been given a stream


class AsgiLane:
    def __init__(self, service: Service, blueprints: Iterable[Blueprint]) -> None:
        self.service = service
        self.app = create_app(blueprints)
        self.tasks: set[asyncio.Task[None]] = set()
        config = Config()
        config.errorlog = logging.getLogger("hypercorn")
        self._new_stream = partial(HTTPStream, ASGIWrapper(self.app), config, WorkerContext(None))
        self._blueprint = Route(b"", b"", partial(self._start, None))
        service.other_routes = self._blueprint_routes
        service.other_paths = {rule.rule.encode() for rule in self.app.url_map.iter_rules()}

    def admit(self, request: Request, block_bytes: int) -> tuple[Route, int] | Response:
        """As `Service.admit`, but the route is called from Quart's view."""
        verdict = objection(request) or self.service.admit(request, block_bytes)
        if request.websocket and not request.handshake_judged:
            verdict = handshake.objection(request) or verdict
        if isinstance(verdict, Response) or verdict[0] is self._blueprint:
            return verdict
        route, most = verdict
        return Route(route.method, route.path, partial(self._start, route)), most

    def _blueprint_routes(self, path: bytes) -> dict[bytes, Route]:
        if not path.startswith(b"/") or path.startswith(b"//"):  # the router would mend these
            return {}
        methods = self.app.url_map.bind("").allowed_methods(path.decode())
        return {method.encode(): self._blueprint for method in sorted(methods) if method != "HEAD"}

    def _start(self, route: Route | None, request: Request) -> Pending:
        """Without a `route` from the table, a blueprint answers."""
        pending = Pending()
        pieces: list[bytes] = []  # of the response's body
        state: Any = {}
        if route is None:
            # The connection drops the body of the answer to a HEAD, and needs its length.
            method = "GET" if request.method == b"HEAD" else request.method.decode()
            target, headers = request.target, request.headers | _HOST
        else:
            method, target, headers = "GET", TABLE_PATH.encode(), _HOST
            state["ask_table"] = partial(self._ask_table, route, request, pending, pieces)
        start = events.Request(0, list(headers.items()), "1.1", method, target, state)
        task = asyncio.create_task(self._run(start, request.peer, pending, pieces))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return pending

    async def _run(self, start: events.Request, peer: str, pending: Pending, pieces: list[bytes]) -> None:
        response = Response(500)

        async def collect(event: events.Event) -> None:
            if isinstance(event, events.Response):
                kept = (field for field in event.headers if field[0] not in _SET_BY_THE_CONNECTION)
                response.status = event.status_code
                response.headers = b"".join(b"%b: %b\r\n" % field for field in kept)
            elif isinstance(event, events.Body):
                pieces.append(event.data)
            elif isinstance(event, events.StreamClosed):
                response.body, *response.rest = pieces or [b""]
                pending.resolve(response)
                await stream.handle(event)

        async with TaskGroup(asyncio.get_running_loop()) as tasks:
            stream = self._new_stream(tasks, False, (peer, 0), None, collect, 0)
            await stream.handle(start)
            await stream.handle(events.EndBody(0))

    async def _ask_table(
        self, route: Route, request: Request, pending: Pending, pieces: list[bytes]
    ) -> Response:
        """A stream is not sent through Quart: it takes the connection over, as on the fast lane."""
        answers: asyncio.Queue[Response | Stream] = asyncio.Queue()
        asked = Pending()
        asked.then(answers.put_nowait)
        asked.resolve(self.service.answer(route, request))

        def give_up() -> None:
            asked.abandon()
            answers.put_nowait(_NEVER_SENT)

        pending.abandoned = give_up
        if pending.gone:
            give_up()
        if isinstance(answer := await answers.get(), Response):
            pieces += (answer.body, *answer.rest)  # Hypercorn would copy a large message for each client
            return Response(answer.status, b"", answer.headers)
        pending.resolve(answer)
        return _NEVER_SENT
