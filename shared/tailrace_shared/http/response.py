"""What a route answers, whichever lane carries it: a response or a stream, now or later."""

from collections.abc import Callable, Coroutine, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from msgspec import Struct

from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .stream import Stream

# Headers are kept as they go on the wire: lines of `name: value`, each ending in CRLF.
NO_STORE = b"cache-control: no-store\r\nx-content-type-options: nosniff\r\n"
JSON_HEADERS = b"content-type: application/json\r\n" + NO_STORE


class Response(Struct, gc=False):
    status: int
    body: bytes = b""
    headers: bytes = JSON_HEADERS
    rest: Sequence[bytes] = ()  # of the body, in pieces, so that large ones that clients share are not copied

    @classmethod
    def of_pieces(cls, pieces: Sequence[bytes]) -> "Response":
        return cls(200, pieces[0], rest=pieces[1:])

    def length(self) -> int:
        return len(self.body) + sum(map(len, self.rest))


def refusal(problem: Problem) -> Response:
    metrics.REFUSALS.add(1, problem.code)
    headers = b"content-type: application/problem+json\r\n" + NO_STORE
    if problem.retry_after is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after
    if problem.status == 401:
        headers += b"www-authenticate: Bearer\r\n"
    elif problem.status == 415:
        headers += b"accept-encoding: gzip\r\n"
    return Response(problem.status, problem.document(), headers)


@lru_cache(maxsize=256)
def header_block(status: int, headers: bytes, length: int | None) -> bytes:
    """A response's status line and headers, without the date or the blank line."""
    framing = b"" if length is None or status in (204, 304) else b"content-length: %d\r\n" % length
    return b"HTTP/1.1 %d %b\r\n%b%b" % (status, HTTPStatus(status).phrase.encode(), headers, framing)


class Pending(Struct, eq=False):
    """An answer that comes later, without the cost of a task. `abandoned` is called if the client goes."""

    abandoned: Callable[[], None] | None = None
    gone: bool = False
    _deliver: "Callable[[Response | Stream], None] | None" = None
    _answer: "Response | Stream | None" = None

    def then(self, deliver: "Callable[[Response | Stream], None]") -> None:
        if self._answer is None:
            self._deliver = deliver
        else:
            deliver(self._answer)

    def resolve(self, answer: "Response | Stream | Pending") -> None:
        if isinstance(answer, Pending):
            self.abandoned = answer.abandon
            answer.then(self.resolve)
            return
        deliver, self._deliver, self.abandoned = self._deliver, None, None
        if deliver is None:
            self._answer = answer
        else:
            deliver(answer)

    def abandon(self) -> None:
        abandoned, self._deliver, self.abandoned, self.gone = self.abandoned, None, None, True
        if abandoned is not None:
            abandoned()


Outcome = Response | Pending | Stream | Coroutine[Any, Any, Response | Pending | Stream]
