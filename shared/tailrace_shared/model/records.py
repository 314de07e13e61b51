"""The stored form of one entry: `<kind><labels>\\n<trace>\\n<body>`.

`labels` is the part of the envelope that follows `data`, as ready JSON, and `trace` is a W3C traceparent or
nothing. Neither can hold a line break. docs/reference/storage.md describes the format and its version.
"""

import re
from base64 import b64encode
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from . import jsontext
from .names import check_event, check_sender
from .positions import Position, parse_position
from .problems import Problem

JSON, TEXT, BINARY = b"j", b"t", b"b"
RETRACTION = b"r"  # the body is the ID of the message that was retracted
ERASURE = b"d"
EDITS = {JSON: b"x", TEXT: b"y", BINARY: b"z"}  # a new body of that kind; the only label is `target`
CHANGES = frozenset((RETRACTION, *EDITS.values()))  # those that have a `target`
# A message or an edit whose body is in a blob. The record's body is the blob's name and size.
REFERENCES = tuple(letter.upper() for letter in (*EDITS, *EDITS.values()))
_REFERENCE = re.compile(rb"([0-9]{1,4}/[0-9a-f]{32}) ([0-9]{1,9})")

INFO_BYTES = 8192


class Kind(msgspec.Struct, frozen=True):
    """How one kind of record is shown. Each function turns its body into JSON members, a comma first."""

    event: bytes  # the `type` of the event that subscribers get
    event_fields: Callable[[bytes], bytes]
    line: bytes  # the `type` of its line in an export
    line_fields: Callable[[bytes], bytes]


def _as_text(name: bytes) -> Callable[[bytes], bytes]:
    return lambda body: b',"%b":%b' % (name, jsontext.encode(body.decode()))


def _exported_json(body: bytes) -> bytes:
    """Raw subscribers get the very bytes, so JSON with line breaks or outer space is exported as a string."""
    return b',"json":' + body if jsontext.one_line(body).strip() == body else _as_text(b"json_text")(body)


# By letter. A record with any other letter is delivered as a gap.
KINDS = {
    JSON: Kind(b"message", lambda body: b',"data":' + jsontext.one_line(body), b"message", _exported_json),
    TEXT: Kind(b"message", _as_text(b"data"), b"message", _as_text(b"text")),
    BINARY: Kind(
        b"message",
        lambda body: b',"data":"%b","encoding":"base64"' % b64encode(body),
        b"message",
        lambda body: b',"base64":"%b"' % b64encode(body),
    ),
    RETRACTION: Kind(b"retracted", _as_text(b"target"), b"retraction", _as_text(b"target")),
    ERASURE: Kind(b"deleted", lambda _: b"", b"erasure", lambda _: b""),
}
KINDS |= {edit: replace(KINDS[body], event=b"edited", line=b"edit") for body, edit in EDITS.items()}


class _Labels(msgspec.Struct):
    event: str | None = None
    sender: str | None = None
    target: str | None = None


_LABELS = msgspec.json.Decoder(_Labels)


def labels(event: str | None, sender: str | None, info: bytes | None = None) -> bytes:
    """Check and encode what a message carries beside its data. `info` is valid JSON."""
    text = b""
    if event is not None:
        text += b',"event":' + jsontext.encode(check_event(event))
    if sender is not None:
        text += b',"sender":' + jsontext.encode(check_sender(sender))
    if info and info != b"null":
        if len(info) > INFO_BYTES:
            raise Problem("too_large", f"info is {len(info)} bytes long, and the limit is {INFO_BYTES}")
        text += b',"info":' + jsontext.one_line(info)
    return text


def pack(kind: bytes, body: bytes, labels: bytes = b"", trace: bytes = b"") -> bytes:
    return b"\n".join((kind + labels, trace, body))


def unpack(record: bytes) -> tuple[bytes, bytes, bytes, bytes]:
    """Return the kind, body, labels and trace."""
    first, trace, body = record.split(b"\n", 2)
    return first[:1], body, first[1:], trace


def plain(kind: bytes, body: bytes) -> tuple[bytes, bytes]:
    """The message as a batch or a command would store it: JSON has no outer space, and a string is text."""
    if kind == JSON and (body := body.strip()).startswith(b'"'):
        try:
            return TEXT, msgspec.json.decode(body, type=str).encode()
        except ValueError:  # damaged JSON is passed on as it is, whatever it starts with
            return kind, body
    return kind, body


def as_edit(record: bytes, target: Position) -> bytes:
    """The edit that gives the message `target` the body of a message's `record`."""
    kind, body, _, trace = unpack(record)
    return pack(EDITS[kind], body, b',"target":"%b"' % bytes(target), trace)


def target(record: bytes) -> Position:
    """The message that an edit or a retraction is about, or ValueError if the record is damaged."""
    text = unpack(record)[1].decode() if record.startswith(RETRACTION) else _labels_of(record).target
    try:
        return parse_position(text or "")
    except Problem as problem:
        raise ValueError(problem.detail) from None


def sender(record: bytes) -> str | None:
    return _labels_of(record).sender


def _labels_of(record: bytes) -> _Labels:
    return _LABELS.decode(b"{%b}" % record[2 : record.index(b"\n")])


def referring(record: bytes, blob: str) -> bytes:
    """A message's record, with a blob in place of its body."""
    kind, body, labels, trace = unpack(record)
    return pack(kind.upper(), b"%b %d" % (blob.encode(), len(body)), labels, trace)


def reference(record: bytes) -> tuple[str, int] | None:
    """The name and size of the blob that a record refers to, if it does."""
    if record.startswith(REFERENCES) and (match := _REFERENCE.fullmatch(record.split(b"\n", 2)[-1])):
        return match[1].decode(), int(match[2])
    return None


def with_body(record: bytes, body: bytes) -> bytes:
    """The reverse of `referring`."""
    kind, _, labels, trace = unpack(record)
    return pack(kind.lower(), body, labels, trace)


def event_name(labels: bytes) -> str | None:
    return _LABELS.decode(b"{%b}" % labels[1:]).event


def trace(record: bytes) -> bytes:
    """The record's trace. Unlike `unpack`, this does not copy the body."""
    start = record.index(b"\n") + 1
    return record[start : record.index(b"\n", start)]


def with_trace(record: bytes, trace: bytes) -> bytes:
    """Add a trace to a record that has none."""
    return record.replace(b"\n\n", b"\n%b\n" % trace, 1)
