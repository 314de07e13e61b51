"""Which channels a request at a push stream location names."""

import re

from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.model.names import NAME_BYTES
from tailrace_shared.model.positions import EVERYTHING
from tailrace_shared.model.problems import Problem

ALL = "ALL"
_BACKTRACK = re.compile(r"(.*)\.b([0-9]{1,19})", re.DOTALL)


def named(located: Located[PushStreamLocation]) -> dict[str, int]:
    """Each name in "a.b5/b", unchecked, with how many old messages it asks for."""
    found: dict[str, int] = {}
    for path in located.channels("/"):
        for name in path.split("/"):  # the template's own text may name several
            count = 0
            if ".b" in name and (match := _BACKTRACK.fullmatch(name)):
                name, count = match[1], min(int(match[2]), EVERYTHING.count)
            if name:
                found[name] = max(count, found.get(name, 0))
    return found


def channels(located: Located[PushStreamLocation], most: int) -> dict[str, int]:
    """Like `named`, with the module's checks. `Rules.of` checks the rest of a name."""
    if not (found := named(located)):
        raise Problem("bad_channel", "No channel id provided.")
    if len(found) > most:
        raise Problem("too_many_channels", f"A request may name at most {most} channels.")
    longest = min(located.location.max_channel_id_length or NAME_BYTES, NAME_BYTES)
    for name in found:
        if name == ALL or "*" in name:
            raise Problem("forbidden", "Channel id not authorized for this method.")
        if len(name.encode()) > longest:
            raise Problem("bad_channel", "Channel id is too large.")
    return found
