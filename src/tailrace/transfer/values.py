"""The JSON values of a file, one at a time and as written: NDJSON, or the items of an array of any size.

A parsed value has lost its spelling and its line number, so `json` is used only to find where each one ends.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from .text import MOST_RECORD_CHARS, TOO_LONG, BadInput, utf8

_CHUNK = 64 * 1024
_TOKEN = 16  # an error this near the buffer's end may just be a word or an escape that a read cut in two
_NOT_SPACE = re.compile("[^ \t\n\ufeff]")  # files that were joined together each bring a byte order mark


def _refuse(word: str) -> None:
    raise ValueError(f"write null or a string for {word}")  # Python writes NaN and Infinity; JSON has neither


# Numbers are not converted, so any size passes. An object becomes a tuple of pairs, to show a repeated name.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse, object_pairs_hook=tuple)


class Value(NamedTuple):
    line: int
    text: bytes
    names: list[str]  # of its members, if it is an object


class Values:
    """Raises BadInput, after giving every value before the fault."""

    def __init__(self, text: TextIO) -> None:
        self._source = text
        self._buffer, self._at, self._line = "", 0, 1

    def __iter__(self) -> Iterator[Value]:
        if not self._peek():
            raise BadInput(1, "the input is empty")
        arrays = self._peek() == "["
        while mark := self._peek():
            if not arrays:
                yield self._value()
            elif mark == "[":
                yield from self._array()
            else:
                raise BadInput(self._line, "the array has ended, and something follows it")

    def _array(self) -> Iterator[Value]:
        self._at += 1
        while self._peek() not in ("]", ""):
            yield self._value()
            if (mark := self._peek()) == ",":
                self._at += 1
            elif mark not in ("]", ""):
                raise BadInput(self._line, "a comma is missing before it")
        if not self._peek():
            raise BadInput(self._line, "the file is cut short: its array has no closing ]")
        self._at += 1

    def _value(self) -> Value:
        while True:
            try:
                shape, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - _TOKEN
                if cut and self._read():
                    continue
                utf8(self._buffer[self._at : error.pos + 2], self._line)  # raises if that is the real cause
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                found = self._buffer[error.pos : error.pos + 20].partition("\n")[0]
                cause = f"{error.msg.removesuffix(' at').lower()} at {repr(found) if found else 'the end'}"
                if error.msg.startswith("Invalid control") and not found:
                    cause = "a string is still open at the end"
                cause += f" of line {line}" * (line != self._line)
                raise BadInput(self._line, f"it is not valid JSON: {cause}") from None
            except ValueError as error:
                raise BadInput(self._line, f"it is not valid JSON: {error}") from None
            except RecursionError:
                raise BadInput(self._line, "it is nested too deeply") from None
            if (
                end <= len(self._buffer) - _TOKEN or not self._read()
            ):  # a number may continue in the next read
                names = [name for name, _ in shape] if isinstance(shape, tuple) else []
                value = Value(self._line, utf8(self._buffer[self._at : end], self._line), names)
                self._advance(end)
                return value

    def _peek(self) -> str:
        """The next character that is not space, or nothing at the end."""
        while True:
            mark = _NOT_SPACE.search(self._buffer, self._at)
            self._advance(mark.start() if mark else len(self._buffer))
            if mark or not self._read():
                return mark[0] if mark else ""

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MOST_RECORD_CHARS:
            raise BadInput(self._line, TOO_LONG)
        # Reads double in size, so that a long value is parsed only a few times.
        more = self._source.read(max(_CHUNK, min(held, MOST_RECORD_CHARS + 1 - held)))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
