"""The sweep's chores in the blob store: a blob goes with its message, and an orphan after a grace period."""

import time
from collections.abc import Sequence

import structlog

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import position
from tailrace_shared.streams.retention import blob_owners
from tailrace_shared.streams.retention.blob_owners import Watched
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import Pace, apply_rules

from .job import Chore, Job

logger = structlog.get_logger()

ORPHANS_EVERY_SECONDS = 3600
_MISSED_WATCHES = 5  # in a row, after which a list's grace period starts again


class BlobSweep:
    def __init__(self, log: Log, retention: Retention, job: Job, blobs: Blobs, grace: float) -> None:
        self._log = log
        self._retention = retention
        self._job = job
        self._blobs = blobs
        self._grace = grace
        self._watch_seconds = min(60, max(1, grace / 60))

    def chores(self, lists_seconds: float) -> dict[Chore, float]:
        return {self._delete_unused: lists_seconds, self._watch: self._watch_seconds, self._delete_orphans: 1}

    async def _delete_unused(self, lease: Lease) -> None:
        log, pace = self._log, Pace()
        for partition in range(log.keys.partitions):
            with log.reporting(Damaged):
                async for listed in blob_owners.scan_blobs(log, partition):
                    expired = {
                        each.channel
                        for each in listed
                        if (rule := self._retention.rule_of(each.channel))
                        and position(each.id).ms < lease.now - (rule.keep_for or lease.now)
                    }
                    await apply_rules(log, self._retention, expired)
                    unused = await blob_owners.unused(log, partition, listed)
                    await pace.rest()
                    if unused:
                        await self._blobs.delete(unused)
                        await blob_owners.unlist(log, partition, unused)
                        pace = Pace()

    async def _watch(self, _: Lease) -> None:
        """Keep each partition's grace period running. An unwatched list may be from an old snapshot."""
        for partition in range(self._log.keys.partitions):
            with self._log.reporting(Unavailable):
                await self._past_grace(partition)

    async def _delete_orphans(self, lease: Lease) -> None:
        if lease.is_due("orphans", min(self._grace, ORPHANS_EVERY_SECONDS)):
            for partition in range(self._log.keys.partitions):
                with self._log.reporting(Damaged):
                    await self._delete_orphans_of(partition)
            await self._job.renew(finished="orphans")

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
        watched = await blob_owners.watch(self._log, partition, _MISSED_WATCHES * self._watch_seconds, names)
        return watched if watched is not None and watched.seconds >= self._grace else None
