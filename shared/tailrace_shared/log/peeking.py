"""A read that waits in Redis behind a doorbell's XREAD, so that a ring comes back with its message.

That spares the edge a round trip and a wake. A peek is only an offer: what is not taken is read as usual.
"""

from ..chain import Stretch
from .line import Script
from .link import Link, Refused
from .reading import stretch_of

RECORD_BYTES = 8192
CHANNELS = 8  # more at once share the cost of an ordinary read
LONGEST_REST = 64  # wakes
_PEEK = Script("peek")
_LIMITS = (b"%d" % RECORD_BYTES, b"%d" % (RECORD_BYTES * CHANNELS), b"%d" % CHANNELS)


class Peeker:
    """Redis cannot know which channels an edge holds, so each wasted peek doubles the rest that follows."""

    def __init__(self) -> None:
        self._script = (b"EVAL", _PEEK.text)
        self._rest = 1
        self._next_rest = 1

    @property
    def resting(self) -> bool:
        return self._rest > 0

    async def peek(self, link: Link, seen: dict[bytes, bytes]) -> dict[bytes, Stretch]:
        """The newest entries of channels rung for after `seen`. The XREAD's `call_last` must precede it."""
        try:
            now, *answers = await link.call_last(
                *self._script, len(seen), *seen, *_LIMITS, b" ".join(seen.values())
            )
        except Refused:  # a Redis that has forgotten the script, or a fault that the read will meet too
            self._script = (b"EVAL", _PEEK.text)
            return {}
        self._script = (b"EVALSHA", _PEEK.sha)
        return {name: stretch_of(now, answer) for name, answer in answers}

    def woke(self, offered: int, taken: int) -> None:
        if self._rest:
            self._rest -= 1
        elif 0 < offered <= 2 * taken:
            self._next_rest = 1
        else:
            self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest, LONGEST_REST)

    def timed_out(self) -> None:
        """An idle edge runs no script."""
        self._rest = self._rest or 1
