"""Refusals as Nchan words them."""

from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .channels import NO_CHANNEL

# Whoever published a body chose its type, so a browser must not run it as a page of this origin.
INERT = b"content-security-policy: sandbox\r\nx-content-type-options: nosniff\r\n"
_PLAIN = b"content-type: text/plain\r\n"


def refused(problem: Problem) -> Response:
    """Where Nchan has an answer of its own, the cause goes in a header."""
    if problem.code == "forbidden":
        response = Response(403, b"", b"")
    elif problem.code == "bad_cursor":
        response = Response(400, b"Message ID invalid", _PLAIN)
    elif problem.detail == NO_CHANNEL:
        response = Response(404, NO_CHANNEL.encode(), _PLAIN)
    else:
        return refusal(problem)
    metrics.REFUSALS.add(1, problem.code)
    response.headers += b"tailrace-problem: %b\r\n" % problem.detail.encode("unicode_escape")
    return response
