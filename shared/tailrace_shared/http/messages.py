"""Import from `request`, `response` and `stream` instead."""

from .request import Request
from .response import JSON_HEADERS, NO_STORE, Outcome, Pending, Response, refusal
from .stream import Sink, Stream

__all__ = [
    "JSON_HEADERS",
    "NO_STORE",
    "Outcome",
    "Pending",
    "Request",
    "Response",
    "Sink",
    "Stream",
    "refusal",
]
