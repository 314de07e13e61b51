"""The WebSocket: the stream in frames, and text frames in."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.frame_rate import count_frame
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.publishers import FrameQueue
from tailrace_shared.http.push_stream.answers import EXPIRED, refused
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.stream import Sink
from tailrace_shared.http.websocket.frames import Closing, close_frame
from tailrace_shared.model import jsontext
from tailrace_shared.model.events import Page
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.verbatim import Verbatim
from tailrace_shared.telemetry import metrics

from .formats import Format
from .resuming import Asked
from .streams import Stream

_CLOSE = b"\x88\x00"  # the module gives no code
_EXPLAIN_CHARACTERS = 80  # a close frame holds little
# Keeping the real request would double an idle connection's size.
_NO_REQUEST: Request = Request(b"GET", b"", {}, "", websocket=True, takes_chunks=False)
_NO_PATH = next(re.finditer("", ""))
_NO_HANDSHAKE = (
    "Don't have at least one of the mandatory headers: "
    "Connection, Upgrade, Sec-WebSocket-Key and Sec-WebSocket-Version"
)


def objection(request: Request) -> Response | None:
    """Like the module, we take HTTP/1.0, and version 8, whose frames are the same."""
    request.handshake_judged = True
    version = request.headers.get(b"sec-websocket-version")
    if not request.websocket or version is None or b"sec-websocket-key" not in request.headers:
        return refused(Problem("bad_request", _NO_HANDSHAKE))
    if version not in (b"8", b"13"):
        problem = Problem("bad_request", "Version not supported. Supported versions: 8, 13")
        return refused(problem, EXPIRED + b"sec-websocket-version: 8, 13\r\n")
    return None


class WebSocket(Stream):
    __slots__ = ("rate_met_at",)
    transport = "ws"

    def __init__(
        self, services: Services, wants: Sequence[Want], wire: Format, asked: Asked, bookmarks: bool
    ) -> None:
        Stream.__init__(self, services, wants, wire, asked, bookmarks)
        self.rate_met_at = 0.0

    def finish(self) -> None:
        self.end("finished", self.last_words() + _CLOSE)

    def farewell(self, code: Closing, reason: str) -> bytes:
        return self.last_words() + close_frame(code, reason)

    def received(self, message: bytes, binary: bool) -> None:
        if binary:
            self.finish()
        else:
            self._take(message)

    def _take(self, text: bytes) -> None:
        """As in the module, text is dropped where publishing is not allowed."""
        self._is_within_rate()

    def _is_within_rate(self) -> bool:
        return count_frame(self, self.services.in_force.settings.limits.commands_per_second)

    def pinged(self, pong: bytes) -> None:
        if self._is_within_rate() and pong and not self.full:
            self.full = not self.sink.write(pong)


class PublishingWebSocket(WebSocket):
    """Each text frame goes to every channel of the connection."""

    __slots__ = ("_client", "_frames", "_names", "_ready")

    def __init__(
        self,
        services: Services,
        wants: Sequence[Want],
        wire: Format,
        asked: Asked,
        bookmarks: bool,
        located: Located[PushStreamLocation],
    ) -> None:
        WebSocket.__init__(self, services, wants, wire, asked, bookmarks)
        self._client = located.client
        self._names: Sequence[str] = ()  # frames may still wait when the subscribers are gone
        self._frames: FrameQueue | None = None
        self._ready: asyncio.Event | None = None  # only if a frame comes before the positions are known

    def _take(self, text: bytes) -> None:
        if not text or not self.subscribers:
            self._is_within_rate()
            return
        if self._frames is None:
            self._names = [each.feed.channel for each in self.subscribers]
            self._ready = None if self.started else asyncio.Event()
            self._frames = FrameQueue(self.services.publisher, self.sink, self._publish, closing)
        self._frames.put(text, False)

    async def _publish(self, body: bytes, binary: bool) -> None:
        if self._ready is not None:
            await self._ready.wait()  # or the sender might not get its own message
        if self._names:
            located = Located(self.wire.location, _NO_REQUEST, _NO_PATH, self._client)
            await self.services.publisher.publish(located, self._names, Verbatim(None, body))

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        super().opened(pages)
        self._release()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        super().unsubscribe(subscriber)
        self._names = [each.feed.channel for each in self.subscribers]

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        self._frames = None  # it refers back to us, and cycles are seldom collected
        self._release()

    def _release(self) -> None:
        if self._ready is not None:
            self._ready.set()


class Refusal(Struct):
    """A WebSocket that is closed at once, since a page cannot read why a handshake failed."""

    problem: Problem
    headers: bytes = EXPIRED

    def attach(self, sink: Sink, chunked: bool = False) -> None:
        metrics.REFUSALS.add(1, self.problem.code)
        sink.write(closing(self.problem))
        sink.close()

    def writable(self) -> None: ...

    def received(self, message: bytes, binary: bool) -> None: ...

    def pinged(self, pong: bytes) -> None: ...

    def closed(self, reason: str) -> None: ...


def closing(problem: Problem) -> bytes:
    explain = problem.detail[:_EXPLAIN_CHARACTERS]
    while len(quoted := jsontext.encode(explain)) > _EXPLAIN_CHARACTERS + 2:
        explain = explain[:-1]
    return close_frame(
        Closing.MISBEHAVED, f'{{"http_status": {problem.status}, "explain":{quoted.decode()}}}'
    )
