"""Listening at a group's doorbells, to learn which channels changed.

A blocking read costs Redis time for each key that it names, so an edge blocks on doorbells, not on channels.
Rings are chained like entries. Whenever one may have been missed, the listener is told to recheck the whole
partition, so a doorbell can make an edge late but never wrong.

A peek is pipelined behind the blocking read, so that a ring comes back with its message and saves a round
trip. The message is not put in the ring, where it would outlive a retraction and go to every worker.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tailrace_shared.connections.connection import Connection, Refused, pack_argument, pack_start
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.chain import Stretch
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.streams.scripts import load_script

from .stretches import position, stretch_of

_BLOCK_MS = 1000
# FLUSHALL wakes no blocked reader, so the last ring seen is checked this often.
_CHECK_SECONDS = 1
_RINGS_AT_ONCE = 200
_LISTEN = (b"XREAD", b"COUNT", b"%d" % _RINGS_AT_ONCE, b"BLOCK", b"%d" % _BLOCK_MS, b"STREAMS")
PEEK_RECORD_BYTES = 8192
PEEK_CHANNELS = 8  # more channels at once share the cost of an ordinary read
_PEEK, _RINGS = load_script("read/peek"), load_script("read/rings")
_PEEK_LIMITS = [b"%d" % n for n in (PEEK_RECORD_BYTES, PEEK_RECORD_BYTES * PEEK_CHANNELS, PEEK_CHANNELS)]
_LONGEST_PAUSE = 64  # wakes


class PeekBackoff:
    """Redis cannot know which channels an edge holds, so each wasted peek doubles the pause that follows."""

    def __init__(self) -> None:
        self.pause = 1  # wakes left until the next peek
        self._next_pause = 1

    def rang(self, offered: int, taken: int) -> None:
        if self.pause:
            self.pause -= 1
        elif 0 < offered <= 2 * taken:
            self._next_pause = 1
        else:
            self.pause, self._next_pause = self._next_pause, min(2 * self._next_pause, _LONGEST_PAUSE)

    def timed_out(self) -> None:
        """Only rings shorten a pause, so an idle edge runs no script."""
        if not self.pause:
            self.rang(0, 0)


class Doorbell:
    def __init__(
        self,
        log: Log,
        partitions: Sequence[int],
        rung: Callable[[list[bytes]], None],
        missed: Callable[[set[int]], None],
        lost: Callable[[set[int]], None],
        offer: Callable[[dict[bytes, Stretch]], list[bytes]],
    ) -> None:
        """`rung` is given channels that changed, and `missed` partitions where any channel may have.

        `lost` is given the partitions whose Redis is out of reach, or no longer the primary.
        `offer` is given what a peek found, and returns the channels that it took, which `rung` leaves out.
        """
        self._log = log
        self._partitions = {log.keys.bells[partition]: partition for partition in partitions}
        self._rung = rung
        self._missed = missed
        self._lost = lost
        self._offer = offer
        self._primary = Primary(log.topology, partitions[0])
        self._seen: dict[bytes, bytes] = {}  # each working doorbell's last ring
        self._packed: dict[bytes, bytes] = {}  # those rings, packed as arguments
        self._listen_start = self._peek_start = b""  # the packed commands, up to those rings
        self._backoff = PeekBackoff()
        self._peek_loaded = True  # whether Redis has the script, as far as we know
        self._served = False  # whether the last wake's peek was of use
        self._connection: Connection | None = None
        self._check_at = 0.0
        self._blocking = False  # then all that `_seen` covers has been passed on
        self._reopening = False  # then `_seen` may have doorbells for which `missed` is yet to be called

    @property
    def free(self) -> Connection | None:
        """The doorbell's connection, in the moment between a ring and the next blocking read."""
        connection = self._connection
        return connection if connection is not None and connection.corked else None

    @property
    def server(self) -> bytes:
        """The group's primary, as the newest of this process's connections found it."""
        return self._log.topology.servers.get(next(iter(self._partitions.values())), b"")

    async def last_rings(self) -> tuple[int, dict[bytes, bytes]]:
        """Redis's time in ms, and each doorbell's last ring at that time."""
        primary = self._log.primary(next(iter(self._partitions.values())))
        now, *rings = await primary.run(_RINGS, list(self._partitions), ())
        return now, dict(zip(self._partitions, rings, strict=True))

    def has_heard(self, rings: dict[bytes, bytes]) -> bool:
        """Whether the listener has been told of these rings, and of all before them."""
        seen, connection = self._seen, self._connection
        if connection is None or connection.server != self.server:
            return False  # another server's rings say nothing of these
        return self._blocking and all(
            ring and bell in seen and (seen[bell] == ring or position(seen[bell]) > position(ring))
            for bell, ring in rings.items()
        )

    def is_listening(self, partition: int) -> bool:
        """Whether the listener has been told of any doubt of a partition, and will hear its next ring."""
        connection = self._connection
        if connection is None or not connection.alive or self._reopening:
            return False
        return self._log.keys.bells[partition] in self._seen and self._primary.is_primary(connection)

    async def run(self) -> None:
        while True:
            try:
                await self._listen()
            except Unavailable as error:
                self._log.report(error)
                self._switch_to(None)
                await asyncio.sleep(RETRY_SECONDS)

    def _switch_to(self, connection: Connection | None) -> None:
        if self._connection is not None:
            self._lost(set(self._partitions.values()))
        self._connection, self._seen, self._check_at = connection, {}, 0

    async def _listen(self) -> None:
        connection = await self._primary.connection()
        if connection is not self._connection:
            self._switch_to(connection)
        if time.monotonic() >= self._check_at:
            await self._check(connection)
            self._check_at = time.monotonic() + _CHECK_SECONDS
        seen = self._seen
        if not seen:
            await asyncio.sleep(_CHECK_SECONDS)
            return
        reply, newest = await self._block(connection, seen)
        if not reply:
            self._backoff.timed_out()
            return
        taken = self._offer(newest) if newest and self._primary.is_primary(connection) else []
        self._served = bool(taken)
        self._backoff.rang(len(newest), len(taken))
        for bell, rings in reply:
            for ring, fields in rings:
                # A ring's fields hold the previous ring's ID at 1, and the channels' names at 3.
                if len(fields) < 4 or fields[1] != seen[bell]:
                    self._missed({self._partitions[bell]})
                elif fields[3] not in taken:
                    self._rung([name for name in fields[3].split(b"\n") if name not in taken])
                seen[bell] = ring
            self._packed[bell] = pack_argument(seen[bell])

    async def _block(
        self, connection: Connection, seen: dict[bytes, bytes]
    ) -> tuple[Any, dict[bytes, Stretch]]:
        """The next rings, and what a peek found."""
        commands = [self._listen_start + b"".join(self._packed.values())]
        if not self._backoff.pause:
            last_rings = b" ".join(seen.values())
            if not self._peek_loaded:
                # Not pipelined, because Valkey 9.1 never answers so long a command behind one that blocks.
                self._peek_loaded = True
                with suppress(Refused):  # the peek will be refused too, and back off
                    await connection.send(b"EVAL", _PEEK.text, len(seen), *seen, *_PEEK_LIMITS, last_rings)
            commands.append(self._peek_start + pack_argument(last_rings))
        # Reads for the previous rings go first, on this connection. A useful peek usually leaves none.
        rings, *peek = connection.pipeline(commands, last=not self._served)
        self._blocking = True
        try:
            newest = await self._peeked(peek[0]) if peek else {}
            return await rings, newest
        except Refused as error:
            raise connection.explain(error) from None
        finally:
            self._blocking = False
            rings.cancel()  # or asyncio would log its failure, when the peek has failed first

    async def _peeked(self, reply: asyncio.Future[Any]) -> dict[bytes, Stretch]:
        try:
            now, *answers = await reply
        except Refused:  # Redis has forgotten the script, or has a fault that the ordinary read will report
            self._peek_loaded = False
            return {}
        return {name: stretch_of(now, answer) for name, answer in answers}

    async def _check(self, connection: Connection) -> None:
        """Reopen each partition whose last ring has vanished."""
        seen = self._seen
        if seen:
            reply = await connection.call("XREAD", "COUNT", 1, "STREAMS", *seen, *map(_before, seen.values()))
            self._seen = seen = {bell: seen[bell] for bell, rings in reply or () if rings[0][0] == seen[bell]}
        reopened, self._reopening = set(), True
        for bell, partition in self._partitions.items():
            if bell not in seen:
                try:
                    seen[bell] = await self._log.open_partition(partition)
                    reopened.add(partition)
                except Damaged as error:
                    self._log.report(error)  # only this partition's channels stall, until the next check
        self._listen_start = pack_start(*_LISTEN, *seen, more=len(seen))
        self._packed = {bell: pack_argument(ring) for bell, ring in seen.items()}
        self._peek_start = pack_start(b"EVALSHA", _PEEK.sha, b"%d" % len(seen), *seen, *_PEEK_LIMITS, more=1)
        self._reopening = False
        if reopened:
            self._missed(reopened)


def _before(ring: bytes) -> bytes:
    ms, n = map(int, ring.split(b"-"))
    return b"%d-%d" % ((ms, n - 1) if n else (ms - 1, 2**64 - 1))
