"""The export file: chunks of channels to lines of JSON, and back. docs/run/moving.md describes it.

Each step names the ID before its own, so a lost line is noticed before anything after it is stored.
"""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Annotated, TextIO

import msgspec
from msgspec import Meta, Raw, Struct

from tailrace_shared.config.limits import MOST_MESSAGE_BYTES
from tailrace_shared.model import jsontext, records, verbatim
from tailrace_shared.model.names import check_channel
from tailrace_shared.model.positions import Position, parse_position
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.transfer import MISSING, ORIGIN, TOMBSTONE, Channel, Chunk, Step, TransferError

from .text import MOST_RECORD_CHARS, TOO_LONG, BadInput, utf8

FORMAT = "tailrace-export"
PLAIN, EXTENDED = 1, 2  # the versions; the second adds edits, restrictions, and what only locations store
CHUNK_STEPS, CHUNK_BYTES = 1000, 512 * 1024
_LARGEST = 2**50  # as in lua/channel.lua
_Time = Annotated[int, Meta(ge=0, le=_LARGEST)]


class _Header(Struct):
    format: str
    version: Raw
    patterns: Raw = Raw(b"[]")


class _Line(Struct, tag_field="type", tag=lambda name: name[1:].lower(), forbid_unknown_fields=True):
    """An unknown field is refused, since its value would be lost."""


class _Channel(_Line):
    channel: str
    born: _Time
    keep_for: _Time
    since: _Time


class _Step(_Line):
    id: str
    prev: str


class _WithBody(_Step):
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


class _Retraction(_Step):
    target: str


class _Erasure(_Step):
    pass


class _Tombstone(_Step):
    pass


class _Missing(_Step):
    pass


class _Head(_Line, omit_defaults=True):
    id: str
    first: str | None
    unstored: Annotated[int, Meta(ge=0)] = 0


class _End(_Line):
    channels: int
    since: Annotated[list[_Time], Meta(min_length=1, max_length=1024)]


_AnyLine = _Channel | _Message | _Edit | _Retraction | _Erasure | _Tombstone | _Missing | _Head | _End
_LINE: msgspec.json.Decoder[_AnyLine] = msgspec.json.Decoder(_AnyLine)
_HEADER = msgspec.json.Decoder(_Header)


def header_line(patterns: Sequence[str], version: int = EXTENDED) -> bytes:
    return _line({"type": "header", "format": FORMAT, "version": version, "patterns": patterns})


def chunk_lines(chunk: Chunk, version: int = EXTENDED) -> Iterator[bytes]:
    channel = chunk.channel
    if version == PLAIN and (chunk.unstored or not all(step.is_plain for step in chunk.steps)):
        raise TransferError(f"{quoted(channel.name)} came to need format version 2 meanwhile; run this again")
    if chunk.steps and chunk.steps[0].prev == ORIGIN:
        yield _line(_Channel(channel.name, channel.born, channel.keep_for, channel.since))
    for step in chunk.steps:
        try:
            yield _step_line(step)
        except (KeyError, ValueError):
            raise TransferError(f"{step.id} in {quoted(channel.name)} is not a valid record") from None
    if chunk.head is not None:
        yield _line(_Head(str(chunk.head), None if chunk.first is None else str(chunk.first), chunk.unstored))


def end_line(channels: int, since: list[int]) -> bytes:
    return _line(_End(channels, since))


def _line(value: object) -> bytes:
    return jsontext.encode(value) + b"\n"


def _step_line(step: Step) -> bytes:
    name, fields = step.record, b""
    if step.is_entry:
        letter, body, labels, trace = records.unpack(step.record)
        name, fields = records.KINDS[letter].line, records.KINDS[letter].line_fields(body)
        if step.is_message or step.is_edit:
            fields += labels + (b',"trace":' + jsontext.encode(trace.decode()) if trace else b"")
    return b'{"type":"%b","id":"%b","prev":"%b"%b}\n' % (name, bytes(step.id), bytes(step.prev), fields)


class Reader:
    """Raises BadInput, also from the constructor, which reads the header."""

    def __init__(self, text: TextIO) -> None:
        self.since: list[int] | None = None  # from the last line, if the export has every channel
        self._number = 0  # of the last line read
        self._cut = False  # the input ended in the middle of that line
        self._lines = self._read(text)
        try:
            header = _HEADER.decode(next(self._lines, b""))
        except (msgspec.DecodeError, RecursionError):
            header = None
        if header is None or header.format != FORMAT:
            hint = "To load plain messages, use `tailrace publish --file`"
            cause = f"this is not the header of an export. {hint}" if self._number else "the input is empty"
            raise self._fault(cause)
        if not (version := bytes(header.version).decode()[:20]).isdecimal():
            raise self._fault(f"the version must be a whole number, unlike {version}")
        if version not in (str(PLAIN), str(EXTENDED)):
            raise self._fault(
                f"the file has format version {version}, and this release knows only versions {PLAIN} and "
                f"{EXTENDED}; run a newer release"
            )
        self._whole = b"".join(bytes(header.patterns).split()) == b"[]"

    def chunks(self) -> Iterator[Chunk]:
        try:
            channels = 0
            while isinstance(line := self._next(), _Channel):
                yield from self._channel(line)
                channels += 1
            if not isinstance(line, _End):
                raise self._fault("a channel's first line should be here, so lines are missing")
            if line.channels != channels:
                raise self._fault(f"the export had {line.channels} channels, and this has {channels}")
            if next(self._lines, None):
                raise self._fault("the export has ended; import one export at a time")
        except Problem as problem:
            raise self._fault(problem.detail.removeprefix("it: ")) from None
        self.since = line.since if self._whole else None

    def _channel(self, opening: _Channel) -> Iterator[Chunk]:
        channel = Channel(check_channel(opening.channel), opening.born, opening.keep_for, opening.since)
        steps: list[Step] = []
        at, size = ORIGIN, 0
        while isinstance(line := self._next(), _Step):
            step = Step(_position(line.id), _position(line.prev), _record(line))
            if step.prev != at:
                raise self._fault(f"it follows {step.prev}, not {at}, so lines are missing or moved")
            follows = step.id.n > at.n if step.record == MISSING else step.id.n == at.n + 1
            if not follows or step.id.ms < at.ms:
                raise self._fault(f"{step.id} cannot be the ID after {at}")
            # A chunk should end on an entry: subscribers see a tombstone only if an entry follows it.
            full = len(steps) >= CHUNK_STEPS or size >= CHUNK_BYTES
            if full and (steps[-1].is_entry or len(steps) >= 20 * CHUNK_STEPS):
                yield Chunk(channel, steps)
                steps, size = [], 0
            steps.append(step)
            at, size = step.id, size + len(step.record)
        if not isinstance(line, _Head) or not steps or _position(line.id) != at:
            raise self._fault(f"lines of {quoted(channel.name)} are missing before this one")
        if line.unstored > at.n:
            raise self._fault(f"unstored is {line.unstored}, which is past the last ID, {at}")
        yield Chunk(channel, steps, at, None if line.first is None else _position(line.first), line.unstored)

    def _fault(self, cause: str) -> BadInput:
        return BadInput(max(1, self._number), cause)

    def _next(self) -> _AnyLine:
        try:
            if (line := next(self._lines, None)) is not None:
                return jsontext.decode(_LINE, line, "it")
        except (Problem, BadInput):
            if not self._cut:
                raise
        raise self._fault("the file is cut short: it stops here, before the export's end")

    def _read(self, text: TextIO) -> Iterator[bytes]:
        while line := text.readline(MOST_RECORD_CHARS + 1):
            self._number += 1
            if len(line) > MOST_RECORD_CHARS:
                raise self._fault(TOO_LONG)
            self._cut = not line.endswith("\n")
            if line := line.removeprefix("\ufeff").strip():
                yield utf8(line, self._number)


def _position(text: str) -> Position:
    position = parse_position(text)
    if max(position.ms, position.n) > _LARGEST:
        raise Problem("bad_cursor", f"the ID {position} is too large")
    return position


def _record(line: _Step) -> bytes:
    if isinstance(line, _Message | _Edit):
        kind, body = _body(line)
        if len(body) > MOST_MESSAGE_BYTES:
            raise Problem("too_large", f"the message is {len(body)} bytes, and the limit is 16 MiB")
        kind = records.EDITS[kind] if isinstance(line, _Edit) else kind
        return records.pack(kind, body, _labels(line), line.trace.encode())
    if isinstance(line, _Retraction):
        return records.pack(records.RETRACTION, bytes(_position(line.target)))
    if isinstance(line, _Erasure):
        return records.pack(records.ERASURE, b"")
    return TOMBSTONE if isinstance(line, _Tombstone) else MISSING


def _labels(line: _Message | _Edit) -> bytes:
    if isinstance(line, _Edit):
        if not 0 < (target := _position(line.target)).n < _position(line.id).n:
            raise Problem("bad_cursor", f"its target, {target}, is not an earlier entry")
        return b',"target":"%b"' % bytes(target) + records.labels(None, line.sender)
    labels = records.labels(line.event, line.sender, bytes(line.info))
    labels += verbatim.labels(line.content_type, line.event_type, line.event_id)
    return labels + (b"" if line.edited is None else b',"edited":"%b"' % bytes(_position(line.edited)))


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
