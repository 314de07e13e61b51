"""What every writer does for each webhook: start its bookmark, measure its lag, and offer to serve it."""

import asyncio
import time
from contextlib import suppress

import anyio

from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.firehose.reader import Firehose
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.presence.occupancy import Occupancy
from tailrace_shared.streams.webhooks.bookmarks import Bookmark
from tailrace_shared.telemetry import metrics

from .courier import Courier
from .occupancy import Doorkeeper

_WATCH_SECONDS = 1
_LAG_SECONDS = 2
_FINISH_SECONDS = 3  # at shutdown, for a request that is out; after that another writer repeats it


class Webhooks:
    def __init__(self, log: Log, firehose: Firehose, in_force: InForce, directory: Directory) -> None:
        self._directory = directory
        self.log = log
        self.firehose = firehose
        self.couriers = {
            each.name: Courier(each, log, firehose, in_force) for each in in_force.settings.webhooks
        }
        self._started = {name: asyncio.Event() for name in self.couriers}
        self._stopping = asyncio.Event()
        self._serving = 0

    async def run(self) -> None:
        await self.log.opened.wait()
        async with anyio.create_task_group() as tasks:
            for courier in self.couriers.values():
                for work in self._watch, self._measure:
                    tasks.start_soon(work, courier)
                tasks.start_soon(self._serve, courier.webhook.name, courier)
                if courier.webhook.occupancy:
                    doorkeeper = Doorkeeper(courier, self._directory)
                    tasks.start_soon(doorkeeper.keep_copy)
                    tasks.start_soon(self._serve, courier.webhook.name, doorkeeper)

    async def started(self) -> None:
        """Wait until each webhook has its cursor, so that it hears whatever a ready writer stores."""
        for event in self._started.values():
            await event.wait()

    def stop(self) -> None:
        self._stopping.set()

    def is_busy(self) -> bool:
        return self._serving > 0

    async def bookmark(self, courier: Courier) -> Bookmark:
        """The one in Redis. A new webhook starts at now."""
        found = await courier.bookmarks.look()
        return found if found.version else await courier.bookmarks.look(await self.firehose.now())

    async def occupancy_error(self, courier: Courier) -> str:
        hook = courier.webhook
        return await Occupancy(self._directory, hook.name).error() if hook.occupancy else ""

    async def _watch(self, courier: Courier) -> None:
        """Keep this writer's copy fresh: it mends a lost bookmark, and shows the courier a moved one."""
        while True:
            with self.log.reporting(Unavailable):
                await self.bookmark(courier)
                self._started[courier.webhook.name].set()
            await asyncio.sleep(_WATCH_SECONDS)

    async def _measure(self, courier: Courier) -> None:
        """A lag that cannot be measured counts as growing, since nothing can be delivered either."""
        await self._started[name := courier.webhook.name].wait()
        caught_up_to = time.monotonic()
        while True:
            with suppress(Problem):  # `_watch` and the courier report it
                lag = await self.firehose.lag(courier.bookmarks.latest.cursor)
                caught_up_to = time.monotonic() - lag.seconds
            metrics.WEBHOOK_LAG.set(round(time.monotonic() - caught_up_to, 2), name)
            await asyncio.sleep(_LAG_SECONDS)

    async def _serve(self, name: str, courier: Courier | Doorkeeper) -> None:
        """At shutdown the lease is given up, so that a rollout does not wait for it to run out."""
        await self._started[name].wait()
        self._serving += 1
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(courier.run)
            await self._stopping.wait()
            with anyio.move_on_after(_FINISH_SECONDS):
                await courier.turn.acquire()
            tasks.cancel_scope.cancel()
        await courier.job.resign()
        self._serving -= 1
