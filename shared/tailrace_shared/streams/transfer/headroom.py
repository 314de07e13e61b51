"""Holding an import back while the writers put its channels to sleep, so that an archive can outgrow Redis.

The writers do that work, since only they know `hibernate_after` and which store is the right one.
"""

import asyncio
from collections.abc import Callable

from tailrace_shared.streams.room import CLIENT_SHARE, Gauge

from .pinned import PinnedLog

MOST_BYTES = 2**30  # that a Redis grows by between two waits; each wait costs a scan of its keys
_LEAST_SHARE = 0.01  # of `maxmemory`, so that channels which cannot sleep cause few waits
_ASK_SECONDS = 0.2
_SCAN = b"scan"  # in the job's record: when its last scan ended


class Headroom:
    """`on_wait` is called before the first wait."""

    def __init__(self, pinned: PinnedLog, on_wait: Callable[[], None]) -> None:
        self.is_short = False
        self._pinned, self._record = pinned, pinned.log.keys.hibernation()
        self._on_wait = on_wait
        self._has_waited = False
        self._limits: dict[int, float] = {}  # by group: the memory in use at which the import waits

    def note(self, group: int, gauge: Gauge, cost: int) -> None:
        """Call before each write. Between two waits, an import takes half of the room that posts have."""
        room = (gauge.most * CLIENT_SHARE - gauge.used) / 2 if gauge.most else MOST_BYTES
        allowed = min(MOST_BYTES, max(room, gauge.most * _LEAST_SHARE))
        self.is_short |= gauge.used + cost > self._limits.setdefault(group, gauge.used + allowed)

    async def make(self) -> None:
        """Call between two channels: one that slept half written would wake, and then stay awake."""
        if await self._is_hibernating():
            if not self._has_waited:
                self._has_waited = True
                self._on_wait()
            for _ in range(2):  # the first scan to end may have begun before the last write
                await self.hurry()
                while await self._is_hibernating() and not await self._field(_SCAN):
                    await asyncio.sleep(_ASK_SECONDS)
        self.is_short, self._limits = False, {}

    async def hurry(self) -> None:
        """Make the writers' next scan due now."""
        await self._pinned.call(0, b"HDEL", self._record, _SCAN)

    async def _is_hibernating(self) -> bool:
        """Whether a writer holds the job's lease, which it does only while a rule has `hibernate_after`."""
        seconds, _ = await self._pinned.call(0, b"TIME")
        return await self._field(b"lease") > int(seconds) * 1000

    async def _field(self, name: bytes) -> int:
        return int(await self._pinned.call(0, b"HGET", self._record, name) or 0)
