"""Listening at a group's doorbells, to learn which channels changed.

A blocking read costs Redis time for each key that it names, so an edge blocks on doorbells, not on channels.
Rings are chained like entries. Whenever one may have been missed, the listener is told to recheck the whole
partition, so a doorbell can make an edge late but never wrong.

While notices arrive, a doorbell is only the check on them. It is then read a few times a second.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from tailrace_shared.connections.connection import Connection, Refused, pack_argument, pack_start
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.positions import position
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.streams.scripts import load_script

PAUSE_SECONDS = 0.1  # between reads, while notices arrive: the most that a lost notice delays a message
_BLOCK_MS = 1000
# FLUSHALL wakes no blocked reader, so the last ring seen is checked this often.
_CHECK_SECONDS = 1
_RINGS_AT_ONCE = 200
_LISTEN = (b"XREAD", b"COUNT", b"%d" % _RINGS_AT_ONCE, b"BLOCK", b"%d" % _BLOCK_MS, b"STREAMS")
_RINGS = load_script("read/rings")


class Doorbell:
    def __init__(
        self,
        log: Log,
        partitions: Sequence[int],
        rung: Callable[[list[bytes]], bool],
        missed: Callable[[set[int]], None],
        lost: Callable[[set[int]], None],
    ) -> None:
        """`rung` is given channels that changed, and says whether the listener holds any of them.

        `missed` is given the partitions where any channel may have changed.
        `lost` is given the partitions whose Redis is out of reach, or no longer the primary.
        """
        self._log = log
        self._partitions = {log.keys.bells[partition]: partition for partition in partitions}
        self._rung = rung
        self._missed = missed
        self._lost = lost
        self._primary = Primary(log.topology, partitions[0])
        self._seen: dict[bytes, bytes] = {}  # each working doorbell's last ring
        self._packed: dict[bytes, bytes] = {}  # those rings, packed as arguments
        self._listen_start = b""  # the packed command, up to those rings
        self._relaxed = False
        self._woken = asyncio.Event()
        self._covered: set[tuple[bytes, bytes]] = set()  # rings and channels that notices have told of
        self._connection: Connection | None = None
        self._check_at = 0.0
        self._waiting = False  # then all that `_seen` covers has been passed on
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
        self.wake()
        return now, dict(zip(self._partitions, rings, strict=True))

    def has_heard(self, rings: dict[bytes, bytes]) -> bool:
        """Whether the listener has been told of these rings, and of all before them."""
        seen, connection = self._seen, self._connection
        if connection is None or connection.server != self.server:
            return False  # another server's rings say nothing of these
        return self._waiting and all(
            ring and bell in seen and (seen[bell] == ring or position(seen[bell]) > position(ring))
            for bell, ring in rings.items()
        )

    def is_listening(self, partition: int) -> bool:
        """Whether the listener has been told of any doubt of a partition, and will hear its next ring."""
        connection = self._connection
        if connection is None or not connection.alive or self._reopening:
            return False
        return self._log.keys.bells[partition] in self._seen and self._primary.is_primary(connection)

    def relax(self, relaxed: bool) -> None:
        """Say whether notices arrive."""
        self._relaxed = relaxed
        if not relaxed:
            self.wake()

    def wake(self) -> None:
        self._woken.set()

    def covered(self, ring: bytes, channel: bytes) -> None:
        """The listener knows of this change, and need not be told again."""
        if self._connection is not None:
            self._covered.add((ring, channel))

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
        # The answer will hold the rings of all earlier notices, unless there are very many.
        earlier, self._covered = self._covered, set()
        self._woken.clear()
        reply = await self._block(connection)
        earlier |= self._covered
        told = full = False
        for bell, rings in reply or ():
            for ring, fields in rings:
                # A ring's fields hold the previous ring's ID at 1, and the channels' names at 3.
                if len(fields) < 4 or fields[1] != seen[bell]:
                    self._missed({self._partitions[bell]})
                elif names := [name for name in fields[3].split(b"\n") if (ring, name) not in earlier]:
                    told |= self._rung(names)
                seen[bell] = ring
            self._packed[bell] = pack_argument(seen[bell])
            full |= len(rings) == _RINGS_AT_ONCE
        # A ring that was news may be the first of many, as from a writer that sends no notices.
        if reply and self._relaxed and not (told or full):
            await self._pause()

    async def _block(self, connection: Connection) -> Any:
        # Reads for the previous rings go first, on this connection.
        rings = connection.send_last(self._listen_start + b"".join(self._packed.values()))
        self._waiting = True
        try:
            return await rings
        except Refused as error:
            raise connection.explain(error) from None
        finally:
            self._waiting = False

    async def _pause(self) -> None:
        timer = asyncio.get_running_loop().call_later(PAUSE_SECONDS, self.wake)
        self._waiting = True
        try:
            await self._woken.wait()
        finally:
            self._waiting = False
            timer.cancel()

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
        self._reopening = False
        if reopened:
            self._missed(reopened)


def _before(ring: bytes) -> bytes:
    ms, n = map(int, ring.split(b"-"))
    return b"%d-%d" % ((ms, n - 1) if n else (ms - 1, 2**64 - 1))
