"""A location's wire format on each transport: its header, its messages, its pings and its footer."""

import re
from collections.abc import Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from tailrace_edge.sessions.gaps import gap_pong
from tailrace_shared.config.locations.push_stream import Padding, PushStreamLocation
from tailrace_shared.http.push_stream.answers import EXPIRED
from tailrace_shared.http.websocket.frames import PING_FRAME, frame
from tailrace_shared.model import records
from tailrace_shared.model.counted import joined
from tailrace_shared.model.events import Event, Page, encode
from tailrace_shared.model.verbatim import from_record

from . import tags
from .templates import Message, Template, opening_context

PING, DELETED, TIMED_OUT = -1, -2, -3  # the IDs of the module's own messages
_UNBUFFERED = b"x-accel-buffering: no\r\n"  # for an nginx in front


class Format:
    """The stream's. The other transports change parts of it."""

    content_type: str | None = None  # if not the location's

    def __init__(self, location: PushStreamLocation, padding: Padding | None) -> None:
        self.location, self._padding = location, padding
        content_type = location.default_type if self.content_type is None else self.content_type
        self.headers = b"content-type: %b\r\n%b" % (content_type.encode(), EXPIRED)
        if "xml" in content_type.lower() and "html" not in content_type.lower():
            self.headers += b"content-security-policy: sandbox\r\n"  # published XML can hold a script
        header = location.header_template_file or location.header_template
        self._template = self._compile(header, location.message_template, content_type)
        self.header = self._enclose(header.encode())
        if padding is not None and self.header:
            self.header += self._pad(padding.header - len(self.header))
        self.footer = self._enclose(location.footer_template.encode()) if location.footer_template else b""
        self.event = self._event  # bound once, and not for each session
        self._finish()

    def _finish(self) -> None:
        self.headers += _UNBUFFERED
        ping = Message(PING, b"", self.location.ping_message_text.encode(), 0)
        self.ping = self.framed(ping, self.parts(ping), b"0")

    def _compile(self, header: str, template: str, content_type: str) -> Template:
        return Template(template, opening_context(header, template, content_type))

    def _enclose(self, text: bytes) -> bytes:
        return text

    def _gap(self, gap: Event) -> bytes:
        """A stream has no place that its client is sure to ignore."""
        return b""

    def _pad(self, missing: int) -> bytes:
        """Like the module's, it comes in hundreds of bytes, up to the largest size that is asked for."""
        if missing <= 0:
            return b""
        most = max([max(each.header, each.message) for each in self.location.padding_by_user_agent])
        return self._filler(min(missing // 100 * 100 + 100, most))

    def _filler(self, size: int) -> bytes:
        return (b"\r\n" * size)[-size:]

    def parts(self, message: Message) -> list[bytes]:
        """The costly half of spelling a message, which is the same for every client."""
        return self._template.parts(message)

    def framed(self, message: Message, parts: list[bytes], tag: bytes) -> bytes:
        data = tag.join(parts)
        return data if self._padding is None else data + self._pad(self._padding.message - len(data))

    def spell(self, message: Message, place: tags.Place) -> bytes:
        return self.framed(message, self.parts(message), tags.tag(place, message.second))

    def _event(self, event: Event) -> bytes:
        """For all subscribers of that channel alone. Whom an erasure concerns is the session's to say."""
        if event.type != b"message":
            return self._gap(event) if event.type == b"gap" else b""
        return self.spell(self.message(event), tags.exact(event.id))

    def message(self, event: Event) -> Message:
        """Of a `message` or `deleted` event."""
        name = event.json[event.json.index(b'"channel":') + 10 : event.json.index(b',"id":"')]
        channel = msgspec.json.decode(name).encode() if b"\\" in name else name[1:-1]
        (_, text, labels, _), second = records.unpack(event.record), event.id.ms // 1000
        if event.type == b"deleted":
            return Message(
                DELETED, channel, text or self.location.channel_deleted_message_text.encode(), second
            )
        if b'"event' not in labels:  # most have neither an event's ID nor its type
            return Message(event.id.n, channel, text, second)
        found = from_record(event.record)
        return Message(
            event.id.n, channel, text, second, (found.event_id or "").encode(), (found.event or "").encode()
        )

    def bookmark(self, place: tags.Place, as_message: bool) -> bytes:
        """Hands out a position when there is no message to carry it."""
        return (
            self.spell(Message(TIMED_OUT, b"", b"Timed out", place.ms // 1000), place) if as_message else b""
        )


class EventSource(Format):
    content_type: str | None = "text/event-stream; charset=utf-8"

    def _finish(self) -> None:
        self.headers += _UNBUFFERED
        self.ping = b": -1\n"

    def _compile(self, header: str, template: str, content_type: str) -> Template:
        # A token at the start of a line would choose that line's field.
        template = re.sub(r"(?<=[\r\n])(?=~)", "data: ", template.removeprefix("data: ").rstrip("\r\n"))
        return Template(template, replace(opening_context("", template, ""), one_line=True))

    def _enclose(self, text: bytes) -> bytes:
        return b"".join([b": %b\n" % line.removeprefix(b": ") for line in _lines(text)])

    def _gap(self, gap: Event) -> bytes:
        return b": gap\n"

    def _filler(self, size: int) -> bytes:
        return b":" * (size - 1) + b"\n"

    def parts(self, message: Message) -> list[bytes]:
        """As in the module, each line of plain text gets the whole template."""
        parts = [[b""]]
        for line in _lines(message.text) if self._template.keeps_lines else [message.text]:
            first, *others = self._template.parts(replace(message, text=line))
            parts[-1] += (b"data: ", first)
            parts += [[each] for each in others]
            parts[-1].append(b"\n")
        parts[-1].append(b"\n")
        return [b"".join(each) for each in parts]

    def framed(self, message: Message, parts: list[bytes], tag: bytes) -> bytes:
        data = super().framed(message, parts, tag)
        if message.event_type:
            data = b"event: %b\n%b" % (message.event_type, data)
        ours = b"id: %b\n" % tags.event_id(message.second, tag)
        # The page sees the publisher's ID. A block with no data then changes what the browser will echo.
        return b"id: %b\n%b%b\n" % (message.event_id, data, ours) if message.event_id else ours + data

    def bookmark(self, place: tags.Place, as_message: bool) -> bytes:
        second = place.ms // 1000
        block = b"id: %b\n\n" % tags.event_id(second, tags.tag(place, second))
        return super().bookmark(place, as_message) or block


class WebSocket(Format):
    content_type = ""

    def _finish(self) -> None:
        self.headers = EXPIRED
        self.ping = PING_FRAME

    def _enclose(self, text: bytes) -> bytes:
        return frame(text) if text else b""

    def _gap(self, gap: Event) -> bytes:
        return gap_pong(gap)

    def framed(self, message: Message, parts: list[bytes], tag: bytes) -> bytes:
        data = tag.join(parts)
        # A browser would close the connection over a text frame that is not UTF-8.
        return frame(data if data.isascii() else data.decode(errors="replace").encode())


class Polled(Format):
    separator = b""

    def _finish(self) -> None:
        """A poll has no pings."""

    def _compile(self, header: str, template: str, content_type: str) -> Template:
        return Template(template, replace(opening_context(header, template, content_type), polled=True))

    def listed(self, page: Page) -> Sequence[bytes]:
        messages = [encode(event, self.event) for event in page.events if event.type == b"message"]
        return joined([piece for each in messages for piece in (self.separator, each)][1:])


class PolledEvents(EventSource, Polled):
    """An EventSource location, asked for a poll by the mode header."""

    content_type = None


class Jsonp(Polled):
    content_type = "application/javascript"
    separator = b","

    def _compile(self, header: str, template: str, content_type: str) -> Template:
        return Template(template, opening_context("", template, content_type))


def _lines(text: bytes) -> list[bytes]:
    return [*filter(None, text.splitlines())] or [b""]


@cache
def format_of(kind: type[Format], location: PushStreamLocation, padding: Padding | None = None) -> Format:
    """One for all clients, since pages keep their bytes by format."""
    return kind(location, padding)
