"""A read that waits in Redis behind a doorbell's XREAD, so that a ring comes back with its message.

That spares the edge a round trip and a wake. A peek is only an offer: what is not taken is read as usual.
"""

from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from tailrace_shared.connections.connection import Connection, Refused, pack_argument, pack_start
from tailrace_shared.model.chain import Stretch
from tailrace_shared.streams.scripts import load_script

from .stretches import stretch_of

RECORD_BYTES = 8192
CHANNELS = 8  # more at once share the cost of an ordinary read
LONGEST_REST = 64  # wakes
_PEEK = load_script("read/peek")
_LIMITS = (b"%d" % RECORD_BYTES, b"%d" % (RECORD_BYTES * CHANNELS), b"%d" % CHANNELS)


class Peeker:
    """Redis cannot know which channels an edge holds, so each wasted peek doubles the rest that follows."""

    def __init__(self) -> None:
        self._bells: Sequence[bytes] = ()
        self.loaded = True  # whether Redis has the script, as far as we know
        self._start = b""
        self._rest = 1
        self._next_rest = 1

    @property
    def resting(self) -> bool:
        return self._rest > 0

    def aim(self, bells: Sequence[bytes]) -> None:
        self._bells = bells
        self._start = pack_start(b"EVALSHA", _PEEK.sha, b"%d" % len(bells), *bells, *_LIMITS, more=1)

    async def load(self, connection: Connection, rings: Iterable[bytes]) -> None:
        """Send the script by itself: Valkey 9.1 never answers so long a command behind one that blocks."""
        self.loaded = True
        with suppress(Refused):  # the peek will be refused too, and then rest
            await connection.call(
                b"EVAL", _PEEK.text, len(self._bells), *self._bells, *_LIMITS, b" ".join(rings)
            )

    def command(self, rings: Iterable[bytes]) -> bytes:
        """Asks for the newest entries of the channels that are rung for after each doorbell's ring."""
        return self._start + pack_argument(b" ".join(rings))

    async def newest(self, reply: Awaitable[Any]) -> dict[bytes, Stretch]:
        try:
            now, *answers = await reply
        except Refused:  # a Redis that has forgotten the script, or a fault that the read will meet too
            self.loaded = False
            return {}
        return {name: stretch_of(now, answer) for name, answer in answers}

    def woke(self, offered: int, taken: int) -> None:
        if self._rest:
            self._rest -= 1
        elif 0 < offered <= 2 * taken:
            self._next_rest = 1
        else:
            self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest, LONGEST_REST)

    def timed_out(self) -> None:
        """Only rings shorten a rest, so an idle edge runs no script."""
        if not self._rest:
            self.woke(0, 0)
