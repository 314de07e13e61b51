"""The sweep, a job: it applies rules to idle channels, and frees bursts, removed bytes, blobs and bans."""

import asyncio
import math
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import anyio
import structlog

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.firehose.listing import grace_of, trim_firehose
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.retention import sweep
from tailrace_shared.streams.retention.blob_owners import delete_unused, watch
from tailrace_shared.streams.retention.hidden import record_hidden
from tailrace_shared.streams.retention.purge import Purger
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep_asleep import sweep_channels
from tailrace_shared.streams.room import Room

from .job import Chore, Job
from .objects import IDLE, ObjectChores

logger = structlog.get_logger()

EVERY_SECONDS = 3600
LISTS_EVERY_SECONDS = 2
ORPHANS_EVERY_SECONDS = 3600
_AGAIN_SECONDS = 60  # after a sweep that found the blob store away
_SWEEPS_A_GRACE = 24  # each may rewrite a sleeping channel, whose old object then stays for the grace
_MISSED_WATCHES = 5  # in a row, after which a list's grace period starts again
_DISAGREEMENT_SECONDS = 600  # longer than a rollout takes
_RECORDED = {"retention": True, "orphans": False, "parked": False, "objects": False}


class Sweep:
    def __init__(
        self,
        log: Log,
        in_force: InForce,
        retention: Retention,
        room: Room,
        bans: Bans,
        blobs: Blobs | None,
        grace: float,
        waker: Waker,
    ) -> None:
        self._log = log
        self._waker = waker
        self._in_force = in_force
        self._retention = retention
        self._purger = Purger(log, room)
        self._job = Job(log, log.keys.sweep(), lambda: retention.digest, _RECORDED)
        self._chores: dict[Chore, float] = {
            self._sweep_channels: 1,
            self._purger.begin_listed: LISTS_EVERY_SECONDS,
            lambda _: self._purger.finish_long(): 1,
            lambda lease: bans.sweep(lease.now): LISTS_EVERY_SECONDS,
            lambda _: bans.mend(): LISTS_EVERY_SECONDS,
        }
        self._grace, self._objects = grace, None
        self._took = 0.0  # seconds, by the last sweep
        self._told_at = -math.inf  # of the last sweep that was logged
        if blobs is not None:
            watch = min(60, max(1, grace / 60))
            self._objects = ObjectChores(
                log, retention, self._job, blobs, grace, watch, _MISSED_WATCHES * watch
            )
            self._chores |= _blob_chores(log, retention, self._job, blobs, grace, watch) | self._objects.all

    async def run(self) -> None:
        await self._retention.recorded.wait()  # first, as the lease overwrites the earlier rules' digest
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._trim_bursts)
            tasks.start_soon(self._trim_firehose)
            await self._job.run(self._chores)

    def _seconds_between_sweeps(self) -> float:
        """A sleeping channel's text expires only through the sweep, so a short grace needs frequent ones."""
        if self._objects is None or not (self._objects.in_use and self._retention.is_limited):
            return EVERY_SECONDS
        return min(max(self._grace / _SWEEPS_A_GRACE, IDLE * self._took), self._grace, EVERY_SECONDS)

    async def _sweep_channels(self, lease: Lease) -> None:
        if not lease.is_due("retention", self._seconds_between_sweeps()):
            return
        log, retention, began, count = self._log, self._retention, time.monotonic(), 0
        new_rules = not lease.finished["retention"] and lease.changed != lease.began
        if new_rules:
            await sweep.doubt_old_positions(log)
        await retention.refresh()
        sets, deleted, hidden = retention.sets, Counter[str](), Counter[tuple[str, int]]()
        unread = 0  # sleeping channels
        async for each in sweep_channels(log, retention, self._waker):
            count, unread = count + 1, unread + isinstance(each.fault, Unreachable)
            deleted[each.rule.match] += each.deleted
            if each.hidden:
                hidden[each.rule.match, retention.undo_ends(each.channel, each.rule)] += each.hidden
            if each.needs_purge:
                await self._purger.begin(each.channel)
        if new_rules:  # again, for channels that expired by the old rule before the sweep reached them
            await sweep.doubt_old_positions(log)
        await sweep.forget_old_rings(log)
        await retention.refresh()
        # The sweep starts again if an undo period has ended meanwhile, or if its counts are short.
        if retention.sets == sets and not unread:
            await record_hidden(log, hidden)
            await self._job.renew(finished="retention")
        self._took = time.monotonic() - began
        # The extra sweeps of a short grace would fill the log.
        is_news = +deleted or lease.is_due("retention", EVERY_SECONDS)
        if is_news or time.monotonic() - self._told_at >= min(self._grace, EVERY_SECONDS):
            self._told_at = began
            _report(+deleted, hidden)
            logger.info("swept the channels", channels=count, seconds=round(self._took, 1))
        if unread:
            logger.warning("the sweep needs the blob store for sleeping channels", channels=unread)
            await asyncio.sleep(min(self._grace, _AGAIN_SECONDS))

    async def _trim_firehose(self) -> None:
        """Even if no rule has a firehose now, and as for bursts even while the rules differ."""
        while True:
            await asyncio.sleep(max(1, grace_of(self._in_force.settings.firehose_keep_for) / 1000))
            if self._job.lease or self._job.rules_differ:
                await trim_firehose(self._log, self._in_force.settings.firehose_keep_for)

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


def _blob_chores(
    log: Log, retention: Retention, job: Job, blobs: Blobs, grace: float, watch_seconds: float
) -> dict[Chore, float]:
    """A blob goes with its message, and an orphan after a grace period."""
    objects = Objects(blobs)
    watch_list = partial(watch, log, grace=grace, pause=_MISSED_WATCHES * watch_seconds)

    async def delete_all_unused(lease: Lease) -> None:
        for partition in range(log.keys.partitions):
            with log.reporting(Damaged):
                await delete_unused(log, retention, blobs, objects, partition, lease.now)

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
            pace = sweep.Pace()
            mark_now, orphans = await watch_list(partition, names=names)
            if mark_now != mark:
                return  # Redis was flushed or restored during the listing
            await pace.rest()
            if orphans:
                await blobs.delete(orphans)
                logger.info("deleted blobs that no message refers to", blobs=len(orphans))

    return {delete_all_unused: LISTS_EVERY_SECONDS, watch_all: watch_seconds, delete_all_orphans: 1}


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
