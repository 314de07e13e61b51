"""The message in a POST or PUT."""

from tailrace_shared.http import codings
from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.verbatim import Verbatim


def posted(request: Request, most: int) -> Verbatim:
    if not (body := codings.decoded(request.headers.get(codings.HEADER, b""), request.body, most)):
        raise Problem("bad_request", "Empty post requests are not allowed.")
    return Verbatim(None, body, request.header(b"event-type"), request.header(b"event-id"))
