"""POST /v1/signal, as far as edge and writer share it."""

from tailrace_shared.config.limits import Limits
from tailrace_shared.model import jsontext, records, signals
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import check_key
from tailrace_shared.model.signals import SIGNAL_BYTES, Signal

from . import bodies, codings
from .request import Request
from .response import Response


def signal_in(request: Request, sender: str | None, info: bytes | None, limits: Limits) -> Signal:
    body = codings.decoded(request.headers.get(codings.HEADER, b""), request.body, SIGNAL_BYTES)
    content_type = request.headers.get(b"content-type", b"")
    kind, body = bodies.classify(content_type, body, limits) if body else (records.JSON, b"null")
    signal = signals.signal(request.channel(), request.parameter("event"), sender, info, kind, body)
    if (key := request.idempotency_key()) is not None:
        # The JSON names the sender, so nobody can use up another sender's key.
        signal.key = digest(b"signal", check_key(key).encode(), signal.json)
    return signal


def accepted(channel: str) -> Response:
    return Response(202, jsontext.encode({"channel": channel}))
