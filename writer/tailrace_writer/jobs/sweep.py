"""The sweep, a job: it applies rules to idle channels, and frees bursts, retracted bytes and blobs."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime

import anyio
import structlog

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.lease import Claim, Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention import sweep
from tailrace_shared.streams.retention.purge import Purger
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import Pace
from tailrace_shared.streams.room import Room

from .blob_sweep import BlobSweep
from .job import Chore, Job

logger = structlog.get_logger()

EVERY_SECONDS = 3600
LISTS_EVERY_SECONDS = 2
_DISAGREEMENT_SECONDS = 600  # longer than a rollout takes


class Sweep:
    def __init__(self, log: Log, retention: Retention, room: Room, blobs: Blobs | None, grace: float) -> None:
        self._log = log
        self._retention = retention
        self._purger = Purger(log, room)
        recorded = {"retention": True, "orphans": False}
        self._job = Job(log, Claim(log.keys.sweep(), lambda: retention.digest, recorded))
        self._chores: dict[Chore, float] = {
            self._sweep_channels: 1,
            self._purge_listed: LISTS_EVERY_SECONDS,
            lambda _: self._purger.finish_long(): 1,
        }
        if blobs is not None:
            self._chores |= BlobSweep(log, retention, self._job, blobs, grace).chores(LISTS_EVERY_SECONDS)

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
        sets, report, pace = retention.sets, _Report(retention), Pace()
        async for names in sweep.scan_channels(log):
            swept = await sweep.apply_rules(log, retention, names)
            count += len(swept)
            report.add(swept)
            await pace.rest()
            for each in swept:
                if each.needs_purge:
                    await self._purger.begin(each.channel)
                    pace = Pace()
        if new_rules:  # again, for channels that expired by the old rule before the sweep came to them
            await sweep.doubt_old_positions(log)
        await sweep.forget_old_rings(log)
        await retention.refresh()
        if retention.sets == sets:  # otherwise an undo period has ended meanwhile, and the sweep starts again
            await self._job.renew(finished="retention")
        report.log()
        logger.info("swept the channels", channels=count, seconds=round(time.monotonic() - began, 1))

    async def _purge_listed(self, lease: Lease) -> None:
        for partition in range(self._log.keys.partitions):
            with self._log.reporting(Damaged):
                await self._purger.begin_listed(partition, lease.now)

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
                pace = Pace()
                for partition in range(self._log.keys.partitions):
                    with self._log.reporting(Unavailable):
                        async for _ in sweep.trim_surplus(self._log, self._retention, partition):
                            await pace.rest()


class _Report:
    """What one sweep has deleted, and what it has left for later, by rule."""

    def __init__(self, retention: Retention) -> None:
        self._retention = retention
        self._deleted: Counter[str] = Counter()
        self._waiting: Counter[tuple[str, int]] = Counter()

    def add(self, swept: list[sweep.Swept]) -> None:
        for each in swept:
            if (each.deleted or each.waiting) and (rule := self._retention.rule_of(each.channel)):
                self._deleted[rule.match] += each.deleted
                self._waiting[rule.match, self._retention.wait_ends(each.channel)] += each.waiting

    def log(self) -> None:
        for match, entries in (+self._deleted).items():
            logger.info("deleted what a rule does not keep", rule=match, entries=entries)
        for (match, ends), messages in (+self._waiting).items():
            logger.warning(
                "a shortened rule hides messages, and will delete them",
                rule=match,
                messages=messages,
                deletes_at=datetime.fromtimestamp(min(ends // 1000, 2**37), UTC).isoformat(),
                fix="put the earlier rule back to keep them, or run `tailrace trim` to delete them now",
            )
