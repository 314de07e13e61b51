"""The sweep's chores for sleeping channels' objects, and for their blobs."""

import asyncio
import time

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.object_lifetimes import Lifetimes
from tailrace_shared.streams.retention.object_owners import marks_of
from tailrace_shared.streams.retention.parked_blobs import unpark
from tailrace_shared.streams.retention.rule_sets import Retention

from .job import Chore, Job

RETIRED_EVERY_SECONDS = 1
MOST_RETIRED_SECONDS = 300
IDLE = 9  # times as long as a paced pass took, so that frequent passes take a hundredth of Redis's time
PARKED_EVERY_SECONDS = 3600
STRAYS_EVERY_SECONDS = 86_400  # a listing of ten million objects takes 10,000 requests


class ObjectChores:
    def __init__(
        self,
        log: Log,
        retention: Retention,
        job: Job,
        blobs: Blobs,
        grace: float,
        watch_seconds: float,
        pause: float,
    ):
        self.in_use = False  # a channel has gone to sleep in this Redis
        self._log, self._job, self._grace = log, job, grace
        self._lifetimes = Lifetimes(log, retention, Objects(blobs), grace, pause)
        self.all: dict[Chore, float] = {
            self._watch: watch_seconds,
            self._tend_retired: RETIRED_EVERY_SECONDS,
            self._unpark: 1,
            self._retire_orphans: 1,
        }

    async def _watch(self, _: Lease) -> None:
        marks = await marks_of(self._log)
        self.in_use = bool(marks)
        for partition in marks.values():
            with self._log.reporting(Unavailable):
                await self._lifetimes.watch(partition)

    async def _tend_retired(self, _: Lease) -> None:
        """As often as is cheap, since until then a rebuild would bring back text that was just removed."""
        began = time.monotonic()
        for partition in range(self._log.keys.partitions):
            with self._log.reporting(Unavailable):
                await self._lifetimes.tend_retired(partition)
        await asyncio.sleep(min(IDLE * (time.monotonic() - began), self._grace / 60, MOST_RETIRED_SECONDS))

    async def _unpark(self, lease: Lease) -> None:
        if lease.is_due("parked", min(self._grace / 2, PARKED_EVERY_SECONDS)):
            for partition in range(self._log.keys.partitions):
                with self._log.reporting(Damaged):
                    await unpark(self._log, self._lifetimes.objects, partition)
            await self._job.renew(finished="parked")

    async def _retire_orphans(self, lease: Lease) -> None:
        if self.in_use and lease.is_due("objects", min(self._grace, STRAYS_EVERY_SECONDS)):
            await self._lifetimes.retire_orphans()
            await self._job.renew(finished="objects")
