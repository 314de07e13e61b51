"""The WebSocket: the stream in frames, and text frames in."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.frame_rate import count_frame
from tailrace_edge.sessions.session import Want
from tailrace_shared.http.push_stream.answers import EXPIRED
from tailrace_shared.http.stream import Sink
from tailrace_shared.http.websocket.frames import Closing, close_frame
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .formats import Format
from .streams import Stream

_CLOSE = b"\x88\x00"  # the module gives no code
_EXPLAIN_CHARACTERS = 80  # a close frame holds little


class WebSocket(Stream):
    __slots__ = ("rate_met_at",)
    transport = "ws"

    def __init__(self, services: Services, wants: Sequence[Want], wire: Format, bookmarks: bool) -> None:
        Stream.__init__(self, services, wants, wire, bookmarks)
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
