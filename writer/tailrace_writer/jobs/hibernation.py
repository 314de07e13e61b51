"""Hibernation, a job: it looks through the awake channels, and puts those to sleep that are due."""

import asyncio
import time
from collections import defaultdict
from contextlib import aclosing

import anyio
import structlog

from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.hibernation.marks import slack_of
from tailrace_shared.streams.hibernation.sleeper import CHANNELS_A_CALL, Sleeper
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.object_owners import mark_in_redis
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import scan_channels

from .job import Chore, Job

logger = structlog.get_logger()

MOST_SCAN_SECONDS = 600  # between scans, so that imported history soon leaves Redis
_KEYS_A_CALL = 1000
_AT_ONCE = 4  # batches, so that Redis is read while the store writes
_MOST_PAUSE_SECONDS = 60  # after failures, each of which may have left objects to delete


class Hibernation:
    def __init__(self, log: Log, in_force: InForce, retention: Retention, sleeper: Sleeper) -> None:
        self._log = log
        self._in_force = in_force
        self._retention = retention
        self._sleeper = sleeper
        self._job = Job(log, log.keys.hibernation(), lambda: b"", {"scan": False})
        self._chores: dict[Chore, float] = {self._scan_if_due: 0.25}
        self._pause = 0.0
        # Left out until a scan gets to its end, or one that the store never takes would stop each scan.
        self._refused: set[bytes] = set()

    async def run(self) -> None:
        """A writer whose rules have no `hibernate_after` neither asks for the lease, nor keeps it."""
        await self._retention.recorded.wait()
        while True:
            while not self._in_force.settings.soonest_hibernation:
                await asyncio.sleep(1)
            async with anyio.create_task_group() as tasks:
                for partition in range(self._log.keys.partitions):
                    tasks.start_soon(self._take_mark, partition)
                tasks.start_soon(self._job.run, self._chores)
                while self._in_force.settings.soonest_hibernation:
                    await asyncio.sleep(1)
                tasks.cancel_scope.cancel()
            await self._job.resign()

    async def _take_mark(self, partition: int) -> None:
        """Early, since a failover that lost the mark with the first sleep would leave an object to nobody."""
        with self._log.reporting(Unavailable):
            await mark_in_redis(self._log, partition)

    async def _scan_if_due(self, lease: Lease) -> None:
        soonest, began = self._in_force.settings.soonest_hibernation, time.monotonic()
        if not soonest or not lease.is_due("scan", min(slack_of(soonest) / 1000, MOST_SCAN_SECONDS)):
            return
        scan = _Scan(self._log, self._retention, self._sleeper, self._refused)
        await scan.run()
        was_whole = not self._refused
        self._refused = (self._refused | scan.refused) if scan.refused else set()
        if scan.asleep:
            logger.info(
                "put channels to sleep", channels=scan.asleep, seconds=round(time.monotonic() - began, 1)
            )
        if scan.fault is not None:
            cause = getattr(scan.fault, "cause", scan.fault.detail)
            logger.warning("channels cannot go to sleep for now", cause=cause, every=60)
            self._pause = min(_MOST_PAUSE_SECONDS, max(1, self._pause * 1.5))
            await asyncio.sleep(self._pause)
        elif was_whole:
            self._pause = 0
            await self._job.renew(finished="scan")


class _Scan:
    def __init__(self, log: Log, retention: Retention, sleeper: Sleeper, left_out: set[bytes]) -> None:
        self.asleep = 0
        self.refused: set[bytes] = set()  # the batches that the store has failed, which stops the scan
        self.fault: Problem | None = None
        self._log = log
        self._retention = retention
        self._sleeper = sleeper
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._left_out = left_out

    async def run(self) -> None:
        """A batch is of one partition, since each partition's objects have their own mark."""
        found: defaultdict[int, list[bytes]] = defaultdict(list)
        scanning = scan_channels(self._log, _KEYS_A_CALL, rest=0, by=b"s")
        async with anyio.create_task_group() as tasks, aclosing(scanning) as scan:
            while not self.refused:
                try:
                    async with self._sleeper.share.turn():
                        names = await anext(scan, None)
                except Unavailable as error:
                    self.fault, names = error, None
                for name in names or ():
                    rule = self._retention.rule_of(name)
                    if rule and rule.hibernate_after and name not in self._left_out:
                        found[self._log.keys.partition(name)].append(name)
                for partition, some in list(found.items()):
                    if names is None or len(some) >= CHANNELS_A_CALL:
                        await self._turns.acquire()
                        tasks.start_soon(self._sleep, found.pop(partition))
                if names is None:
                    return

    async def _sleep(self, names: list[bytes]) -> None:
        try:
            if not self.refused:
                asleep = await self._sleeper.sleep(names)
                self.asleep += len(asleep)
        except Problem as problem:
            # One partition's Redis may be away while the others are there. The store is the same for all.
            self.fault = problem
            if not isinstance(problem, Unavailable):
                self.refused.update(names)
        finally:
            self._turns.release()
