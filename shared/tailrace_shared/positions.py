"""Positions in one channel, and the places where a subscription can start."""

import re

from msgspec import Struct

from .problems import Problem, quoted


class Position(Struct, frozen=True, order=True, gc=False):
    """The place just after a channel's nth entry, which was stored at `ms` by Redis's clock.

    With n = 0 it is the place before the first entry, in a channel that was seen empty at `ms`.
    """

    ms: int
    n: int

    def __str__(self) -> str:
        return f"{self.ms}-{self.n}"

    def __bytes__(self) -> bytes:
        return b"%d-%d" % (self.ms, self.n)


class Last(Struct, frozen=True, gc=False):
    """The place before the newest `count` messages. Only the log can turn it into a position."""

    count: int


Start = Position | Last

NOW = Last(0)
EVERYTHING = Last(10**13)

# Each half must fit the unsigned 64 bits that Redis gives it.
ID = r"([0-9]{1,19})-([0-9]{1,19})"
_ID = re.compile(ID)


def parse_position(text: str) -> Position:
    match = _ID.fullmatch(text.strip())
    if match is None:
        raise Problem("bad_cursor", f"{quoted(text)} is not an ID; one looks like 1766656800417-42")
    return Position(int(match[1]), int(match[2]))


def parse_after(text: str) -> Start:
    return EVERYTHING if text.strip() in ("0", "0-0") else parse_position(text)
