"""Listening at a group's doorbells, to learn which channels changed.

Rings are chained like entries. Whenever one may have been missed, the listener is told to recheck the whole
partition, so a doorbell can make an edge late but never wrong.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from tailrace_shared.connections.connection import Connection, Refused, pack_argument, pack_start
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary, call, explain
from tailrace_shared.model.chain import Stretch
from tailrace_shared.streams.log import RETRY_SECONDS, Log

from .peek import Peeker

BLOCK_MS = 1000
# A flush wakes no blocked reader, so this often we look whether the last ring we saw is still there.
CHECK_SECONDS = 1
_RINGS_AT_ONCE = 200
_LISTEN = (b"XREAD", b"COUNT", b"%d" % _RINGS_AT_ONCE, b"BLOCK", b"%d" % BLOCK_MS, b"STREAMS")


class Doorbell:
    def __init__(
        self,
        log: Log,
        partitions: Sequence[int],
        rung: Callable[[list[bytes]], None],
        missed: Callable[[set[int]], None],
        lost: Callable[[set[int]], None],
        offer: Callable[[dict[bytes, Stretch]], list[bytes]] = lambda newest: [],
    ) -> None:
        """`lost` hears when the Redis read so far is out of reach, or no longer the primary.

        `offer` is given channels' newest entries, and returns those channels that `rung` can leave out.
        """
        self._log = log
        self._partitions = {log.keys.bells[partition]: partition for partition in partitions}
        self._rung = rung
        self._missed = missed
        self._lost = lost
        self._offer = offer
        self._peeker = Peeker()
        self._line = Primary(log.topology, partitions[0])
        self._seen: dict[bytes, bytes] = {}  # each working doorbell's last ring
        self._start = b""  # of the XREAD for those doorbells
        self._packed: dict[bytes, bytes] = {}  # and the rest of it: `_seen`, as arguments
        self._served = False  # whether the last wake's peek was of use
        self._connection: Connection | None = None
        self._check_at = 0.0

    @property
    def free(self) -> Connection | None:
        """Its link, for the moment between a ring and blocking again."""
        connection = self._connection
        return connection if connection is not None and connection.yielding else None

    async def run(self) -> None:
        while True:
            try:
                await self._listen()
            except Unavailable as error:
                self._log.report(error)
                self._change(None)
                await asyncio.sleep(RETRY_SECONDS)

    def _change(self, connection: Connection | None) -> None:
        if self._connection is not None:
            self._lost(set(self._partitions.values()))
        self._connection, self._seen, self._check_at = connection, {}, 0

    async def _listen(self) -> None:
        connection = await self._line.connection()
        if connection is not self._connection:
            self._change(connection)
        if time.monotonic() >= self._check_at:
            await self._check(connection)
            self._check_at = time.monotonic() + CHECK_SECONDS
        seen = self._seen
        if not seen:
            await asyncio.sleep(CHECK_SECONDS)
            return
        reply, newest = await self._block(connection)
        if not reply:
            self._peeker.timed_out()
            return
        taken = self._offer(newest) if newest and self._line.is_primary(connection) else []
        self._served = bool(taken)
        self._peeker.woke(len(newest), len(taken))
        for bell, rings in reply:
            for ring, fields in rings:
                if len(fields) < 4 or fields[1] != seen[bell]:
                    self._missed({self._partitions[bell]})
                elif fields[3] not in taken:
                    self._rung([name for name in fields[3].split(b"\n") if name not in taken])
                seen[bell] = ring
            self._packed[bell] = pack_argument(seen[bell])

    async def _block(self, connection: Connection) -> tuple[Any, dict[bytes, Stretch]]:
        """The next rings, and what a peek found."""
        peeker, commands = self._peeker, [self._start + b"".join(self._packed.values())]
        if not peeker.resting:
            if not peeker.loaded:
                await peeker.load(connection, self._seen.values())
            commands.append(peeker.command(self._seen.values()))
        # The reads that the last rings call for go ahead. After a peek that served, as a rule there are none.
        rings, *peek = connection.pipeline(commands, last=not self._served)
        try:
            newest = await peeker.newest(peek[0]) if peek else {}
            return await rings, newest
        except Refused as error:
            raise explain(connection, error) from None
        finally:
            rings.cancel()  # or asyncio logs its failure, when the peek has met that first

    async def _check(self, connection: Connection) -> None:
        seen = self._seen
        if seen:
            reply = await call(
                connection, b"XREAD", b"COUNT", 1, b"STREAMS", *seen, *map(_before, seen.values())
            )
            self._seen = seen = {bell: seen[bell] for bell, rings in reply or () if rings[0][0] == seen[bell]}
        reopened = set()
        for bell, partition in self._partitions.items():
            if bell not in seen:
                try:
                    seen[bell] = await self._log.open_partition(partition)
                    reopened.add(partition)
                except Damaged as error:
                    self._log.report(error)  # it stalls its own channels, until the next check
        self._start = pack_start(*_LISTEN, *seen, more=len(seen))
        self._packed = {bell: pack_argument(ring) for bell, ring in seen.items()}
        self._peeker.aim(list(seen))
        if reopened:
            self._missed(reopened)


def _before(ring: bytes) -> bytes:
    ms, n = map(int, ring.split(b"-"))
    return b"%d-%d" % ((ms, n - 1) if n else (ms - 1, 2**64 - 1))
