"""The Quart app, which serves every route of a service. The fast lane takes the hot ones off its hands."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any

import quart
from websockets.frames import Opcode
from werkzeug.routing import BaseConverter

from .frames import Closing, payloads
from .http import Pending, Request, Response, Stream, refusal
from .routing import Service, too_large, too_slow
from .sockets import LINGER_SECONDS

_PIECE_BYTES = 64 * 1024  # small enough that a slow reader is seen to make progress


class _Anything(BaseConverter):
    """Quart's `path` merges slashes and mangles bad UTF-8, so the service reads the raw path itself."""

    regex = "(?s:.*)"
    part_isolating = False


class _Sink:
    """Holds one page at a time for the task that sends it, so the stream is always told to wait."""

    def __init__(self, stream: Stream, stall_seconds: float, abort: Callable[[], None]) -> None:
        self._stream = stream
        self._stall_seconds = stall_seconds
        self._abort = abort
        self._waiting: deque[bytes] = deque()
        self._wake = asyncio.Event()
        self._ending = False

    def write(self, data: bytes) -> bool:
        if not self._ending:
            self._waiting.append(data)
            self._wake.set()
        return False

    def close(self) -> None:
        self._ending = True
        self._wake.set()

    async def pieces(self, split: Callable[[bytes], Any]) -> AsyncIterator[Any]:
        """Attach the stream, and yield what it writes until it closes."""
        loop = asyncio.get_running_loop()
        try:
            self._stream.attach(self)
            while self._waiting or not self._ending:
                await self._wake.wait()
                self._wake.clear()
                while self._waiting:
                    for piece in split(self._waiting.popleft()):
                        stall = loop.call_later(self._stall_seconds, self._abort)
                        try:
                            yield piece
                        finally:
                            stall.cancel()
                await asyncio.sleep(0)  # a long replay must not keep the loop to itself
                if not self._waiting and not self._ending:
                    self._stream.writable()
        finally:
            self._ending = True
            self._stream.closed()


def build_app(name: str, service: Service, *, close_connections: bool) -> quart.Quart:
    """With `close_connections`, a proxy's next request comes on a new connection, and so to the fast lane."""
    app = quart.Quart(name, static_folder=None)
    app.config.update(RESPONSE_TIMEOUT=None, MAX_CONTENT_LENGTH=None, PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.merge_slashes = False
    app.url_map.converters["anything"] = _Anything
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
            response.headers["connection"] = "close"
        return response

    def refuse_early(request: Request, response: Response) -> quart.Response:
        if b"transfer-encoding" not in request.headers and not int(request.headers.get(b"content-length", 0)):
            return reply(request, response.status, response.headers, response.body)
        headers = response.headers + b"content-length: %d\r\n" % len(response.body)
        return reply(
            request, response.status, headers, _then_discard(response.body, quart.request.body), True
        )

    @app.errorhandler(404)
    @app.errorhandler(405)
    async def elsewhere(_: Exception) -> quart.Response:
        return await http("")

    @app.route("/<anything:_>", methods=["GET", "POST", "DELETE", "OPTIONS"])
    async def http(_: str) -> quart.Response:
        scope = quart.request.scope
        request, head_bytes = _request(scope)
        verdict = service.admit(request, head_bytes)
        if isinstance(verdict, Response):
            return refuse_early(request, verdict)
        route, most = verdict
        body = bytearray()
        try:
            async with asyncio.timeout(limits.request_seconds):
                async for chunk in quart.request.body:
                    body += chunk
                    if len(body) > most:
                        return refuse_early(request, refusal(too_large(most)))
        except TimeoutError:
            return refuse_early(request, refusal(too_slow(limits)))
        request.body = bytes(body)
        outcome = service.answer(route, request)
        if isinstance(outcome, Pending):
            outcome = await _wait(outcome)
        if isinstance(outcome, Response):
            if len(outcome.body) <= _PIECE_BYTES:
                return reply(request, outcome.status, outcome.headers, outcome.body)
            headers = outcome.headers + b"content-length: %d\r\n" % len(outcome.body)
            return reply(request, outcome.status, headers, sink(_Whole(outcome.body), scope).pieces(_cut))
        if request.method == b"HEAD":
            return reply(request, 200, outcome.headers, b"")
        return reply(request, 200, outcome.headers, sink(outcome, scope).pieces(_cut))

    @app.websocket("/<anything:_>")
    async def websocket(_: str) -> quart.Response | None:
        scope = quart.websocket.scope
        request, head_bytes = _request(scope)
        verdict = service.admit(request, head_bytes)
        outcome = verdict if isinstance(verdict, Response) else service.answer(verdict[0], request)
        if isinstance(outcome, Pending):
            outcome = await _wait(outcome)
        if isinstance(outcome, Response):
            return reply(request, outcome.status, outcome.headers, outcome.body)
        await quart.websocket.accept()
        await _converse(outcome, sink(outcome, scope), limits.frame_bytes)
        return None

    def sink(stream: Stream, scope: Mapping[str, Any]) -> _Sink:
        return _Sink(stream, limits.stall_seconds, scope["state"]["abort"])

    return app


class _Whole:
    """A large response as a stream, which puts it under the stall limit."""

    headers = b""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def attach(self, sink: Any) -> None:
        sink.write(self._body)
        sink.close()

    def writable(self) -> None: ...

    def received(self, message: bytes | None) -> None: ...

    def pinged(self, pong: bytes) -> None: ...

    def closed(self) -> None: ...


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
    peer = scope["client"][0] if scope.get("client") else ""
    return Request(method, target, headers, peer, scope["type"] == "websocket"), size


async def _wait(pending: Pending) -> Response:
    answered: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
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


def _cut(data: bytes) -> Any:
    return (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))


async def _converse(stream: Stream, sink: _Sink, most: int) -> None:
    websocket = quart.websocket

    async def listen() -> None:
        # Nothing here waits for us, so Quart's unbounded queue of messages stays empty.
        while True:
            message = await websocket.receive()
            text = message.encode() if isinstance(message, str) else None
            if text is not None and len(text) > most:  # Hypercorn counts characters
                await websocket.close(Closing.TOO_LARGE, f"a message may have {most} bytes")
                return sink.close()
            stream.received(text)

    listener = asyncio.create_task(listen())
    pieces = sink.pieces(payloads)
    try:
        async for opcode, payload in pieces:
            if opcode == Opcode.CLOSE:
                await websocket.close(int.from_bytes(payload[:2]), payload[2:].decode())
                await asyncio.sleep(LINGER_SECONDS)  # the client's own close cancels this
                return
            await websocket.send(payload.decode())
    finally:
        listener.cancel()
        await pieces.aclose()  # type: ignore[attr-defined]
