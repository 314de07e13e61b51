"""Headers and refusals as the push stream module words them."""

from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.response import Response
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

EXPIRED = b"expires: Thu, 01 Jan 1970 00:00:01 GMT\r\ncache-control: no-cache, no-store, must-revalidate\r\n"
_CORS = (
    b"access-control-allow-origin: %b\r\naccess-control-allow-methods: %b\r\n"
    b"access-control-allow-headers: "
    b"If-Modified-Since,If-None-Match,Etag,Event-Id,Event-Type,Last-Event-Id\r\n"
)


def allow_origins(located: Located[PushStreamLocation], methods: bytes) -> None:
    """Give every answer to the request the location's CORS headers, if it has any."""
    if origins := located.fill(located.location.allowed_origins):
        located.request.cors = _CORS % (_header_value(origins), methods)


def refused(problem: Problem, headers: bytes = EXPIRED) -> Response:
    """There is no body: the cause goes in a header."""
    metrics.REFUSALS.add(1, problem.code)
    headers += b"x-nginx-pushstream-explain: %b\r\n" % _header_value(problem.detail)
    if problem.retry_after is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after
    return Response(problem.status, b"", headers)


def _header_value(text: str) -> bytes:
    """A variable may hold a client's line break."""
    return text.encode("unicode_escape")
