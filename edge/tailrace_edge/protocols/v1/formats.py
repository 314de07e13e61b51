"""Wire formats: one event in, the bytes that carry it out. Transports differ by little else."""

from base64 import b64encode

import msgspec
from websockets.frames import Opcode

from tailrace_shared.http.websocket.frames import frame
from tailrace_shared.model import records
from tailrace_shared.model.events import Event


def websocket(event: Event) -> bytes:
    return frame(event.json)


def raw_websocket(event: Event) -> bytes:
    """A message's own body. Other events stay JSON."""
    if event.type != b"message":
        return frame(without_markup(event.json))
    kind, body = records.plain(*records.unpack(event.record)[:2])
    return frame(body, 0x80 | Opcode.BINARY) if kind == records.BINARY else frame(body)


def without_markup(json: bytes) -> bytes:
    """The same JSON with no "<". htmx reads every frame as HTML, and must find no tag."""
    return json.replace(b"<", b"\\u003c")


def sse_fields(event: Event) -> bytes:
    """An SSE event but for its `id:` line, which depends on the subscriber's other channels."""
    if event.type == b"message":
        return b"data: %b\n\n" % event.json
    return b"event: %b\ndata: %b\n\n" % (event.type, event.json)


def raw_sse_fields(event: Event) -> bytes:
    """A message's own body and event name in place of its envelope."""
    if event.type != b"message":  # a page may take messages that are named "edited" as HTML
        return b"event: %b\ndata: %b\n\n" % (event.type, without_markup(event.json))
    kind, body, labels, _ = records.unpack(event.record)
    kind, body = records.plain(kind, body)
    if kind == records.BINARY:
        body = b64encode(body)
    lines = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\ndata: ")
    name = records.event_name(labels)
    return b"%bdata: %b\n\n" % (b"event: %b\n" % name.encode() if name else b"", lines)


def sse(event: Event) -> bytes:
    return b"id: %d-%d\n%b" % (event.id.ms, event.id.n, sse_fields(event))


def raw_sse(event: Event) -> bytes:
    return b"id: %d-%d\n%b" % (event.id.ms, event.id.n, raw_sse_fields(event))


def script(json: bytes) -> bytes:
    # With no "<" in it, nothing in the string can end the element or open a comment.
    return b"<script>e(%b)</script>\n" % without_markup(msgspec.json.encode(json.decode()))


def iframe(event: Event) -> bytes:
    return script(event.json)
