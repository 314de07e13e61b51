"""Server-sent events, for a browser's EventSource."""

import random
from collections.abc import Mapping, Sequence
from typing import cast

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Want, position_of
from tailrace_edge.sessions.stream import Format, StreamSession, as_chunks, find_behind
from tailrace_shared.http.response import NO_STORE, Response
from tailrace_shared.http.stream import chunk
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import cursors
from tailrace_shared.model.counted import joined
from tailrace_shared.model.events import PING, Event, Page, encode

from . import formats

# nginx buffers a response unless it is told not to, and so does whatever compresses it.
UNBUFFERED = b"x-accel-buffering: no\r\n" + NO_STORE.replace(b"no-store", b"no-store, no-transform")
_JOIN_BYTES = 32 * 1024
_WITHOUT_ID: dict[Format, Format] = {formats.sse: formats.sse_fields, formats.raw_sse: formats.raw_sse_fields}


def retry_ms(code: Closing | None = None) -> int:
    """Jittered, so that clients that lost an edge together do not return together."""
    return random.randrange(1000, 3000) if code is Closing.BUSY else random.randrange(250, 1250)


def _retry_hint(code: Closing, reason: str) -> bytes:
    # An EventSource gives up for good on any status but 200, and retries a stream that ends. With no
    # blank line there is no event, after which some clients would forget their last ID.
    return b": %b\nretry: %d\n" % (reason.encode(), retry_ms(code))


def come_back(reason: str) -> Response:
    return Response(200, _retry_hint(Closing.BUSY, reason), EventStream.headers)


class EventStream(StreamSession):
    """One channel: the cursor is the event's own ID, so every subscriber gets the same bytes."""

    __slots__ = ()

    transport = "sse"
    takes_asides = True
    headers = b"content-type: text/event-stream; charset=utf-8\r\n" + UNBUFFERED
    PING = b"event: ping\ndata: %b\n\n" % PING

    def preamble(self) -> bytes:
        return b"retry: %d\n" % retry_ms()

    def tell(self, subscribers: list[Subscriber], page: Page) -> None:
        """With no `id:` line, so the client keeps its cursor."""
        fields = _WITHOUT_ID.get(self.format, self.format)
        StreamSession.write_page(as_chunks(fields) if self.chunked else fields, subscribers, page)

    def farewell(self, code: Closing, reason: str) -> bytes:
        return _retry_hint(code, reason)


class MultiEventStream(EventStream):
    """Several channels: each event carries a cursor that covers them all."""

    __slots__ = ("_parts", "_tags")

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        self._tags = {each: cursors.tag(each.feed.channel) for each in pages}
        self._parts = {each: cursors.part(self._tags[each], position_of(each)) for each in pages}
        super().opened(pages)

    def render(self, subscriber: Subscriber, event: Event) -> bytes:
        return self._id_line(subscriber, event) + self.format(event)

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        for subscriber in subscribers:
            cast(MultiEventStream, subscriber.client)._write_own(format, subscriber, page)
        if page.perishable:
            find_behind(subscribers, [event.json for event in page.events])

    def _write_own(self, format: Format, subscriber: Subscriber, page: Page) -> None:
        """Each client has its own `id:` lines. A large event's other lines are shared, and not copied."""
        pieces: list[bytes] = []
        for event in page.events:
            line = self._id_line(subscriber, event)
            if len(event.json) > _JOIN_BYTES and len(page.events) == 1:
                self.write(line)
                pieces += page.encoded(format)
            elif event.large is not None:
                pieces += (chunk(line) if self.chunked else line, encode(event, format))
            elif event.json:
                whole = line + self.format(event)
                pieces.append(chunk(whole) if self.chunked else whole)
        for piece in joined(pieces):
            self.spoke_at = self.registry.now
            self.full = not self.sink.write(piece)

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        self._tags, self._parts = {}, {}  # their keys refer back to us, and cycles are seldom collected

    def _id_line(self, subscriber: Subscriber, event: Event) -> bytes:
        self._parts[subscriber] = cursors.part(self._tags[subscriber], event.id)
        return b"id: %b\n" % cursors.join(self._parts.values())


def event_stream(registry: Registry, wants: Sequence[Want], credential: Credential, raw: bool) -> EventStream:
    if len(wants) == 1:
        return EventStream(registry, wants, credential, formats.raw_sse if raw else formats.sse)
    return MultiEventStream(
        registry, wants, credential, formats.raw_sse_fields if raw else formats.sse_fields
    )
