"""The export file: chunks of channels to lines of JSON, and back. docs/run/moving.md describes it.

Each step names the ID before its own, so a lost line is noticed before anything after it is stored.
"""

from collections.abc import Iterator, Sequence
from typing import TextIO

import msgspec
from msgspec import Raw, Struct

from tailrace_shared.model import jsontext
from tailrace_shared.model.names import check_channel
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.transfer import MISSING, ORIGIN, Channel, Chunk, Restriction, Step, TransferError

from .export_lines import (
    LINE,
    AnyLine,
    ChannelLine,
    EndLine,
    HeadLine,
    RestrictionLine,
    StepLine,
    position_of,
    record_of,
    restriction_of,
    step_line,
)
from .text import MOST_RECORD_CHARS, TOO_LONG, BadInput, utf8

FORMAT = "tailrace-export"
PLAIN, EXTENDED = 1, 2  # the versions; the second adds edits, restrictions, and what only locations store
OUTGROWN = "came to need format version 2 meanwhile; run this again"
CHUNK_STEPS, CHUNK_BYTES = 1000, 512 * 1024


class _Header(Struct):
    format: str
    version: Raw
    patterns: Raw = Raw(b"[]")


_HEADER = msgspec.json.Decoder(_Header)


def header_line(patterns: Sequence[str], version: int = EXTENDED) -> bytes:
    return _line({"type": "header", "format": FORMAT, "version": version, "patterns": patterns})


def chunk_lines(chunk: Chunk, version: int = EXTENDED) -> Iterator[bytes]:
    channel = chunk.channel
    if version == PLAIN and (chunk.unstored or not all(step.is_plain for step in chunk.steps)):
        raise TransferError(f"{quoted(channel.name)} {OUTGROWN}")
    if chunk.steps and chunk.steps[0].prev == ORIGIN:
        yield _line(ChannelLine(channel.name, channel.born, channel.keep_for, channel.since))
    for step in chunk.steps:
        try:
            yield step_line(step)
        except (KeyError, ValueError):
            raise TransferError(f"{step.id} in {quoted(channel.name)} is not a valid record") from None
    if chunk.head is not None:
        yield _line(
            HeadLine(str(chunk.head), None if chunk.first is None else str(chunk.first), chunk.unstored)
        )


def end_line(channels: int, since: list[int], restrictions: int = 0) -> bytes:
    return _line(EndLine(channels, since, restrictions))


def _line(value: object) -> bytes:
    return jsontext.encode(value) + b"\n"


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
        try:
            self.patterns = msgspec.json.decode(header.patterns, type=list[str])
        except msgspec.DecodeError:
            raise self._fault("the patterns must be a list of strings") from None

    def chunks(self) -> Iterator[Chunk | Restriction]:
        """The channels, and then the bans, locks and revocations."""
        try:
            channels = restrictions = 0
            while isinstance(line := self._next(), ChannelLine):
                yield from self._channel(line)
                channels += 1
            while isinstance(line, RestrictionLine):
                yield restriction_of(line)
                line, restrictions = self._next(), restrictions + 1
            if not isinstance(line, EndLine):
                cause = "the export's last line" if restrictions else "a channel's first line"
                raise self._fault(f"{cause} should be here, so lines are missing")
            if line.channels != channels:
                raise self._fault(f"the export had {line.channels} channels, and this has {channels}")
            if line.restrictions != restrictions:
                had = f"{line.restrictions} bans, locks and revocations"
                raise self._fault(f"the export had {had}, and this has {restrictions}")
            if next(self._lines, None):
                raise self._fault("the export has ended; import one export at a time")
        except Problem as problem:
            raise self._fault(problem.detail.removeprefix("it: ")) from None
        self.since = None if self.patterns else line.since

    def _channel(self, opening: ChannelLine) -> Iterator[Chunk]:
        channel = Channel(check_channel(opening.channel), opening.born, opening.keep_for, opening.since)
        steps: list[Step] = []
        at, size = ORIGIN, 0
        while isinstance(line := self._next(), StepLine):
            step = Step(position_of(line.id), position_of(line.prev), record_of(line))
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
        if not isinstance(line, HeadLine) or not steps or position_of(line.id) != at:
            raise self._fault(f"lines of {quoted(channel.name)} are missing before this one")
        if line.unstored > at.n:
            raise self._fault(f"unstored is {line.unstored}, which is past the last ID, {at}")
        yield Chunk(
            channel, steps, at, None if line.first is None else position_of(line.first), line.unstored
        )

    def _fault(self, cause: str) -> BadInput:
        return BadInput(max(1, self._number), cause)

    def _next(self) -> AnyLine:
        try:
            if (line := next(self._lines, None)) is not None:
                return jsontext.decode(LINE, line, "it")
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
