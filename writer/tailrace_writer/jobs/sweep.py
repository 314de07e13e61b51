"""The sweep, a job: it applies rules to idle channels, and frees bursts, retracted bytes and blobs."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime

import anyio
import structlog

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention import sweep
from tailrace_shared.streams.retention.purge import Purger
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room

from .blob_sweep import blob_chores
from .job import Chore, Job

logger = structlog.get_logger()

EVERY_SECONDS = 3600
LISTS_EVERY_SECONDS = 2
_DISAGREEMENT_SECONDS = 600  # longer than a rollout takes
_RECORDED = {"retention": True, "orphans": False}


class Sweep:
    def __init__(self, log: Log, retention: Retention, room: Room, blobs: Blobs | None, grace: float) -> None:
        self._log = log
        self._retention = retention
        self._purger = Purger(log, room)
        self._job = Job(log, log.keys.sweep(), lambda: retention.digest, _RECORDED)
        self._chores: dict[Chore, float] = {
            self._sweep_channels: 1,
            self._purger.begin_listed: LISTS_EVERY_SECONDS,
            lambda _: self._purger.finish_long(): 1,
        }
        if blobs is not None:
            self._chores |= blob_chores(log, retention, self._job, blobs, grace, LISTS_EVERY_SECONDS)

    async def run(self) -> None:
        await self._retention.recorded.wait()  # first, as the lease overwrites the earlier rules' digest
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._trim_bursts)
            await self._job.run(self._chores)

    async def _sweep_channels(self, lease: Lease) -> None:
        if not lease.is_due("retention", EVERY_SECONDS):
            return
        log, retention, began, count = self._log, self._retention, time.monotonic(), 0
        new_rules = not lease.finished["retention"] and lease.changed != lease.began
        if new_rules:
            await sweep.doubt_old_positions(log)
        await retention.refresh()
        sets, deleted, hidden = retention.sets, Counter[str](), Counter[tuple[str, int]]()
        async for each in sweep.sweep_channels(log, retention):
            count += 1
            deleted[each.rule.match] += each.deleted
            if each.hidden:
                hidden[each.rule.match, retention.undo_ends(each.channel, each.rule)] += each.hidden
            if each.needs_purge:
                await self._purger.begin(each.channel)
        if new_rules:  # again, for channels that expired by the old rule before the sweep reached them
            await sweep.doubt_old_positions(log)
        await sweep.forget_old_rings(log)
        await retention.refresh()
        if retention.sets == sets:  # otherwise an undo period has ended meanwhile, and the sweep starts again
            await self._job.renew(finished="retention")
        _report(+deleted, hidden)
        logger.info("swept the channels", channels=count, seconds=round(time.monotonic() - began, 1))

    async def _trim_bursts(self) -> None:
        """Bursts cannot wait for a rollout to end, so while the rules differ every writer trims them."""
        job, agreed_at = self._job, time.monotonic()
        while True:
            await asyncio.sleep(LISTS_EVERY_SECONDS)
            if not job.rules_differ:
                agreed_at = time.monotonic()
            elif time.monotonic() - agreed_at > _DISAGREEMENT_SECONDS:
                what = "nothing is swept while the writers' rules differ; give them one config"
                logger.warning(what, every=_DISAGREEMENT_SECONDS)
            if self._retention.is_limited and (job.lease or job.rules_differ):
                for partition in range(self._log.keys.partitions):
                    with self._log.reporting(Unavailable):
                        await sweep.trim_surplus(self._log, self._retention, partition)


def _report(deleted: Counter[str], hidden: Counter[tuple[str, int]]) -> None:
    """Log what a sweep has deleted, by rule, and what it has left, by rule and the end of its undo period."""
    for match, entries in deleted.items():
        logger.info("deleted what a rule does not keep", rule=match, entries=entries)
    for (match, ends), messages in hidden.items():
        logger.warning(
            "a shortened rule hides messages, and will delete them",
            rule=match,
            messages=messages,
            deletes_at=datetime.fromtimestamp(min(ends // 1000, 2**37), UTC).isoformat(),
            fix="put the earlier rule back to keep them, or run `tailrace trim` to delete them now",
        )
