"""Refusals as Nchan words them."""

from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .channels import NO_CHANNEL

# Whoever published a body chose its type, so a browser must not run it as a page of this origin.
INERT = b"content-security-policy: sandbox\r\nx-content-type-options: nosniff\r\n"
_PLAIN = b"content-type: text/plain\r\n"


def refused(problem: Problem) -> Response:
    if problem.code == "forbidden":
        return bare(403, problem)
    if problem.code == "bad_cursor":
        return bare(400, problem, b"Message ID invalid")
    return bare(404, problem, NO_CHANNEL.encode()) if problem.detail == NO_CHANNEL else refusal(problem)


def bare(status: int, problem: Problem, text: bytes = b"") -> Response:
    """The body is Nchan's, so the cause goes in a header."""
    metrics.REFUSALS.add(1, problem.code)
    cause = b"tailrace-problem: %b\r\n" % problem.detail.encode("unicode_escape")
    return Response(status, text, _PLAIN + cause if text else cause)
