"""A place in the log as all that a client echoes: a time in whole seconds, and a tag.

A tag has 16 digits, so that it survives JavaScript's `Number()` and cannot be the module's, which counts the
messages of one second. The time stays the message's own, and the tag says how far from it the place is.
"""

import re
from email.utils import formatdate
from functools import lru_cache

from tailrace_edge.follow.watermarks import DIGESTS, Mark
from tailrace_shared.model.positions import Position, Since

Place = Position | Since | Mark  # exact in one channel, a bare time, or a time for several channels

_EXACT = 10**15  # then the entry's number, and four digits for its milliseconds
_NUMBERS = 10**11
_SINCE = 3 * 10**15  # plus or minus milliseconds
_FURTHEST_MS = 10**14
_MARK = 4 * 10**15  # then the servers, and eleven digits for milliseconds, from their middle
_SPAN = 10**11
_EVENT_ID = re.compile(r"tailrace-([0-9]{1,11})-([0-9]{16})")


def exact(position: Position) -> Place:
    """A stand-in does not fit in a tag. It sorts after all entries up to its time, so that time does.

    It needs no servers: a stand-in comes with a gap, which covers whatever any of them stored until then.
    """
    return position if position.n < _NUMBERS else Since(position.ms + 1)


def tag(place: Place, second: int) -> bytes:
    """For a `Position`, `second` must be its own or the next."""
    offset = place.ms - second * 1000
    if isinstance(place, Position):
        return b"%d" % (_EXACT + place.n * 10_000 + offset + 1000)
    # Years from its message, a mark gives up its servers or some of its time. Neither loses anything.
    if isinstance(place, Since) or offset < -_SPAN // 2:
        return b"%d" % (_SINCE + offset)
    return b"%d" % (_MARK + place.servers * _SPAN + min(offset + _SPAN // 2, _SPAN - 1))


def place(second: int, text: str) -> Place | None:
    """None unless the tag is one of ours."""
    digits = text.strip().removeprefix("W/").strip('"')
    if len(digits) != 16 or not (digits.isascii() and digits.isdigit()):
        return None
    if abs((value := int(digits)) - _SINCE) < _FURTHEST_MS:
        return Since(max(0, second * 1000 + value - _SINCE))
    servers, offset = divmod(value - _MARK, _SPAN)
    if 0 <= servers < DIGESTS:
        return Mark(max(0, second * 1000 + offset - _SPAN // 2), servers)
    n, offset = divmod(value - _EXACT, 10_000)
    ms = second * 1000 + offset - 1000
    return Position(ms, n) if 0 <= n < _NUMBERS and offset < 2000 and ms >= 0 else None


def event_id(second: int, tag: bytes) -> bytes:
    """Both halves in one, for an EventSource, which echoes nothing else when it reconnects by itself."""
    return b"tailrace-%d-%b" % (second, tag)


def place_of_event_id(text: str) -> Place | None:
    match = _EVENT_ID.fullmatch(text.strip())
    return None if match is None else place(int(match[1]), match[2])


@lru_cache(maxsize=64)
def date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
