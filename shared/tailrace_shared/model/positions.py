"""Positions in one channel, and the places where a subscription can start."""

import re

from msgspec import Struct

from .problems import Problem, quoted

# A stand-in's n is a 1, an entry's number in twelve digits, and the last six digits of that entry's time.
_STAND_IN = 10**18
_TIMES = 10**6


class Position(Struct, frozen=True, order=True, gc=False):
    """The place just after a channel's nth entry, which was stored at `ms` by Redis's clock.

    With n = 0 it is the place before the first entry, in a channel that was seen empty at `ms`.

    When a failover loses entries, a reader's position must not go back, or another primary could repeat
    messages. The reader gets a *stand-in*: a position that sorts after every entry stored up to `ms`. Its n
    is too large to be an entry's, and encodes the earlier entry that the reader really stands after.
    """

    ms: int
    n: int

    def __str__(self) -> str:
        return f"{self.ms}-{self.n}"

    def __bytes__(self) -> bytes:
        return b"%d-%d" % (self.ms, self.n)

    @property
    def number(self) -> int:
        """How many entries come before this place."""
        return self.n if self.n < _STAND_IN else self.n % _STAND_IN // _TIMES

    def stands_for(self, entry: "Position") -> bool:
        return self.n >= _STAND_IN and entry.ms <= self.ms and self.n == _stand_in_n(entry)

    def onward_to(self, place: "Position") -> "Position":
        """`place` if it sorts after this position, or else a stand-in for it that does."""
        if place > self:
            return place
        n = _stand_in_n(place) if place.n else 0
        return Position(self.ms if n > self.n else self.ms + 1, n)

    def in_log(self) -> "Position":
        """The position to read the log after. Lua's numbers could not hold a stand-in's n."""
        return self if self.n < _STAND_IN else Position(self.ms + 1, self.number)


def _stand_in_n(entry: Position) -> int:
    return _STAND_IN + (entry.n * _TIMES + entry.ms % _TIMES) % _STAND_IN


class Last(Struct, frozen=True, gc=False):
    """The place before the newest `count` messages. Only the log can turn it into a position."""

    count: int


class Oldest(Struct, frozen=True, gc=False):
    """The place before the `nth` oldest message, from 1, or before the newest if there are fewer."""

    nth: int


class Since(Struct, frozen=True, gc=False):
    """The place before whatever was stored from `ms` on. A gap follows, unless all of that is surely kept.

    The epoch means the channel's beginning, and a time in the future means now.
    """

    ms: int


class AfterEventId(Struct, frozen=True, gc=False):
    """The place after the oldest message with this event ID. If there is none, the head, and a gap there."""

    event_id: str


Start = Position | Last | Oldest | Since | AfterEventId

NOW = Last(0)
EVERYTHING = Last(10**13)
NOWHERE = Position(0, 0)  # for an event that has no position
MARK = "~"  # in a poll's cursor, what follows this is about presence, and is no part of a position

# Each half must fit the unsigned 64 bits that Redis gives it.
ID = r"([0-9]{1,19})-([0-9]{1,19})"
_ID = re.compile(ID)


UNLINKED = Position(0, 0)


def position(text: bytes) -> Position:
    """An ID that is ours, and not a client's, so it has no limit on its digits."""
    ms, _, n = text.partition(b"-")
    try:
        return Position(int(ms), int(n))
    except ValueError:
        return UNLINKED  # not written by us, so it links to nothing


def parse_position(text: str) -> Position:
    match = _ID.fullmatch(text.strip())
    if match is None:
        raise Problem("bad_cursor", f"{quoted(text)} is not an ID; one looks like 1766656800417-42")
    return Position(int(match[1]), int(match[2]))


def parse_after(text: str) -> Start:
    text = text.partition(MARK)[0]
    return EVERYTHING if text.strip() in ("0", "0-0") else parse_position(text)
