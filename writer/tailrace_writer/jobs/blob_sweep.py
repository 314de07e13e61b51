"""The sweep's chores in the blob store: a blob goes with its message, and an orphan after a grace period."""

import time
from functools import partial

import structlog

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.blob_owners import delete_unused, watch
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import Pace

from .job import Chore, Job

logger = structlog.get_logger()

ORPHANS_EVERY_SECONDS = 3600
_MISSED_WATCHES = 5  # in a row, after which a list's grace period starts again


def blob_chores(
    log: Log, retention: Retention, job: Job, blobs: Blobs, grace: float, lists_seconds: float
) -> dict[Chore, float]:
    watch_seconds = min(60, max(1, grace / 60))
    watch_list = partial(watch, log, grace=grace, pause=_MISSED_WATCHES * watch_seconds)

    async def delete_all_unused(lease: Lease) -> None:
        for partition in range(log.keys.partitions):
            with log.reporting(Damaged):
                await delete_unused(log, retention, blobs, partition, lease.now)

    async def watch_all(_: Lease) -> None:
        """Keep each partition's grace period running. An unwatched list may be from an old snapshot."""
        for partition in range(log.keys.partitions):
            with log.reporting(Unavailable):
                await watch_list(partition)

    async def delete_all_orphans(lease: Lease) -> None:
        if lease.is_due("orphans", min(grace, ORPHANS_EVERY_SECONDS)):
            for partition in range(log.keys.partitions):
                with log.reporting(Damaged):
                    await delete_orphans(partition)
            await job.renew(finished="orphans")

    async def delete_orphans(partition: int) -> None:
        mark, _ = await watch_list(partition)
        if mark is None:
            return
        async for names in blobs.orphan_candidates(partition, mark, time.time() - grace):
            pace = Pace()
            mark_now, orphans = await watch_list(partition, names=names)
            if mark_now != mark:
                return  # Redis was flushed or restored during the listing
            await pace.rest()
            if orphans:
                await blobs.delete(orphans)
                logger.info("deleted blobs that no message refers to", blobs=len(orphans))

    return {delete_all_unused: lists_seconds, watch_all: watch_seconds, delete_all_orphans: 1}
