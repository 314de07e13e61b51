"""POST /v1/signal, as far as edge and writer share it."""

from tailrace_shared.config.limits import Limits
from tailrace_shared.model import jsontext, records, signals
from tailrace_shared.model.signals import SIGNAL_BYTES, Signal

from . import bodies, codings
from .request import Request
from .response import Response


def signal_in(request: Request, sender: str | None, info: bytes | None, limits: Limits) -> Signal:
    body = codings.decoded(request.headers.get(codings.HEADER, b""), request.body, SIGNAL_BYTES)
    content_type = request.headers.get(b"content-type", b"")
    kind, body = bodies.classify(content_type, body, limits) if body else (records.JSON, b"null")
    return signals.signal(request.channel(), request.parameter("event"), sender, info, kind, body)


def accepted(channel: str) -> Response:
    return Response(202, jsontext.encode({"channel": channel}))
