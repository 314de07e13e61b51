"""Positions as Nchan's message IDs: `seconds:tag`, or `seconds:tag,[tag],tag` for several channels.

Nchan's own tags count within a second and have at most five digits. Ours have at least six: a 1, the
milliseconds and the entry's number. Beside the bracketed tag, each other channel's has a 2, the whole time in
milliseconds and the entry's number.
"""

import re
from collections.abc import Sequence

from .positions import Position
from .problems import Problem, quoted

NO_MESSAGE = b"0:0"
_OURS = re.compile(r"1([0-9]{3})([0-9]{2,19})|2([0-9]{13})([0-9]{1,19})").fullmatch
_SECONDS = re.compile(r"[0-9]{1,10}").fullmatch
_BRACKETED = re.compile(r"[^][]*\[[^][,]*\][^][]*|[^][,]*").fullmatch


def tag(at: Position) -> bytes:
    return b"1%03d%02d" % (at.ms % 1000, at.n)


def spelled(at: Position) -> bytes:
    return b"%d:1%03d%02d" % (at.ms // 1000, at.ms % 1000, at.n)


def slot(at: Position) -> bytes:
    """A channel's tag in the ID of another channel's message."""
    return b"2%013d%d" % (at.ms, at.n)


def multiplexed(slots: Sequence[bytes], active: int, at: Position) -> bytes:
    """The ID of the message at `at`, in channel number `active`."""
    if len(slots) == 1:
        return spelled(at)
    return b"%d:%b" % (at.ms // 1000, b",".join([*slots[:active], b"[%b]" % tag(at), *slots[active + 1 :]]))


def parse(text: str, channels: int) -> list[Position] | int | None:
    """Each channel's position; or the seconds, if the ID is Nchan's own or names other channels; or None."""
    seconds, colon, tags = text.strip().partition(":")
    if not colon:
        return None
    if not _SECONDS(seconds) or not _BRACKETED(tags):
        raise Problem("bad_cursor", f"{quoted(text)} is not a message ID")
    found = [_OURS(each.strip("[] ")) for each in tags.split(",", channels)]
    positions = [_position(int(seconds), each) for each in found if each]
    return positions if len(positions) == len(found) == channels else int(seconds)


def _position(seconds: int, tag: re.Match[str]) -> Position:
    if tag[1] is None:
        return Position(int(tag[3]), int(tag[4]))
    return Position(seconds * 1000 + int(tag[1]), int(tag[2]))
