"""Wire formats of the streams. A message is a head, which holds its ID, and content that clients share."""

import re
from collections.abc import Sequence
from email.utils import formatdate
from functools import cache, lru_cache

from websockets.frames import Opcode

from tailrace_edge.sessions.gaps import gap_pong
from tailrace_shared.http.websocket.frames import frame_header
from tailrace_shared.model import nchan_ids, records
from tailrace_shared.model.events import Event, Page, encode
from tailrace_shared.model.verbatim import Verbatim, from_record

_BARE_CR = re.compile(rb"\r(?!\n)")


class Wire:
    """Call it for the bytes that carry an event of a lone channel. Pages cache those by the instance."""

    has_ids = True

    def head(self, id: bytes, event: Event, content: bytes) -> bytes:
        return b""

    def content(self, event: Event) -> bytes:
        return body(event)

    def gap(self, id: bytes, event: Event) -> bytes:
        return b""

    def contents(self, page: Page) -> Sequence[bytes]:
        """One for each event."""
        return [encode(event, self.content) if event.type == b"message" else b"" for event in page.events]

    def __call__(self, event: Event) -> bytes:
        id = nchan_ids.spelled(event.id)
        if event.type != b"message":
            return self.gap(id, event) if event.type == b"gap" else b""
        content = self.content(event)
        return self.head(id, event, content) + content


class _Raw(Wire):
    has_ids = False

    def __init__(self, separator: str) -> None:
        self._separator = separator.encode()

    def content(self, event: Event) -> bytes:
        return body(event) + self._separator


class _EventSource(Wire):
    def __init__(self, event_name: str) -> None:
        self._event_name = event_name

    def head(self, id: bytes, event: Event, content: bytes) -> bytes:
        name = self._event_name or labels(event).event
        return b"event: %b\nid: %b\n" % (name.encode(), id) if name else b"id: %b\n" % id

    def content(self, event: Event) -> bytes:
        # A bare CR ends a line too, so what followed one could pass for a field.
        return b"data: %b\n\n" % _BARE_CR.sub(b"\n", body(event)).replace(b"\n", b"\ndata: ")

    def gap(self, id: bytes, event: Event) -> bytes:
        """A page that does not listen for this name never sees the event."""
        return b"event: gap\nid: %b\ndata: %b\n\n" % (id, event.json)


class _WebSocket(Wire):
    has_ids = False

    def head(self, id: bytes, event: Event, content: bytes) -> bytes:
        prefix, content_type = b"", labels(event).content_type
        if self.has_ids:
            text = (content_type or b"").decode("latin-1").encode()
            prefix = b"id: %b\ncontent-type: %b\n\n" % (id, text) if text else b"id: %b\n\n" % id
        binary = content_type == b"application/octet-stream" or not _is_text(event, content)
        opcode = Opcode.BINARY if binary else Opcode.TEXT
        return frame_header(len(prefix) + len(content), 0x80 | opcode) + prefix

    def gap(self, id: bytes, event: Event) -> bytes:
        """Every data frame would reach the page as a message. A pong that nobody asked for is ignored."""
        return gap_pong(event)


class _MetaWebSocket(_WebSocket):
    has_ids = True


class _Multipart(Wire):
    """The boundary is each client's own, so the session adds it."""

    def __init__(self, compound: bool) -> None:
        self._compound = compound

    def head(self, id: bytes, event: Event, content: bytes) -> bytes:
        return b"\r\n%b%b\r\n" % (id_lines(id, self._compound), type_line(event))

    def parts(self, page: Page) -> Sequence[bytes]:
        """To be joined by a boundary."""
        return [*map(self, page.events), b""]


raw, eventsource, multipart = cache(_Raw), cache(_EventSource), cache(_Multipart)
WEBSOCKET, META_WEBSOCKET = _WebSocket(), _MetaWebSocket()


def body(event: Event) -> bytes:
    return records.unpack(event.record)[1]


def labels(event: Event) -> Verbatim:
    """The message without its body, which is not copied."""
    return _labels(event.record[: event.record.index(b"\n")])


@lru_cache(maxsize=64)
def _labels(first_line: bytes) -> Verbatim:
    return from_record(first_line + b"\n\n")


def type_line(event: Event) -> bytes:
    content_type = labels(event).content_type
    return b"Content-Type: %b\r\n" % content_type if content_type else b""


def id_lines(id: bytes, compound: bool, etag: bytes = b"Etag") -> bytes:
    if compound:
        return b"%b: %b\r\n" % (etag, id)
    seconds, _, tag = id.partition(b":")
    return b"Last-Modified: %b\r\n%b: %b\r\n" % (_date(seconds), etag, tag)


@lru_cache(maxsize=64)
def _date(seconds: bytes) -> bytes:
    return formatdate(int(seconds), usegmt=True).encode()


def _is_text(event: Event, content: bytes) -> bool:
    """A browser drops the connection at a text frame that is not UTF-8, and would meet that frame again."""
    try:
        return not event.record.startswith(records.BINARY) or content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False
