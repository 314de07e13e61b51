"""The stored form of one entry: `<kind><labels>\\n<trace>\\n<body>`.

`labels` is the part of the envelope that follows `data`, as ready JSON, and `trace` is a W3C traceparent or
nothing. Neither can hold a line break. docs/reference/storage.md describes the format and its version.
"""

import re

import msgspec

from . import jsontext
from .names import check_event, check_sender
from .problems import Problem

JSON, TEXT, BINARY = b"j", b"t", b"b"
RETRACTION = b"r"  # the body is the ID of the message that was retracted
ERASURE = b"d"
REFERENCES = (b"J", b"T", b"B")  # a message whose body is a blob; the record's is the blob's name and size
_REFERENCE = re.compile(rb"([0-9]{1,4}/[0-9a-f]{32}) ([0-9]{1,9})")

INFO_BYTES = 8192


class _Labels(msgspec.Struct):
    event: str | None = None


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
    """A JSON string as text, which is how a batch or a command stores the same message."""
    if kind == JSON and body.startswith(b'"'):
        return TEXT, msgspec.json.decode(body, type=str).encode()
    return kind, body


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
    start = record.index(b"\n") + 1
    return record[start : record.index(b"\n", start)]


def with_trace(record: bytes, trace: bytes) -> bytes:
    """For a record that has none."""
    return record.replace(b"\n\n", b"\n%b\n" % trace, 1)
