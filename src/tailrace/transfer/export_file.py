"""The export file: pieces of channels to lines of JSON, and back. docs/run/moving.md describes it.

Each line of a channel names the one before it, so a lost line is noticed before anything after it is stored.
"""

import binascii
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from typing import Annotated, TextIO

import msgspec
from msgspec import Meta, Raw, Struct

from tailrace_shared.config.limits import MOST_MESSAGE_BYTES
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.names import check_channel
from tailrace_shared.model.positions import Position, parse_position
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.transfer import MISSING, ORIGIN, TOMBSTONE, Channel, Piece, Step, TransferError

from .text import MOST_RECORD_CHARS, BadInput, not_utf8, utf8

FORMAT, VERSION = "tailrace-export", 1
PIECE_STEPS, PIECE_BYTES = 1000, 512 * 1024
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


class _Link(_Line):
    id: str
    prev: str


class _Message(_Link):
    json: Raw = Raw()
    json_text: str | None = None
    text: str | None = None
    base64: str | None = None
    event: str | None = None
    sender: str | None = None
    info: Raw = Raw()
    trace: Annotated[str, Meta(pattern=r"^[0-9a-f-]*\Z", max_length=255)] = ""


class _Retraction(_Link):
    target: str


class _Erasure(_Link):
    pass


class _Tombstone(_Link):
    pass


class _Missing(_Link):
    pass


class _Head(_Line):
    id: str
    first: str | None


class _End(_Line):
    channels: int
    since: Annotated[list[_Time], Meta(min_length=1, max_length=1024)]


_AnyLine = _Channel | _Message | _Retraction | _Erasure | _Tombstone | _Missing | _Head | _End
_LINE: msgspec.json.Decoder[_AnyLine] = msgspec.json.Decoder(_AnyLine)
_HEADER = msgspec.json.Decoder(_Header)


class Encoder:
    def __init__(self) -> None:
        self.channels = self.entries = 0
        self._inside = False

    def header(self, patterns: Sequence[str]) -> bytes:
        return _line({"type": "header", "format": FORMAT, "version": VERSION, "patterns": patterns})

    def piece(self, piece: Piece) -> Iterator[bytes]:
        channel = piece.channel
        if not self._inside:
            yield _line(_Channel(channel.name, channel.born, channel.keep_for, channel.since))
        for step in piece.steps:
            self.entries += step.is_entry
            try:
                yield _step_line(step)
            except ValueError:
                raise TransferError(f"{step.id} in {quoted(channel.name)} is not a valid record") from None
        self._inside = piece.head is None
        if piece.head is not None:
            self.channels += 1
            yield _line(_Head(str(piece.head), None if piece.first is None else str(piece.first)))

    def end(self, since: list[int]) -> bytes:
        return _line(_End(self.channels, since))


def _line(value: object) -> bytes:
    return jsontext.encode(value) + b"\n"


def _step_line(step: Step) -> bytes:
    kind, rest = step.record, b""
    if step.is_entry:
        letter, body, labels, trace = records.unpack(step.record)
        if letter == records.ERASURE:
            kind = b"erasure"
        elif letter == records.RETRACTION:
            kind, rest = b"retraction", b',"target":' + jsontext.encode(body.decode())
        else:
            kind, rest = b"message", _body_field(letter, body) + labels
            rest += b',"trace":' + jsontext.encode(trace.decode()) if trace else b""
    return b'{"type":"%b","id":"%b","prev":"%b"%b}\n' % (kind, bytes(step.id), bytes(step.prev), rest)


def _body_field(kind: bytes, body: bytes) -> bytes:
    if kind == records.BINARY:
        return b',"base64":"%b"' % b64encode(body)
    if kind == records.TEXT:
        return b',"text":' + jsontext.encode(body.decode())
    if kind != records.JSON:
        raise ValueError(kind)
    # Raw subscribers get the very bytes, so line breaks must survive.
    if jsontext.one_line(body) == body:
        return b',"json":' + body
    return b',"json_text":' + jsontext.encode(body.decode())


class Reader:
    """Raises BadInput. Making one reads the header."""

    def __init__(self, text: TextIO) -> None:
        self.since: list[int] | None = None  # once the end is read, if no channel was filtered out
        self._number = 0
        self._cut = False  # the input ended in the middle of the last line read
        self._lines = self._read(text)
        try:
            header = _HEADER.decode(next(self._lines, b""))
        except (msgspec.DecodeError, RecursionError):
            header = None
        if header is None or header.format != FORMAT:
            hint = "To load plain messages, use `tailrace publish --file`"
            cause = f"this is not the header of an export. {hint}" if self._number else "the input is empty"
            raise BadInput(max(1, self._number), cause)
        if not (version := bytes(header.version).decode()[:20]).isdecimal():
            raise BadInput(self._number, f"the version must be a whole number, unlike {version}")
        if version != str(VERSION):
            raise BadInput(
                self._number,
                f"the file has format version {version}, and this release knows only version {VERSION}; "
                "run a newer release",
            )
        self._whole = b"".join(bytes(header.patterns).split()) == b"[]"

    def pieces(self) -> Iterator[Piece]:
        try:
            channels = 0
            while isinstance(line := self._next(), _Channel):
                yield from self._channel(line)
                channels += 1
            if not isinstance(line, _End):
                raise BadInput(self._number, "a channel's first line should be here, so lines are missing")
            if line.channels != channels:
                raise BadInput(
                    self._number, f"the export had {line.channels} channels, and this has {channels}"
                )
            if next(self._lines, None):
                raise BadInput(self._number, "the export has ended; import one export at a time")
        except Problem as problem:
            raise BadInput(self._number, problem.detail.removeprefix("it: ")) from None
        self.since = line.since if self._whole else None

    def _channel(self, opening: _Channel) -> Iterator[Piece]:
        channel = Channel(check_channel(opening.channel), opening.born, opening.keep_for, opening.since)
        steps: list[Step] = []
        at, size = ORIGIN, 0
        while isinstance(line := self._next(), _Link):
            step = Step(_position(line.id), _position(line.prev), _record(line))
            if step.prev != at:
                raise BadInput(
                    self._number, f"it follows {step.prev}, not {at}, so lines are missing or moved"
                )
            follows = step.id.n > at.n if step.record == MISSING else step.id.n == at.n + 1
            if not follows or step.id.ms < at.ms:
                raise BadInput(self._number, f"{step.id} cannot be the ID after {at}")
            # A piece should end on an entry: readers meet a tombstone only on their way to one.
            full = len(steps) >= PIECE_STEPS or size >= PIECE_BYTES
            if full and (steps[-1].is_entry or len(steps) >= 20 * PIECE_STEPS):
                yield Piece(channel, steps)
                steps, size = [], 0
            steps.append(step)
            at, size = step.id, size + len(step.record)
        if not isinstance(line, _Head) or not steps or _position(line.id) != at:
            raise BadInput(self._number, f"lines of {quoted(channel.name)} are missing before this one")
        yield Piece(channel, steps, at, None if line.first is None else _position(line.first))

    def _next(self) -> _AnyLine:
        try:
            if (line := next(self._lines, None)) is not None:
                return jsontext.decode(_LINE, line, "it")
        except (Problem, BadInput):
            if not self._cut:
                raise
        raise BadInput(self._number, "the file is cut short: it stops here, before the export's end")

    def _read(self, text: TextIO) -> Iterator[bytes]:
        try:
            while line := text.readline(MOST_RECORD_CHARS + 1):
                self._number += 1
                self._cut = len(line) <= MOST_RECORD_CHARS and not line.endswith("\n")
                if len(line) > MOST_RECORD_CHARS:
                    raise BadInput(self._number, f"it is longer than {MOST_RECORD_CHARS // 2**20} MiB")
                if line := line.removeprefix("\ufeff").strip():
                    yield utf8(line, self._number)
        except UnicodeError:
            raise not_utf8(self._number + 1) from None


def _position(text: str) -> Position:
    position = parse_position(text)
    if max(position.ms, position.n) > _LARGEST:
        raise Problem("bad_cursor", f"the ID {position} is too large")
    return position


def _record(line: _Link) -> bytes:
    if isinstance(line, _Message):
        labels = records.labels(line.event, line.sender, bytes(line.info))
        kind, body = _body(line)
        if len(body) > MOST_MESSAGE_BYTES:
            raise Problem("too_large", f"the message is {len(body)} bytes, and the limit is 16 MiB")
        return records.pack(kind, body, labels, line.trace.encode())
    if isinstance(line, _Retraction):
        return records.pack(records.RETRACTION, bytes(_position(line.target)))
    if isinstance(line, _Erasure):
        return records.pack(records.ERASURE, b"")
    return TOMBSTONE if isinstance(line, _Tombstone) else MISSING


def _body(line: _Message) -> tuple[bytes, bytes]:
    match bytes(line.json) or None, line.json_text, line.text, line.base64:
        case bytes(value), None, None, None:
            return records.JSON, value
        case None, str(spelled), None, None:
            return records.JSON, bytes(jsontext.decode(jsontext.ANY_VALUE, spelled.encode(), "json_text"))
        case None, None, str(text), None:
            return records.TEXT, text.encode()
        case None, None, None, str(encoded):
            try:
                return records.BINARY, b64decode(encoded, validate=True)
            except (binascii.Error, ValueError):
                raise Problem("bad_request", "its base64 is not valid") from None
    raise Problem("bad_request", "a message needs exactly one of json, json_text, text and base64")
