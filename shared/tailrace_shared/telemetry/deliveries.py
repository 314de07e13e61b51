"""Metrics and spans of an edge's deliveries, recorded once for a page and all who got it."""

from collections.abc import Sequence

from tailrace_shared.model import records
from tailrace_shared.model.events import Event, Page

from . import metrics, tracing


def count(page: Page, subscribers: int) -> int:
    """Returns the bytes of JSON that were sent to all of them."""
    messages = size = 0
    for event in page.events:
        size += len(event.json)
        if event.type == b"message":
            messages += 1
        elif event.type == b"gap":
            metrics.GAPS.add(subscribers, "trimmed" if b'"reason":"trimmed"' in event.json else "reset")
    metrics.DELIVERIES.add(messages * subscribers)
    metrics.DELIVERED_BYTES.add(size * subscribers)
    return size * subscribers


def fanned_out(channel: str, news: Sequence[Event], audience: int, now: float, seconds: float) -> None:
    """Every live subscriber has been offered `news`. `now` is Redis's time, in ms."""
    last_trace = b""
    for event in news if audience else ():
        if event.type == b"message":
            metrics.DELIVERY_LATENCY.observe(max(0.0, now - event.id.ms) / 1000)
            if tracing.tracer is not None and (trace := records.trace(event.record)) not in (b"", last_trace):
                last_trace = trace  # a batch has one trace, and gets one span
                tracing.fanned_out(trace, channel, str(event.id), audience, seconds)
