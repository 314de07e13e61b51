"""What every writer does for each webhook: start its bookmark, measure its lag, and offer to serve it."""

import asyncio
import time
from contextlib import suppress

import anyio
from msgspec import Struct, field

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


class _Duty(Struct):
    """One webhook's tasks, from its appearing in the config until it changes or the writer stops."""

    courier: Courier
    slot: int  # in the metrics
    started: asyncio.Event = field(default_factory=asyncio.Event)  # it has its cursor
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Webhooks:
    def __init__(self, log: Log, firehose: Firehose, in_force: InForce, directory: Directory) -> None:
        self._directory = directory
        self._in_force = in_force
        self.log = log
        self.firehose = firehose
        self._duties: dict[str, _Duty] = {}
        self._new: asyncio.Queue[_Duty] = asyncio.Queue()
        self._stopping = False
        self._serving = 0
        self._add_missing()

    @property
    def couriers(self) -> dict[str, Courier]:
        return {name: duty.courier for name, duty in self._duties.items()}

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                tasks.start_soon(self._work, await self._new.get())

    async def started(self) -> None:
        """Wait until each webhook has its cursor, so that it hears whatever a ready writer stores."""
        while waiting := [each for each in self._duties.values() if not each.started.is_set()]:
            await waiting[0].started.wait()

    async def reloaded(self) -> None:
        """An unchanged webhook goes on. A changed one ends its request, and starts again at its cursor."""
        wanted = set(self._in_force.settings.webhooks)
        leaving = [duty for duty in self._duties.values() if duty.courier.webhook not in wanted]
        for duty in leaving:
            duty.stopping.set()
        self._add_missing()  # first, since a new webhook misses what is stored before it has a cursor
        for duty in leaving:
            await duty.ended.wait()
            del self._duties[duty.courier.webhook.name]
        self._add_missing()
        with anyio.move_on_after(_FINISH_SECONDS):
            await self.started()

    def stop(self) -> None:
        self._stopping = True
        for duty in self._duties.values():
            duty.stopping.set()

    def is_busy(self) -> bool:
        return self._serving > 0

    def _add_missing(self) -> None:
        settings = self._in_force.settings
        for each in () if self._stopping else settings.webhooks:
            if each.name not in self._duties:
                courier = Courier(each, self.log, self.firehose, self._in_force)
                self._duties[each.name] = duty = _Duty(courier, settings.webhook_slots[each.name])
                self._new.put_nowait(duty)
        for instrument in metrics.WEBHOOK_EVENTS, metrics.WEBHOOK_FAILURES, metrics.WEBHOOK_LAG:
            instrument.label_with({name: duty.slot for name, duty in self._duties.items()})

    async def _work(self, duty: _Duty) -> None:
        courier = duty.courier
        async with anyio.create_task_group() as watching:
            watching.start_soon(self._watch, duty)
            watching.start_soon(self._measure, duty)
            async with anyio.create_task_group() as serving:
                serving.start_soon(self._serve, duty, courier)
                if courier.webhook.occupancy:
                    doorkeeper = Doorkeeper(courier, self._directory)
                    watching.start_soon(self._keep_copy, doorkeeper)
                    serving.start_soon(self._serve, duty, doorkeeper)
            watching.cancel_scope.cancel()
        metrics.WEBHOOK_LAG.set(0, courier.webhook.name)
        duty.started.set()  # nobody is to wait for it any longer
        duty.ended.set()

    async def _keep_copy(self, doorkeeper: Doorkeeper) -> None:
        await self.log.opened.wait()
        await doorkeeper.keep_copy()

    async def bookmark(self, courier: Courier) -> Bookmark:
        """The one in Redis. A new webhook starts at now."""
        found = await courier.bookmarks.look()
        return found if found.version else await courier.bookmarks.look(await self.firehose.now())

    async def occupancy_error(self, courier: Courier) -> str:
        hook = courier.webhook
        return await Occupancy(self._directory, hook.name).error() if hook.occupancy else ""

    async def _watch(self, duty: _Duty) -> None:
        """Keep this writer's copy fresh: it mends a lost bookmark, and shows the courier a moved one."""
        await self.log.opened.wait()
        while True:
            with self.log.reporting(Unavailable):
                await self.bookmark(duty.courier)
                duty.started.set()
            await asyncio.sleep(_WATCH_SECONDS)

    async def _measure(self, duty: _Duty) -> None:
        """A lag that cannot be measured counts as growing, since nothing can be delivered either."""
        await duty.started.wait()
        courier, name = duty.courier, duty.courier.webhook.name
        caught_up_to = time.monotonic()
        while True:
            with suppress(Problem):  # `_watch` and the courier report it
                lag = await self.firehose.lag(courier.bookmarks.latest.cursor)
                caught_up_to = time.monotonic() - lag.seconds
            metrics.WEBHOOK_LAG.set(round(time.monotonic() - caught_up_to, 2), name)
            await asyncio.sleep(_LAG_SECONDS)

    async def _serve(self, duty: _Duty, courier: Courier | Doorkeeper) -> None:
        """At the end the lease is given up, so that a rollout does not wait for it to run out."""

        async def run() -> None:
            await duty.started.wait()
            await courier.run()

        self._serving += 1
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            await duty.stopping.wait()
            with anyio.move_on_after(_FINISH_SECONDS):
                await courier.turn.acquire()
            tasks.cancel_scope.cancel()
        await courier.job.resign()
        self._serving -= 1
