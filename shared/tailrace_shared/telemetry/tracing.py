"""One trace for a message: `publish` and `append` on the writer, then `fan-out` on each edge.

The append's context is stored with the message, which is how the trace crosses Redis.
"""

import time
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

logger = structlog.get_logger()

tracer: "Tracer | None" = None  # `otlp` sets it if traces are on


def _context(traceparent: bytes, tracestate: bytes = b"") -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {"traceparent": traceparent.decode("latin-1"), "tracestate": tracestate.decode("latin-1")}
    return TraceContextTextMapPropagator().extract(carrier)


def _trace_id(span: "Span") -> str:
    return f"{span.get_span_context().trace_id:032x}"


class Publishing:
    """The spans of one publishing request, which may be a batch."""

    def __init__(self, tracer: "Tracer", headers: dict[bytes, bytes], channel: str | None) -> None:
        from opentelemetry.trace import SpanKind

        self._tracer = tracer
        self._channel = channel
        parent = _context(headers.get(b"traceparent", b""), headers.get(b"tracestate", b""))
        self._request = tracer.start_span("publish", parent, SpanKind.SERVER, _about(channel))
        self._append: Span | None = None
        self.trace_id = _trace_id(self._request)

    def appending(self) -> bytes:
        """Start the append's span, and return what to store with the messages: nothing unless sampled."""
        from opentelemetry.trace import SpanKind, set_span_in_context

        parent = set_span_in_context(self._request)
        about = {"db.system.name": "redis", **_about(self._channel)}
        span = self._append = self._tracer.start_span("append", parent, SpanKind.PRODUCER, about)
        context = span.get_span_context()
        return b"00-%032x-%016x-01" % (context.trace_id, context.span_id) if span.is_recording() else b""

    def end(self, status: int) -> None:
        from opentelemetry.trace import StatusCode

        if self._request.is_recording():
            logger.debug("published", trace_id=self.trace_id, channel=self._channel, status=status)
        if status >= 500:
            logger.warning("a publish failed", trace_id=self.trace_id, channel=self._channel, status=status)
        self._request.set_attribute("http.response.status_code", status)
        for span in (self._append, self._request):
            if span is not None:
                if status >= 500:
                    span.set_status(StatusCode.ERROR)
                span.end()


def fanned_out(traceparent: bytes, channel: str, message_id: str, subscribers: int, seconds: float) -> None:
    """Record a fan-out that has just ended."""
    from opentelemetry.trace import SpanKind

    if tracer is not None:
        about = {**_about(channel), "messaging.message.id": message_id, "tailrace.subscribers": subscribers}
        began = time.time_ns() - int(seconds * 1e9)
        span = tracer.start_span("fan-out", _context(traceparent), SpanKind.CONSUMER, about, start_time=began)
        span.end()
        logger.debug(
            "delivered", trace_id=_trace_id(span), channel=channel, id=message_id, subscribers=subscribers
        )


def _about(channel: str | None) -> dict[str, str | int]:
    return {"messaging.system": "tailrace", **({"messaging.destination.name": channel} if channel else {})}
