"""The Quart app, which serves every route of a service. The fast lane takes the hot ones off its hands."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import anyio
import quart

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.budget import BUDGET, USUAL_HEAD_BYTES, USUAL_HEADERS, evicted
from tailrace_shared.http.fast.sockets import LINGER_SECONDS
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response, refusal
from tailrace_shared.http.routes import Service, too_large, too_slow
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.websocket import handshake
from tailrace_shared.http.websocket.inbox import Inbox
from tailrace_shared.model.problems import Problem

from .sink import PIECE_BYTES, PageSink, reset

_HEADER_BYTES = 160  # what each copy of a parsed header takes beside its text

# Quart 0.23, which Python 3.13 gets, raises this in a reader as well as cancelling the handler.
_ClientGone: type[Exception] = getattr(quart.wrappers, "ClientDisconnectedError", ConnectionError)


class _App(quart.Quart):
    """Quart's router merges slashes, mangles bad UTF-8 and fails on odd targets and hosts.

    So it is shown one address for every request, and the service reads the one that was sent.
    """

    async def asgi_app(self, scope: Any, receive: Any, send: Any) -> None:
        if "path" in scope:
            headers = [(name, b"tailrace" if name == b"host" else value) for name, value in scope["headers"]]
            scope = scope | {"path": "/", "query_string": b"", "headers": headers, "sent": scope}
        await super().asgi_app(scope, receive, send)


def build_app(name: str, service: Service, *, close_connections: bool) -> quart.Quart:
    """With `close_connections`, a proxy's next request comes on a new connection, and so to the fast lane."""
    app = _App(name, static_folder=None)
    app.config.update(RESPONSE_TIMEOUT=None, MAX_CONTENT_LENGTH=None, PROVIDE_AUTOMATIC_OPTIONS=False)
    limits = service.limits

    def reply(request: Request, status: int, headers: bytes, body: Any, last: bool = False) -> quart.Response:
        lines = (headers + service.cors(request)).decode("latin-1").splitlines()
        response = quart.Response(body, status)
        response.headers.remove("content-type")
        response.headers.extend(
            [(name, value) for name, _, value in (line.partition(": ") for line in lines)]
        )
        if status in (204, 304):
            response.headers.remove("content-length")
        if last or close_connections:
            response.headers.add("connection", "close")
        return response

    def refuse_early(request: Request, response: Response) -> quart.Response:
        if b"transfer-encoding" not in request.headers and not request.length:
            return reply(request, response.status, response.headers, response.body)
        headers = response.headers + b"content-length: %d\r\n" % len(response.body)
        return reply(
            request, response.status, headers, _then_discard(response.body, quart.request.body), True
        )

    @app.errorhandler(405)
    async def elsewhere(_: Exception) -> quart.Response:
        return await http()

    @app.route("/", methods=["GET", "POST", "DELETE", "OPTIONS"])
    async def http() -> quart.Response:
        scope = _sent(quart.request.scope)
        request, head_bytes = _request(scope)
        verdict = _ambiguity(request, scope["http_version"]) or service.admit(request, head_bytes)
        if isinstance(verdict, Response):
            return refuse_early(request, verdict)
        route, most = verdict
        try:
            request.body = await _Upload().read(most, limits)
        except Problem as problem:
            return refuse_early(request, refusal(problem))
        outcome = service.answer(route, request)
        if isinstance(outcome, Pending):
            outcome = await _wait(outcome)
        if isinstance(outcome, Response):
            if len(outcome.body) <= PIECE_BYTES and not outcome.rest:
                return reply(request, outcome.status, outcome.headers, outcome.body)
            headers = outcome.headers + b"content-length: %d\r\n" % outcome.length()
            return reply(request, outcome.status, headers, sink(scope).send(outcome.body, *outcome.rest))
        if request.method == b"HEAD":
            endless = reply(request, 200, outcome.headers, b"")
            endless.headers.remove("content-length")
            return endless
        return reply(request, 200, outcome.headers, sink(scope).carry(outcome))

    @app.websocket("/")
    async def websocket() -> quart.Response | None:
        scope = _sent(quart.websocket.scope)
        request, head_bytes = _request(scope)
        verdict = handshake.objection(request, scope["http_version"]) or service.admit(request, head_bytes)
        outcome = verdict if isinstance(verdict, Response) else service.answer(verdict[0], request)
        if isinstance(outcome, Pending):
            outcome = await _wait(outcome)
        if isinstance(outcome, Response):
            return reply(request, outcome.status, outcome.headers, outcome.body)
        await quart.websocket.accept(subprotocol=handshake.subprotocol(request))
        await _converse(outcome, sink(scope), limits)
        return None

    def sink(scope: Mapping[str, Any]) -> PageSink:
        return PageSink(scope["state"]["transport"], limits.stall_seconds)

    return app


def _sent(scope: Mapping[str, Any]) -> Any:
    return scope["sent"]


def _request(scope: Mapping[str, Any]) -> tuple[Request, int]:
    """The request, and the size of its head as it would be written."""
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    method = scope.get("method", "GET").encode()
    headers: dict[bytes, bytes] = {}
    size = len(method) + len(target) + len(b"  HTTP/1.1\r\n\r\n")
    for name, value in scope["headers"]:
        headers[name] = headers[name] + b", " + value if name in headers else value
        size += len(name) + len(value) + len(b": \r\n")
    if target.startswith((b"http://", b"https://")):
        target = b"/" + b"".join(target.split(b"/", 3)[3:])
    if size > USUAL_HEAD_BYTES or len(scope["headers"]) > USUAL_HEADERS:
        _LargeHead(scope["state"]["transport"], size + _HEADER_BYTES * len(scope["headers"]))
    peer = scope["client"][0] if scope.get("client") else ""
    return Request(method, target, headers, peer, scope["type"] == "websocket"), size


def _ambiguity(request: Request, http_version: str) -> Response | None:
    """Refuse a body whose end a proxy may see elsewhere (RFC 9112, 6.1). The connection is then closed."""
    if b"transfer-encoding" in request.headers:
        if b"content-length" in request.headers:
            return refusal(Problem("bad_request", "send Content-Length or Transfer-Encoding, not both"))
        if http_version == "1.0":
            return refusal(Problem("bad_request", "HTTP/1.0 has no Transfer-Encoding"))
    return None


class _LargeHead:
    """Counted for as long as its request's task lasts: Hypercorn, Quart and the request each keep a copy."""

    def __init__(self, transport: asyncio.WriteTransport, size: int) -> None:
        self._transport = transport
        if (task := asyncio.current_task()) is not None:
            BUDGET.hold(self, 3 * size, excused=True)
            task.add_done_callback(lambda _: BUDGET.release(self))

    def evict(self) -> None:
        reset(self._transport)


class _Upload:
    """A request's body, while it comes in."""

    def __init__(self) -> None:
        self._body = bytearray()
        self._evicted = False

    async def read(self, most: int, limits: Limits) -> bytes:
        try:
            async with asyncio.timeout(limits.request_seconds) as self._deadline:
                async for chunk in quart.request.body:
                    self._body += chunk
                    if len(self._body) > most:
                        raise too_large(most)
                    BUDGET.hold(self, len(self._body))
            return bytes(self._body)
        except TimeoutError:
            raise evicted() if self._evicted else too_slow(limits) from None
        finally:
            self._body.clear()
            BUDGET.release(self)

    def evict(self) -> None:
        self._evicted = True
        if not self._deadline.expired():
            self._deadline.reschedule(0)


async def _wait(pending: Pending) -> Response | Stream:
    answered: asyncio.Future[Response | Stream] = asyncio.get_running_loop().create_future()
    pending.then(lambda response: None if answered.done() else answered.set_result(response))
    try:
        return await answered
    except asyncio.CancelledError:  # how Quart says that the client has gone
        pending.abandon()
        raise


async def _then_discard(answer: bytes, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield answer
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            async for _ in body:
                pass


async def _converse(stream: Stream, sink: PageSink, limits: Limits) -> None:
    """Our Hypercorn gives and takes a WebSocket's bytes as they are on the wire: see `handover`."""
    websocket, inbox = quart.websocket, Inbox(stream, sink, limits)

    async def listen() -> None:
        # Nothing here waits for us, so Quart's unbounded queue stays empty.
        try:
            with suppress(_ClientGone):
                while True:
                    data = await websocket.receive()
                    if isinstance(data, bytes) and not sink.ending:
                        inbox.feed(data)
        finally:
            inbox.clear()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(listen)
        async with aclosing(sink.carry(stream)) as pieces:
            async for piece in pieces:
                await websocket.send(piece)
        sink.finish()
        await asyncio.sleep(LINGER_SECONDS)  # the client's own closing cancels this
        tasks.cancel_scope.cancel()
