"""The kinds of line in an export file, and what each one stands for."""

from base64 import b64decode
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from tailrace_shared.config.limits import MOST_MESSAGE_BYTES
from tailrace_shared.model import jsontext, records, verbatim
from tailrace_shared.model.bans import Ban, check_reason
from tailrace_shared.model.names import check_channel, check_pattern, check_sender
from tailrace_shared.model.positions import Position, parse_position
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.transfer import (
    MISSING,
    TOMBSTONE,
    Lock,
    Restriction,
    Revocation,
    Step,
)

_LARGEST = 2**50  # as in lua/channel.lua
_Time = Annotated[int, Meta(ge=0, le=_LARGEST)]


class _Line(
    Struct,
    tag_field="type",
    tag=lambda name: name.strip("_").removesuffix("Line").lower(),
    forbid_unknown_fields=True,
):
    """An unknown field is refused, since its value would be lost."""


class ChannelLine(_Line):
    channel: str
    born: _Time
    keep_for: _Time
    since: _Time


class StepLine(_Line):
    id: str
    prev: str


class _WithBody(StepLine):
    json: Raw = Raw()
    json_text: str | None = None
    text: str | None = None
    base64: str | None = None
    sender: str | None = None
    trace: Annotated[str, Meta(pattern=r"^[0-9a-f-]*\Z", max_length=255)] = ""


class _Message(_WithBody):
    event: str | None = None
    info: Raw = Raw()
    content_type: str | None = None
    event_type: str | None = None
    event_id: str | None = None
    edited: str | None = None


class _Edit(_WithBody, kw_only=True):
    target: str


class _Retraction(StepLine):
    target: str


class _Erasure(StepLine):
    pass


class _Tombstone(StepLine):
    pass


class _Missing(StepLine):
    pass


class HeadLine(_Line, omit_defaults=True):
    id: str
    first: str | None
    unstored: Annotated[int, Meta(ge=0)] = 0


class _Ban(_Line):
    sender: str
    match: str
    reason: str | None
    since: _Time
    until: _Time | None


class _Lock(_Line):
    channel: str


class _Revocation(_Line):
    sender: str
    before: _Time


class EndLine(_Line, omit_defaults=True):
    channels: int
    since: Annotated[list[_Time], Meta(min_length=1, max_length=1024)]
    restrictions: int = 0


RestrictionLine = _Ban | _Lock | _Revocation
AnyLine = (
    RestrictionLine
    | ChannelLine
    | _Message
    | _Edit
    | _Retraction
    | _Erasure
    | _Tombstone
    | _Missing
    | HeadLine
    | EndLine
)
LINE: msgspec.json.Decoder[AnyLine] = msgspec.json.Decoder(AnyLine)


def step_line(step: Step) -> bytes:
    name, fields = step.record, b""
    if step.is_entry:
        letter, body, labels, trace = records.unpack(step.record)
        name, fields = records.KINDS[letter].line, records.KINDS[letter].line_fields(body)
        if step.is_message or step.is_edit:
            fields += labels + (b',"trace":' + jsontext.encode(trace.decode()) if trace else b"")
    return b'{"type":"%b","id":"%b","prev":"%b"%b}\n' % (name, bytes(step.id), bytes(step.prev), fields)


def position_of(text: str) -> Position:
    position = parse_position(text)
    if max(position.ms, position.n) > _LARGEST:
        raise Problem("bad_cursor", f"the ID {position} is too large")
    return position


def record_of(line: StepLine) -> bytes:
    if isinstance(line, _Message | _Edit):
        kind, body = _body(line)
        if len(body) > MOST_MESSAGE_BYTES:
            raise Problem("too_large", f"the message is {len(body)} bytes, and the limit is 16 MiB")
        kind = records.EDITS[kind] if isinstance(line, _Edit) else kind
        return records.pack(kind, body, _labels(line), line.trace.encode())
    if isinstance(line, _Retraction):
        return records.pack(records.RETRACTION, bytes(position_of(line.target)))
    if isinstance(line, _Erasure):
        return records.pack(records.ERASURE, b"")
    return TOMBSTONE if isinstance(line, _Tombstone) else MISSING


def _labels(line: _Message | _Edit) -> bytes:
    if isinstance(line, _Edit):
        if not 0 < (target := position_of(line.target)).n < position_of(line.id).n:
            raise Problem("bad_cursor", f"its target, {target}, is not an earlier entry")
        return b',"target":"%b"' % bytes(target) + records.labels(None, line.sender)
    labels = records.labels(line.event, line.sender, bytes(line.info))
    labels += verbatim.labels(line.content_type, line.event_type, line.event_id)
    return labels + (b"" if line.edited is None else b',"edited":"%b"' % bytes(position_of(line.edited)))


def _body(line: _WithBody) -> tuple[bytes, bytes]:
    match bytes(line.json) or None, line.json_text, line.text, line.base64:
        case bytes(value), None, None, None:
            return records.JSON, value
        case None, str(spelled), None, None:
            whole = spelled.encode()
            value = bytes(jsontext.decode(jsontext.ANY_VALUE, whole, "json_text"))
            return records.JSON, whole if value == whole.strip() else value  # which decoding has mended
        case None, None, str(text), None:
            return records.TEXT, text.encode()
        case None, None, None, str(encoded):
            try:
                return records.BINARY, b64decode(encoded, validate=True)
            except ValueError:
                raise Problem("bad_request", "its base64 is not valid") from None
    raise Problem("bad_request", "a message needs exactly one of json, json_text, text and base64")


def restriction_line(restriction: Restriction) -> bytes:
    kind = {Ban: _Ban, Lock: _Lock, Revocation: _Revocation}[type(restriction)]
    return jsontext.encode(kind(**msgspec.structs.asdict(restriction))) + b"\n"


def restriction_of(line: RestrictionLine) -> Restriction:
    if isinstance(line, _Lock):
        return Lock(check_channel(line.channel))
    if isinstance(line, _Revocation):
        return Revocation(check_sender(line.sender), line.before)
    reason = line.reason and check_reason(line.reason)
    return Ban(check_sender(line.sender), check_pattern(line.match), reason, line.since, line.until)
