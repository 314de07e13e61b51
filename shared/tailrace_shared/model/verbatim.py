"""A message as Nchan and the push stream module know it: bytes, and what the publisher's headers said.

`http.bodies.to_record` is the way in, and `from_record` the way out.
"""

import re

import msgspec
from msgspec import Struct

from . import jsontext, records
from .names import check_label
from .problems import Problem, quoted

CONTENT_TYPE_BYTES = 1024
_HEADER_VALUE = re.compile(rf"[\t\x20-\x7e\x80-\xff]{{0,{CONTENT_TYPE_BYTES}}}")
_OWN_LABEL = re.compile(rb'[^\n]*,"(?:content_type|event_type|event_id)":"(?:[^"\\\n]|\\.)*"\n')
_USUAL_TYPES = {
    records.JSON: b"application/json",
    records.TEXT: b"text/plain; charset=utf-8",
    records.BINARY: b"application/octet-stream",
}


class Verbatim(Struct, frozen=True, gc=False):
    content_type: bytes | None  # empty if the publisher sent none; None, on the way in, to keep none
    body: bytes
    event: str | None = None
    event_id: str | None = None


class _Labels(Struct):
    event: str | None = None
    sender: str | None = None
    content_type: str | None = None
    event_type: str | None = None
    event_id: str | None = None


_LABELS = msgspec.json.Decoder(_Labels)


def labels(content_type: str | None, event_type: str | None = None, event_id: str | None = None) -> bytes:
    """Check and encode the labels that follow `records.labels`. A content type's bytes are read as Latin-1.

    `event_type` is an event name that /v1 reserves, which therefore cannot be the label `event`.
    """
    text = b""
    if content_type is not None:
        if not _HEADER_VALUE.fullmatch(content_type):
            fault = f"is over {CONTENT_TYPE_BYTES} bytes long, or holds a character that no header can"
            raise Problem("bad_request", f"the content type {quoted(content_type)} {fault}")
        text += b',"content_type":' + jsontext.encode(content_type)
    if event_type is not None:
        text += b',"event_type":' + jsontext.encode(check_label(event_type, "event type"))
    if event_id is not None:
        text += event_id_label(check_label(event_id, "event ID"))
    return text


def check_labels(text: bytes) -> None:
    """ValueError if a record's labels, of any kind, are damaged."""
    if not text.startswith(b',"'):
        raise ValueError("the labels are no JSON members")
    try:
        found = _LABELS.decode(f"{{{text[1:].decode()}}}")  # msgspec checks no bytes that it skips
    except RecursionError:
        raise ValueError("the labels are nested too deeply") from None
    if found.content_type:
        found.content_type.encode("latin-1")


def has_labels(record: bytes) -> bool:
    """Whether a record has any of the labels that `labels` makes."""
    return _OWN_LABEL.match(record) is not None


def without_content_type(text: bytes) -> bytes:
    """A record's labels, for a body that has been replaced."""
    if b',"content_type":' not in text or (found := _LABELS.decode(b"{%b}" % text[1:]).content_type) is None:
        return text
    return b"".join(text.rsplit(labels(found), 1))


def event_id_label(event_id: str) -> bytes:
    """It is a record's last label, which is how read/starts.lua finds it."""
    return b',"event_id":' + jsontext.encode(event_id)


def from_record(record: bytes) -> Verbatim:
    """Any message event's `record`. One that has kept no content type gets the usual one for its kind."""
    kind, body, text, _ = records.unpack(record)
    if not text:
        return Verbatim(_USUAL_TYPES[kind], body)
    found = _LABELS.decode(b"{%b}" % text[1:])
    content_type = _USUAL_TYPES[kind] if found.content_type is None else found.content_type.encode("latin-1")
    return Verbatim(content_type, body, found.event or found.event_type, found.event_id)
