"""The sweep's chores in the store for blobs: blobs go with their messages, and our orphans after a grace."""

import time
from collections.abc import Sequence

import structlog

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import position
from tailrace_shared.streams.retention import blob_owners, sweep
from tailrace_shared.streams.retention.blob_owners import Watched
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import Pace, Turn

logger = structlog.get_logger()

GRACE_SECONDS = 86400
EVERY_SECONDS = 3600


class BlobSweep:
    def __init__(self, log: Log, retention: Retention, blobs: Blobs, grace: float) -> None:
        self.watch_every = min(60, max(1, grace / 60))  # seconds
        self._longest_pause = 5 * self.watch_every
        self._log = log
        self._retention = retention
        self._blobs = blobs
        self._grace = grace

    async def delete_unused(self, turn: Turn) -> None:
        log, pace = self._log, Pace()
        for partition in range(log.keys.partitions):
            try:
                async for listed in sweep.scan_blobs(log, partition):
                    expired = {
                        each.channel
                        for each in listed
                        if (rule := self._retention.rule_of(each.channel))
                        and position(each.id).ms < turn.now - (rule.keep_for or turn.now)
                    }
                    await sweep.apply_rules(log, self._retention, expired)
                    unused = await sweep.unused(log, partition, listed)
                    await pace.rest()
                    if unused:
                        await self._blobs.delete(unused)
                        await sweep.unlist(log, partition, unused)
                        pace = Pace()
            except Damaged as error:
                log.report(error)

    async def watch_lists(self, turn: Turn) -> None:
        """Keep each partition's grace running. A list that was not watched may be an old snapshot's."""
        for partition in range(self._log.keys.partitions):
            try:
                await blob_owners.watch(self._log, partition, self._longest_pause)
            except Unavailable as error:
                self._log.report(error)

    async def delete_orphans(self, turn: Turn) -> bool:
        """Returns whether the chore was due."""
        if turn.orphans > turn.now - min(self._grace, EVERY_SECONDS) * 1000:
            return False
        for partition in range(self._log.keys.partitions):
            try:
                await self._delete_orphans_of(partition)
            except Damaged as error:
                self._log.report(error)
        return True

    async def _delete_orphans_of(self, partition: int) -> None:
        if (before := await self._past_grace(partition)) is None:
            return
        moment = time.time() - self._grace
        await self._blobs.delete_unfinished(partition, before.mark, moment)
        async for names in self._blobs.written_before(partition, before.mark, moment):
            pace = Pace()
            watched = await self._past_grace(partition, names)
            if watched is None or watched.mark != before.mark:
                return  # Redis was flushed or restored during the listing
            await pace.rest()
            if watched.unlisted:
                await self._blobs.delete(watched.unlisted)
                logger.info("deleted blobs that no message refers to", blobs=len(watched.unlisted))

    async def _past_grace(self, partition: int, names: Sequence[str] = ()) -> Watched | None:
        """After a restore, a restart or a failover, a newer backup may still come and need its blobs."""
        watched = await blob_owners.watch(self._log, partition, self._longest_pause, names)
        return watched if watched is not None and watched.seconds >= self._grace else None
