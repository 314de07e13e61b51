"""Freeing the bytes of retracted and superseded text, by copying their channel's stream in steps."""

from contextlib import suppress

from tailrace_shared.connections.errors import Damaged, Full
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.room import Room, cost_of
from tailrace_shared.streams.scripts import load_script

from .sweep import FIELDS_A_CALL, Pace, scan_list

STEP_ENTRIES, STEP_BYTES = 500, 256 * 1024  # and one entry more
_SHORT_STEPS = 8
_MOST_SETBACKS = 200  # steps in which publishers added more than we copied; then the next sweep tries again
_PURGE = load_script("retention/purge")


class Purger:
    """A short channel is purged at once. Long ones go one at a time, and hold up no other."""

    def __init__(self, log: Log, room: Room) -> None:
        self._log = log
        self._room = room
        self._long: dict[bytes, int] = {}  # by channel, the entries still to copy

    async def begin_listed(self, lease: Lease) -> None:
        """Begin to purge the channels that a retraction or an edit has listed, once their delay is over."""
        log = self._log
        for partition in range(log.keys.partitions):
            with log.reporting(Damaged):
                async for listed in scan_list(log, partition, log.keys.purges(partition), FIELDS_A_CALL):
                    for channel, due in listed.items():
                        if not due.isdigit() or int(due) <= lease.now:
                            await self.begin(channel)

    async def begin(self, channel: bytes) -> None:
        if channel in self._long:
            return  # it stays listed, since the copy under way may hold what an edit has since replaced
        names, pace = self._log.keys, Pace()
        partition = names.partition(channel)
        # Unlisted first, so that a retraction during the purge lists the channel again.
        await self._log.primary(partition).call(b"HDEL", names.purges(partition), channel)
        for _ in range(_SHORT_STEPS):
            left = await self._step(channel)
            await pace.rest()
            if not left:
                return
        self._long[channel] = left

    async def finish_long(self) -> None:
        while self._long:
            channel = min(self._long, key=self._long.__getitem__)
            before, setbacks, pace = self._long[channel], 0, Pace()
            while setbacks < _MOST_SETBACKS and (left := await self._step(channel)):
                if left < before:
                    await pace.rest()
                else:  # a rest would let the publishers get further ahead
                    setbacks, pace = setbacks + 1, Pace()
                before = left
            del self._long[channel]

    async def _step(self, channel: bytes) -> int:
        """Returns the entries still to copy. A copy that would leave no room for posts is given up."""
        log, cost = self._log, cost_of(STEP_BYTES, STEP_ENTRIES)
        partition = log.keys.partition(channel)
        primary, copy = log.primary(partition), log.keys.copy(partition, channel)
        with log.reporting(Damaged):
            with suppress(Full):
                if (await self._room.gauge(await primary.connection(), cost)).admits(cost, from_client=True):
                    keys = *log.keys.of(channel), copy
                    return int(await primary.run(_PURGE, keys, (STEP_ENTRIES, STEP_BYTES)))
            await primary.call(b"UNLINK", copy)
        return 0
