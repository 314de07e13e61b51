"""A connection while it carries requests: reads each, calls its route, and writes the answer."""

import re
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from tailrace_shared.http.asgi.parser import H11Parser
from tailrace_shared.http.budget import BUDGET, REASON, SMALL_BYTES, USUAL_HEADER_BYTES, USUAL_HEADERS
from tailrace_shared.http.request import Request, options
from tailrace_shared.http.response import Pending, Response, header_block, refusal
from tailrace_shared.http.routes import Route
from tailrace_shared.http.stream import Stream
from tailrace_shared.model.problems import Problem

from .sockets import Socket
from .streaming import begin_stream

if TYPE_CHECKING:
    from .server import HttpServer

# A client that has left looks like one that has only finished sending, until something is sent to it.
# So the first bytes of a slow answer go ahead as a probe, and a client that has left replies with a reset.
_PROBE = b"HTTP/1.1 "
_PROBE_SECONDS = 0.25  # before the probe, and between checks for the reset
_AHEAD_BYTES = 16 * 1024  # of pipelined requests; past this we stop reading until they are served
_REQUESTS_A_TURN = 32
_HEADER_BYTES = 128  # what a parsed header takes beside its text
_BLOCK_END = re.compile(rb"\A[\0- ]|\n\r?\n")  # as h11 sees it: at once, if the first byte is not HTTP
_BLANK = b"\r\n"  # ignored ahead of a request, as some clients end a body with a blank line


class Requests(Struct, eq=False):
    """A request goes through three stages: `parse`, `call_route` and `reply`."""

    _server: "HttpServer"
    _socket: Socket
    _peer: str
    _buffer: bytes | bytearray
    _searched: int = 0  # how much of the buffer is known to hold no end of a header block
    _body_at: int = 0  # where in the buffer the request's header block ends
    _request: Request | None = None
    _route: Route | None = None
    _chunks: tuple[H11Parser, int] | None = None  # while a chunked body comes in, with its limit in bytes
    _pending: Pending | None = None
    _outcome: Response | Stream | None = None  # between `call_route` and `reply`
    _counted: bool = False  # the budget has an account for the buffer
    _probed: bool = False  # `_PROBE` has been sent for the next response

    @property
    def busy(self) -> bool:
        return self._request is not None or bool(self._buffer or self._socket.backlog) or self._socket.ending

    def carry_on(self) -> None:
        """Serve what a new connection has sent beyond its first request, and start its deadline."""
        if self._buffer:
            self.writable()
        if self._socket.owner is self:
            self._start_clock()

    def _start_clock(self) -> None:
        server, connection = self._server, self._socket
        seconds = _PROBE_SECONDS if connection.peer_done else server.service.limits.request_seconds
        server.sockets.deadlines[connection] = time.monotonic() + seconds

    def input_ended(self) -> None:
        """The requests that arrived whole are still answered."""
        if not self.busy:
            self._socket.abort()
            return
        self._socket.stop_reading()
        self._start_clock()
        self.writable()

    def data_received(self, data: bytes) -> None:
        if not self._buffer:
            self._buffer = data
            if self._request is None and self._socket.backlog is None and self._step() and not self._buffer:
                return  # as a rule it is one whole request, on a connection that was idle
            self.writable()
            if self._buffer and self._socket.owner is self:
                self._start_clock()  # the time spent idle does not count against this request
            return
        if isinstance(self._buffer, bytearray):
            self._buffer += data
        else:
            self._buffer = bytearray(self._buffer) + data
        self.writable()

    def writable(self) -> None:
        self._serve()
        self._count()

    def _serve(self) -> None:
        connection = self._socket
        for _ in range(_REQUESTS_A_TURN):
            if connection.owner is not self or connection.ending:
                return
            if self._pending is not None or connection.backlog is not None:
                if len(self._buffer) > _AHEAD_BYTES:
                    connection.read(False)
                return
            if not self._buffer or not self._step():
                if connection.owner is self and connection.peer_done:
                    connection.close()
                elif connection.owner is self:
                    connection.read(True)
                return
        connection.read(False)
        self._server.sockets.loop.call_soon(self.writable)

    def expired(self) -> None:
        connection = self._socket
        if connection.peer_done and connection.was_reset():
            connection.abort()
        elif connection.peer_done or connection.ending or self._pending or connection.backlog:
            # The delay is ours, or the stall limit covers it.
            if connection.peer_done and self._pending and not self._probed:
                self._probed = True
                connection.write(_PROBE)
            self._start_clock()
        elif self._buffer:
            seconds = self._server.service.limits.request_seconds
            detail = f"the request did not arrive within {seconds} seconds"
            self._respond(refusal(Problem("request_timeout", detail)), last=True)
        else:
            connection.abort()

    def closed(self) -> None:
        if self._pending is not None:
            self._pending.abandon()
        if self._counted:
            BUDGET.release(self)

    def evict(self) -> None:
        if self._pending is None and self._socket.backlog is None:
            self._respond(refusal(Problem("busy", REASON)), last=True)
        else:
            self._socket.evict()

    def _count(self) -> None:
        """Tell the budget of what has been read, and is not yet served."""
        size = len(self._buffer) + (self._chunks[0].held if self._chunks else 0)
        if (request := self._request) is not None and (
            self._body_at > USUAL_HEADER_BYTES or len(request.headers) > USUAL_HEADERS
        ):
            size += 2 * self._body_at + _HEADER_BYTES * len(request.headers)
        if size and self._socket.owner is self:
            self._counted = True
            BUDGET.hold(self, size, excused=self._pending is not None)
        elif self._counted:
            self._counted = False
            BUDGET.release(self)

    def _step(self) -> bool:
        """Serve the request at the front of the buffer, if it is all there."""
        if self._request is None and not self.parse():
            return False
        if self._route is None:
            return True  # answered from its headers alone, or only blank lines
        if not self.call_route():
            return False
        if self._outcome is not None:
            self.reply()
        return True

    def parse(self) -> bool:
        """Read and admit the header block at the front of the buffer, if it is all there."""
        server, buffer = self._server, self._buffer
        if buffer[0] in _BLANK:
            self._buffer = buffer.lstrip(_BLANK)
            return True
        most = server.service.most_header_bytes
        end = buffer.find(b"\r\n\r\n", self._searched, most + 4) + 4
        request = None
        if end >= 4 and server.fast_parser is not None:
            block = buffer[:end] if isinstance(buffer, bytes) else bytes(buffer[:end])
            request = self._request = server.fast_parser.parse(block, self._peer)
        if request is not None:
            verdict = server.service.admit(request, end)
        elif found := _BLOCK_END.search(buffer, self._searched, most + 4):
            verdict = self._admit_to_asgi(bytes(buffer[: (end := found.end())]))
            request = self._request
        else:
            self._searched = max(0, len(buffer) - 3)
            if len(buffer) > most:
                self._respond(server.service.oversized(bytes(buffer)), last=True)
            return False
        self._searched = 0
        if isinstance(verdict, tuple):
            self._route, self._body_at = verdict[0], end
        else:
            self._buffer = buffer[end:]
            # A body that we will not read leaves no way to find the next request.
            last = request is None or request.length > 0 or b"transfer-encoding" in request.headers
            self._respond(verdict, last)
        return True

    def _admit_to_asgi(self, block: bytes) -> tuple[Route, int] | Response:
        try:
            parser = H11Parser(block, self._peer, self._server.service.most_header_bytes)
        except Problem as problem:
            return refusal(problem)
        self._request = parser.request
        if parser.expects_continue:
            self._socket.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        verdict = self._server.asgi.admit(parser.request, len(block))
        if isinstance(verdict, tuple) and b"transfer-encoding" in parser.request.headers:
            self._chunks = parser, verdict[1]
        return verdict

    def _read_chunks(self, parser: H11Parser, most: int) -> bool:
        """Move the chunks from the buffer to the parser, and say whether the body has ended."""
        try:
            following = parser.read_chunks(bytes(self._buffer[self._body_at :]), most)
        except Problem as problem:
            self._respond(refusal(problem), last=True)
            return False
        self._buffer = self._buffer[: self._body_at] + (following or b"")
        if following is not None:
            self._chunks = None
        return following is not None

    def call_route(self) -> bool:
        """Give the request to its route, if its body is all there."""
        request, route = self._request, self._route
        if request is None or route is None or (self._chunks and not self._read_chunks(*self._chunks)):
            return False
        end = self._body_at + request.length
        if len(self._buffer) < end:
            return False
        if request.length:
            request.body = bytes(self._buffer[self._body_at : end])
        self._buffer = self._buffer[end:]
        if self._counted:  # the next request's time starts now
            self._counted = False
            BUDGET.release(self)
        outcome = self._server.service.answer(route, request)
        if isinstance(outcome, Pending):
            self._pending, self._route = outcome, None  # a location's route would add a quarter to a poll
            if self._body_at > USUAL_HEADER_BYTES or len(request.headers) > USUAL_HEADERS:
                self._count()
            outcome.then(self._resolved)
        else:
            self._outcome = outcome
        return True

    def reply(self) -> None:
        request, outcome, self._outcome = self._request, self._outcome, None
        if request is None or outcome is None:
            return
        if isinstance(outcome, Response):
            self._respond(outcome)
        elif request.method == b"HEAD":
            self._respond(Response(200, b"", outcome.headers), endless=True)
        elif self._socket.peer_done:
            self._socket.close()  # a stream lasts only while its client's side is open
        else:
            self._server.sockets.deadlines.pop(self._socket, None)
            begin_stream(self._socket, request, outcome, self._server.service, self._server.date)
            if self._buffer and self._socket.owner is not None:
                self._socket.owner.data_received(bytes(self._buffer))

    def _resolved(self, outcome: Response | Stream) -> None:
        self._pending, self._outcome = None, outcome
        self.reply()
        if self._buffer or self._counted or self._socket.peer_done:
            self._server.sockets.loop.call_soon(self.writable)

    def _respond(self, response: Response, last: bool = False, endless: bool = False) -> None:
        server, connection, request = self._server, self._socket, self._request
        body, rest = response.body, response.rest
        self._request = self._route = None
        length = None if endless else response.length() if rest else len(body)
        block = header_block(response.status, response.headers, length) + server.date
        if self._probed:
            block, self._probed = block.removeprefix(_PROBE), False
        if request is not None:
            block += server.service.cors(request)
            asked = request.headers.get(b"connection")
            last = last or request.websocket or (asked is not None and b"close" in options(asked))
            if request.method == b"HEAD":
                body, rest = b"", ()
        last = last or not server.keep_alive
        block += b"connection: close\r\n\r\n" if last else b"\r\n"
        if len(body) > SMALL_BYTES:  # apart, so that a body that clients share is not copied
            connection.write(block)
            connection.write(body)
        else:
            connection.write(block + body)
        for piece in rest:
            connection.write(piece)
        if last:
            self._buffer, self._chunks = b"", None
            self._count()
            connection.close()
        else:
            self._start_clock()
