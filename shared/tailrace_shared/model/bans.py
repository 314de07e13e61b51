"""A ban, as it is stored, listed and exported, and what a client is told of a ban or a lock."""

import msgspec
from msgspec import Struct

from .problems import Problem, quoted

REASON_CHARACTERS = 1000


class Ban(Struct, frozen=True):
    """A sender has at most one. Times are in ms since 1970, by Redis's clock."""

    sender: str
    match: str
    reason: str | None
    since: int
    until: int | None


def check_reason(reason: str) -> str:
    if len(reason) > REASON_CHARACTERS:
        detail = f"the reason is {len(reason)} characters long, and the limit is {REASON_CHARACTERS}"
        raise Problem("bad_parameter", detail)
    return reason


def barred(channel: bytes, bar: bytes) -> Problem:
    """`bar` is as streams/append/bars.lua gives it."""
    if bar == b"locked":
        return Problem("locked", f"the channel {quoted(channel.decode())} is locked")
    ban = msgspec.json.decode(bar.removeprefix(b"banned "), type=Ban)
    return Problem("banned", ban.reason or f"this sender may not post to {quoted(channel.decode())}")
