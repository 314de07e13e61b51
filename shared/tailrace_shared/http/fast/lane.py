"""The fast lane: answers hot requests on a bare socket, and hands every other connection to Hypercorn."""

import re
import socket
import time
from collections.abc import Callable

from msgspec import Struct

from tailrace_shared.http.budget import BUDGET, SMALL_BYTES, USUAL_HEAD_BYTES, USUAL_HEADERS, evicted
from tailrace_shared.http.half_closing import PROBE, PROBE_SECONDS, was_reset
from tailrace_shared.http.parser import BLANK, LAST_CHUNK, HeadParser, answering, date_line, options
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response, refusal
from tailrace_shared.http.routes import Route, Service, too_slow
from tailrace_shared.http.stream import Stream
from tailrace_shared.http.websocket.handshake import switching

from .sockets import Accepted, Socket, Sockets
from .streaming import Streaming, WebSocket

# Requests that a client sends ahead of their turn. Past this we stop reading until they are served.
_AHEAD_BYTES = 16 * 1024
_REQUESTS_A_TURN = 32
_HEADER_BYTES = 128  # what a parsed header takes beside its text
_BARE_END = re.compile(rb"\n\r?\n")
_CHUNKED = b"transfer-encoding: chunked\r\n"


class Lane:
    def __init__(
        self, service: Service, sockets: Sockets, hand_over: Callable[[socket.socket, bytes], None]
    ) -> None:
        self.service = service
        self.sockets = sockets
        self.hand_over = hand_over
        self.parser = HeadParser()
        self.keep_alive = True  # until the process is asked to stop
        self.head_bytes = service.limits.url_bytes + service.limits.header_bytes
        self._keep_date()

    def _keep_date(self) -> None:
        self.date = date_line()
        self.sockets.loop.call_later(1.01 - time.time() % 1, self._keep_date)

    def take(self, accepted: Accepted) -> None:
        """Read all, serve all, then write all: system calls in between would make Python far slower."""
        sockets, connections, peers = self.sockets, [], []
        for raw, peer in accepted:
            try:
                connections.append(Socket(sockets, raw))
            except OSError:  # out of epoll watches, or of memory
                raw.close()
            else:
                peers.append(peer)
        received = [each.receive() for each in connections]  # a request usually comes with its connection
        fresh = []
        for connection, peer, data in zip(connections, peers, received, strict=True):
            connection.owner = requests = Requests(self, connection, peer, data or b"")
            if data == b"":
                connection.abort()
            else:
                fresh.append(requests)
        sockets.corked = True
        Requests.begin_all(fresh)
        sockets.corked = False
        for connection in connections:
            connection.flush()


def _through(stage: Callable[["Requests"], bool | None], many: list["Requests"]) -> list["Requests"]:
    """Those for which `stage` is true. A fault ends only the connection that met it."""
    passed = []
    for requests in many:
        try:
            if stage(requests):
                passed.append(requests)
        except Exception:
            requests.connection.fail()
    return passed


class Requests(Struct, eq=False):
    """A connection while it carries requests, one after another."""

    lane: Lane
    connection: Socket
    peer: str
    _buffer: bytes | bytearray = b""
    _searched: int = 0  # how much of the buffer is known to hold no end of a head
    _head: int = 0  # the length of the head that has been read
    _request: Request | None = None
    _route: Route | None = None
    _pending: Pending | None = None
    _outcome: Response | Stream | None = None  # between `_ask` and `_tell`
    _counted: bool = False  # the budget has an account for what it has read
    _probed: bool = False  # the start of the next response has gone ahead

    @property
    def busy(self) -> bool:
        connection = self.connection
        return self._request is not None or bool(self._buffer or connection.backlog) or connection.ending

    @classmethod
    def begin_all(cls, fresh: list["Requests"]) -> None:
        """Take new connections through each stage together, while its code is hot in the processor."""
        ahead = [each for each in fresh if each._buffer]
        for stage in (cls._read_head, cls._ask, cls._tell):
            ahead = _through(stage, ahead)
        _through(cls._carry_on, [each for each in fresh if each.connection.owner is each])

    def _carry_on(self) -> None:
        if self._buffer:
            self.writable()
        if self.connection.owner is self:
            self.start_clock()

    def start_clock(self) -> None:
        lane, connection = self.lane, self.connection
        seconds = PROBE_SECONDS if connection.heard_all else lane.service.limits.request_seconds
        lane.sockets.deadlines[connection] = time.monotonic() + seconds

    def input_ended(self) -> None:
        """Whole requests are still answered."""
        if not self.busy:
            self.connection.abort()
            return
        self.connection.stop_reading()
        self.start_clock()
        self.writable()

    def data_received(self, data: bytes) -> None:
        if not self._buffer:
            self._buffer = data
            if (
                self._request is None
                and self.connection.backlog is None
                and self._step()
                and not self._buffer
            ):
                return  # as a rule it is one whole request, on a connection that was idle
            self.writable()
            if self._buffer and self.connection.owner is self:
                self.start_clock()  # the time spent idle does not count against this request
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
        connection = self.connection
        for _ in range(_REQUESTS_A_TURN):
            if connection.owner is not self or connection.ending:
                return
            if self._pending is not None or connection.backlog is not None:
                if len(self._buffer) > _AHEAD_BYTES:
                    connection.read(False)
                return
            if not self._buffer or not self._step():
                if connection.owner is self and connection.heard_all:
                    connection.close()
                elif connection.owner is self:
                    connection.read(True)
                return
        connection.read(False)
        self.lane.sockets.loop.call_soon(self.writable)

    def expired(self) -> None:
        if self.connection.heard_all:
            self._see_if_gone()
        elif self._pending is not None or self.connection.backlog is not None or self.connection.ending:
            self.start_clock()  # it is we who are slow, or the stall limit's business
        elif self._buffer:
            self._respond(refusal(too_slow(self.lane.service.limits)), last=True)
        else:
            self.connection.abort()

    def _see_if_gone(self) -> None:
        if was_reset(self.connection.raw):
            self.connection.abort()
            return
        if self._pending is not None and not self._probed:
            self._probed = True
            self.connection.write(PROBE)
        self.start_clock()

    def closed(self) -> None:
        if self._pending is not None:
            self._pending.abandon()
        if self._counted:
            BUDGET.release(self)

    def evict(self) -> None:
        if self._pending is None and self.connection.backlog is None:
            self._respond(refusal(evicted()), last=True)
        else:
            self.connection.evict()

    def _count(self) -> None:
        """Tell the budget of what has been read, and is not yet served."""
        size = len(self._buffer)
        if (request := self._request) is not None and (
            self._head > USUAL_HEAD_BYTES or len(request.headers) > USUAL_HEADERS
        ):
            size += 2 * self._head + _HEADER_BYTES * len(request.headers)
        if size and self.connection.owner is self:
            self._counted = True
            BUDGET.hold(self, size, excused=self._pending is not None)
        elif self._counted:
            self._counted = False
            BUDGET.release(self)

    def _step(self) -> bool:
        """Serve the request at the front of the buffer, if it is all there."""
        if self._request is None and not self._read_head():
            return False
        if self._route is None:
            return True  # answered from its head alone, or only blank lines
        if not self._ask():
            return False
        if self._outcome is not None:
            self._tell()
        return True

    def _ask(self) -> bool:
        """Give the request to its route, if its body is all there."""
        request, route = self._request, self._route
        if request is None or route is None:
            return False
        end = self._head + request.length
        if len(self._buffer) < end:
            return False
        if request.length:
            request.body = bytes(self._buffer[self._head : end])
        self._buffer = self._buffer[end:]
        if self._counted:  # the next request's time starts now
            self._counted = False
            BUDGET.release(self)
        outcome = self.lane.service.answer(route, request)
        if isinstance(outcome, Pending):
            self._pending = outcome
            if self._head > USUAL_HEAD_BYTES or len(request.headers) > USUAL_HEADERS:
                self._count()
            outcome.then(self._resolved)
        else:
            self._outcome = outcome
        return True

    def _tell(self) -> None:
        request, outcome, self._outcome = self._request, self._outcome, None
        if request is None or outcome is None:
            return
        if isinstance(outcome, Response):
            self._respond(outcome)
        elif request.method == b"HEAD":
            self._respond(Response(200, b"", outcome.headers), endless=True)
        elif self.connection.heard_all:
            self.connection.abort()  # a stream lasts only while its client's side is open
        else:
            self._stream(request, outcome)

    def _read_head(self) -> bool:
        lane, buffer = self.lane, self._buffer
        if buffer[0] in BLANK:
            self._buffer = buffer.lstrip(BLANK)
            return True
        end = buffer.find(b"\r\n\r\n", self._searched, lane.head_bytes + 4) + 4
        if end < 4:
            if buffer[0] < 0x41 or _BARE_END.search(buffer, self._searched, lane.head_bytes):
                self._hand_over()  # not HTTP, or typed by hand
            elif len(buffer) > lane.head_bytes:
                self._respond(lane.service.oversized(bytes(buffer)), last=True)
            else:
                self._searched = max(0, len(buffer) - 3)
            return False
        self._searched = 0
        head = buffer[:end] if isinstance(buffer, bytes) else bytes(buffer[:end])
        request = self._request = lane.parser.parse(head, self.peer)
        verdict = None if request is None else lane.service.admit(request, end)
        if request is None or verdict is None or (isinstance(verdict, tuple) and not verdict[0].hot):
            self._hand_over()
            return False
        if isinstance(verdict, tuple):
            self._route, self._head = verdict[0], end
            return True
        # A body that we will not read leaves no way to find the next request.
        self._buffer = buffer[end:]
        self._respond(verdict, last=request.length > 0)
        return True

    def _hand_over(self) -> None:
        self.lane.hand_over(self.connection.detach(), bytes(self._buffer))

    def _resolved(self, outcome: Response | Stream) -> None:
        self._pending, self._outcome = None, outcome
        self._tell()
        if self._buffer or self._counted or self.connection.heard_all:
            self.lane.sockets.loop.call_soon(self.writable)

    def _respond(self, response: Response, last: bool = False, endless: bool = False) -> None:
        lane, connection, request = self.lane, self.connection, self._request
        body, rest = response.body, response.rest
        self._request = self._route = None
        length = None if endless else response.length() if rest else len(body)
        head = answering(response.status, response.headers, length) + lane.date
        if self._probed:
            head, self._probed = head.removeprefix(PROBE), False
        if request is not None:
            head += lane.service.cors(request)
            asked = request.headers.get(b"connection")
            last = last or request.websocket or (asked is not None and b"close" in options(asked))
            if request.method == b"HEAD":
                body, rest = b"", ()
        last = last or not lane.keep_alive
        head += b"connection: close\r\n\r\n" if last else b"\r\n"
        if len(body) > SMALL_BYTES:  # apart, so that a body that clients share is not copied
            connection.write(head)
            connection.write(body)
        else:
            connection.write(head + body)
        for piece in rest:
            connection.write(piece)
        if last:
            self._buffer = b""
            self._count()
            connection.close()
        else:
            self.start_clock()

    def _stream(self, request: Request, stream: Stream) -> None:
        lane, connection = self.lane, self.connection
        lane.sockets.deadlines.pop(connection, None)
        connection.read(True)
        chunked = request.takes_chunks and not request.websocket
        if request.websocket:
            connection.preface = switching(request)
            connection.owner = WebSocket(connection, stream, lane.service.limits)
        else:
            # Without chunks some clients wait for a full buffer, and take a cut stream for a whole one.
            framing, connection.trailer = (_CHUNKED, LAST_CHUNK) if chunked else (b"", b"")
            head, cors = answering(200, stream.headers, None), lane.service.cors(request)
            connection.preface = b"%b%b%b%bconnection: close\r\n\r\n" % (head, lane.date, cors, framing)
            connection.owner = Streaming(connection, stream)
        stream.attach(connection, chunked)
        if self._buffer and connection.owner is not None:
            connection.owner.data_received(bytes(self._buffer))
