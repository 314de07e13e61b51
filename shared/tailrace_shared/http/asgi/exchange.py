"""One request on the ASGI lane: reads it for the route table, and gives Quart the table's answer."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import anyio
import quart

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.budget import BUDGET, USUAL_HEADER_BYTES, USUAL_HEADERS, evicted
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response, refusal
from tailrace_shared.http.routes import BLUEPRINT, Service, too_large, too_slow
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.tcp import LINGER_SECONDS
from tailrace_shared.http.websocket import handshake
from tailrace_shared.http.websocket.inbox import Inbox
from tailrace_shared.model.problems import Problem

from .sink import PIECE_BYTES, PageSink, after_task

_HEADER_BYTES = 160  # what each copy of a parsed header takes beside its text

# Quart 0.23, which Python 3.13 gets, raises this in a reader as well as cancelling the handler.
_ClientGone: type[Exception] = getattr(quart.wrappers, "ClientDisconnectedError", ConnectionError)


class Exchange:
    def __init__(self, scope: Mapping[str, Any], service: Service, keep_alive: bool) -> None:
        self._service = service
        self._keep_alive = keep_alive
        self._connection = scope["state"]["connection"]
        request, size = _request(scope)
        self.request = request
        if size > USUAL_HEADER_BYTES or len(scope["headers"]) > USUAL_HEADERS:
            # Hypercorn, Quart and the request each keep a copy.
            BUDGET.hold(self, 3 * (size + _HEADER_BYTES * len(scope["headers"])), excused=True)
            after_task(lambda: BUDGET.release(self))
        objection = handshake.objection if request.websocket else _ambiguity
        self._verdict = objection(request, scope["http_version"]) or service.admit(request, size)
        self.is_for_blueprint = isinstance(self._verdict, tuple) and self._verdict[0] is BLUEPRINT

    async def answer(self) -> quart.Response | None:
        """None leaves the answer to a blueprint."""
        if isinstance(self._verdict, Response):
            return self._refuse_early(self._verdict)
        try:
            self.request.body = await _Upload().read(self._verdict[1], self._service.limits)
        except Problem as problem:
            return self._refuse_early(refusal(problem))
        if self.is_for_blueprint:
            return None
        outcome = await self._outcome()
        if isinstance(outcome, Response):
            if len(outcome.body) <= PIECE_BYTES and not outcome.rest:
                return as_quart(outcome)
            return as_quart(outcome, self._sink().send(outcome.body, *outcome.rest))
        stream = as_quart(Response(200, b"", outcome.headers))
        del stream.headers["content-length"]
        if self.request.method != b"HEAD":
            stream.response = stream.iterable_body_class(self._sink().carry(outcome))
            self._connection.settled.set()
        return stream

    async def converse(self) -> quart.Response | None:
        """Refuse a WebSocket, or carry it to its end. `patches` leaves its framing to us."""
        outcome = await self._outcome()
        if isinstance(outcome, Response):
            return self.finish(as_quart(outcome))
        await quart.websocket.accept(subprotocol=handshake.subprotocol(self.request))
        sink = self._sink()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_listen, Inbox(outcome, sink, self._service.limits), sink)
            async with aclosing(sink.carry(outcome)) as pieces:
                async for piece in pieces:
                    await quart.websocket.send(piece)
            with suppress(OSError, RuntimeError):
                self._connection.transport.write_eof()
            await asyncio.sleep(LINGER_SECONDS)  # the client's own closing cancels this
            tasks.cancel_scope.cancel()
        return None

    def finish(self, response: quart.Response) -> quart.Response:
        """Add what every answer has, a blueprint's too."""
        response.headers.extend(_fields(self._service.cors(self.request)))
        if not self._keep_alive and "close" not in response.headers.getlist("connection"):
            response.headers.add("connection", "close")
        return response

    def evict(self) -> None:
        self._connection.evict()

    def _sink(self) -> PageSink:
        return PageSink(self._connection.transport, self._service.limits.stall_seconds)

    async def _outcome(self) -> Response | Stream:
        if isinstance(self._verdict, Response):
            return self._verdict
        outcome = self._service.answer(self._verdict[0], self.request)
        if not isinstance(outcome, Pending):
            return outcome
        answered: asyncio.Future[Response | Stream] = asyncio.get_running_loop().create_future()
        outcome.then(lambda answer: None if answered.done() else answered.set_result(answer))
        try:
            return await answered
        except asyncio.CancelledError:  # how Quart says that the client has gone
            outcome.abandon()
            raise

    def _refuse_early(self, response: Response) -> quart.Response:
        if b"transfer-encoding" not in self.request.headers and not self.request.length:
            return as_quart(response)
        last = as_quart(response, _then_discard(response.body, quart.request.body))
        last.headers.add("connection", "close")
        return last


def as_quart(response: Response, pieces: AsyncIterator[bytes] | None = None) -> quart.Response:
    """If `pieces` is given, the body is sent from it."""
    result = quart.Response(pieces or response.body, response.status)
    result.headers.clear()
    result.headers.extend(_fields(response.headers))
    if response.status not in (204, 304):
        result.content_length = response.length()
    return result


def _fields(lines: bytes) -> list[tuple[str, str]]:
    return [line.partition(": ")[::2] for line in lines.decode("latin-1").splitlines()]


def _request(scope: Mapping[str, Any]) -> tuple[Request, int]:
    """The request, and the size of its header block as it would be written."""
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    method = scope.get("method", "GET").encode()
    headers: dict[bytes, bytes] = {}
    size = len(method) + len(target) + len(b"  HTTP/1.1\r\n\r\n")
    for name, value in scope["headers"]:
        headers[name] = headers[name] + b", " + value if name in headers else value
        size += len(name) + len(value) + len(b": \r\n")
    if target.startswith((b"http://", b"https://")):
        target = b"/" + b"".join(target.split(b"/", 3)[3:])
    return Request(method, target, headers, scope["client"][0], scope["type"] == "websocket"), size


def _ambiguity(request: Request, http_version: str) -> Response | None:
    """Refuse a body whose end a proxy may see elsewhere (RFC 9112, 6.1). The connection is then closed."""
    if b"transfer-encoding" in request.headers:
        if b"content-length" in request.headers:
            return refusal(Problem("bad_request", "send Content-Length or Transfer-Encoding, not both"))
        if http_version == "1.0":
            return refusal(Problem("bad_request", "HTTP/1.0 has no Transfer-Encoding"))
    return None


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


async def _then_discard(answer: bytes, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield answer
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            async for _ in body:
                pass


async def _listen(inbox: Inbox, sink: PageSink) -> None:
    """It never waits for anything else, so Quart's unbounded queue stays empty."""
    try:
        with suppress(_ClientGone):
            while True:
                data = await quart.websocket.receive()
                if isinstance(data, bytes) and not sink.ending:
                    inbox.feed(data)
    finally:
        inbox.clear()
