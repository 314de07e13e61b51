"""Waking channels. A wake is shared by all who wait for it, and goes on when they give up."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import structlog

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.connection import Argument
from tailrace_shared.connections.errors import Damaged, Full
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.positions import Position, position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import free_surplus
from tailrace_shared.streams.room import BACKEND_SHARE, CLIENT_SHARE, Room
from tailrace_shared.streams.scripts import load_script
from tailrace_shared.telemetry import metrics

from .pacing import Share
from .sleeper import Sleeper
from .steps import LAST, Steps

T = TypeVar("T")

logger = structlog.get_logger()

SHORT_AT_ONCE, LONG_AT_ONCE, BRIEF_AT_ONCE = 16, 2, 4
TURN_SECONDS = 20  # a wake that gets no turn in this time is given up
_LONG_BYTES, _LONG_MESSAGES = 256 * 1024, 2000
_REST = 2  # so that long wakes together take at most a third of Redis's time
_STARTS = 3  # of one wake, whose staged keys Redis may evict each time
_PROBE_SECONDS = 1  # between attempts to put back a channel that could not go back
STRANDED_SECONDS = 600  # for which such a channel stops the sweep, since the fault may be its own
_WAKE = load_script("hibernation/wake")


class Need(IntEnum):
    """What a wake is for, which decides how full it may leave Redis."""

    POST = 0
    PUBLISH = 1
    SWEEP = 2  # as a publish; but nobody asked for it, so it must not make a damaged object's gap permanent
    REMOVAL = 3  # no limit


class DamagedObject(Damaged):
    def __init__(self) -> None:
        super().__init__("a sleeping channel's object is damaged")


class _Stranded(NamedTuple):
    channel: bytes
    problem: Problem
    since: float
    tried_at: float


class Waker:
    def __init__(
        self, log: Log, retention: Retention, room: Room, blobs: Blobs | None = None, grace: float = 86_400
    ) -> None:
        """Without `blobs`, a wake gets a 503. `grace` is `--blob-grace`, in seconds."""
        self.sleeper = Sleeper(log, retention, blobs, grace) if blobs else None
        self.tasks: set[asyncio.Task[Any]] = set()
        self._log = log
        self._retention = retention
        self._room = room
        self._objects = Objects(blobs) if blobs else None
        self._primary_of = cache(partial(Primary, log.topology))  # not the shared ones, for large calls
        self._under_way: dict[bytes, tuple[Need, asyncio.Task[bool]]] = {}
        self._short, self._long = asyncio.Semaphore(SHORT_AT_ONCE), asyncio.Semaphore(LONG_AT_ONCE)
        # Bulk work retracts inside `briefly`, so retractions must not wait for its turns.
        self._bulk, self._removals = asyncio.Semaphore(BRIEF_AT_ONCE), asyncio.Semaphore(BRIEF_AT_ONCE)
        self._share = Share(_REST)
        self._stranded: _Stranded | None = None  # the last that could not go back

    async def wake(self, channel: bytes, need: Need = Need.PUBLISH) -> bool:
        """Returns whether the channel was asleep. Raises `Full`, or a 503."""
        while True:
            if channel not in self._under_way or self._under_way[channel][1].done():
                self._under_way[channel] = need, self.detached(self._wake(channel, need))
            shared, task = self._under_way[channel]
            try:
                return await asyncio.shield(task)
            except Full:
                if shared >= need:
                    raise
            except DamagedObject:
                if need == Need.SWEEP:
                    raise

    @asynccontextmanager
    async def briefly(
        self, channel: bytes, need: Need = Need.REMOVAL, can_wait: bool = False
    ) -> AsyncIterator[None]:
        """For bulk work: a sleeping channel is awake in the block, and asleep after it.

        While channels cannot go back, as when the store is full, each would stay in Redis. So no more are
        woken if Redis is short of room, or for a time if the work `can_wait`.
        """
        async with self._bulk:
            if self._stranded:
                waits = can_wait and time.monotonic() - self._stranded.since < STRANDED_SECONDS
                if waits or not await self._has_room(channel, 0, Need.POST):
                    await self._require_way_back()
            was_asleep = await self.wake(channel, need)
            try:
                yield
            finally:
                fault = await self._put_back(channel) if was_asleep else None
            if fault and not await self._has_room(channel, 0, Need.POST):
                raise fault

    async def for_removal(self, channel: bytes, remove: Callable[[], Awaitable[T]]) -> T:
        """Wake the channel and call `remove`. If Redis is short of room, the channel then sleeps again."""

        async def briefly() -> T:
            async with self._removals:
                await self.wake(channel, Need.REMOVAL)
                try:
                    return await remove()
                finally:
                    await self._put_back(channel)

        try:
            await self.wake(channel, Need.POST)
        except Full:
            return await asyncio.shield(self.detached(briefly()))
        return await remove()

    def detached(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that outlives its request. An empty context keeps that request's fields out of the log."""
        self.tasks.add(task := asyncio.create_task(work, context=Context()))
        task.add_done_callback(self.tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def _put_back(self, channel: bytes) -> Problem | None:
        if self.sleeper is None:
            return None
        try:
            for _ in range(2):  # once more if another retraction has come in between
                if await self._log.with_retries(partial(self.sleeper.sleep, [channel], now=True)):
                    break
        except Problem as problem:
            name, cause = channel.decode(errors="replace"), getattr(problem, "cause", problem.detail)
            logger.warning("a channel stays awake for now", channel=name, cause=cause, every=10)
            last, now = self._stranded, time.monotonic()
            since = last.since if last and last.channel == channel else now
            self._stranded = _Stranded(channel, problem, since, now)
            return problem
        if self._stranded and self._stranded.channel == channel:
            self._stranded = None
        return None

    async def _require_way_back(self) -> None:
        if self._stranded and time.monotonic() - self._stranded.tried_at > _PROBE_SECONDS:
            await self._put_back(self._stranded.channel)
        if self._stranded:
            raise self._stranded.problem.with_traceback(None)

    async def _wake(self, channel: bytes, need: Need) -> bool:
        began = time.monotonic()
        metrics.WAKING.add(1)
        try:
            if isinstance(found := await self._run(channel), int):
                metrics.WAKES.add(found, "whole")
                return bool(found)
            asleep = Asleep.parse(found[0])
            is_long = asleep.size > _LONG_BYTES or asleep.messages > _LONG_MESSAGES
            async with _turn(self._long if is_long else self._short):
                await self._restore(
                    channel, need, asleep, position(found[1]), found[2], self._share if is_long else None
                )
            metrics.WAKE_LATENCY.observe(time.monotonic() - began)
            return True
        except Problem:
            metrics.WAKES.add(1, "failed")
            raise
        finally:
            metrics.WAKING.add(-1)
            del self._under_way[channel]

    async def _restore(
        self, channel: bytes, need: Need, asleep: Asleep, head: Position, number: int, share: Share | None
    ) -> None:
        if self._objects is None:
            logger.error("a sleeping channel cannot be woken", fix="give this process --blobs", every=10)
            raise Unreachable("the writer has no --blobs")
        if not await self._has_room(channel, asleep.size, need):  # which spares a fetch
            raise Full
        steps, has_staged, starts = Steps(self._objects, channel, asleep, head), False, 0
        while True:
            step = await steps.step(number)
            is_spared = bool(steps.lost) and need == Need.SWEEP
            starts += number == 0
            if is_spared or starts > _STARTS or not await self._has_room(channel, step.left, need):
                if has_staged:
                    await self._discard(channel)
                raise DamagedObject if is_spared else Full
            async with (share or Share(0)).turn():
                found = await self._run(channel, asleep.object, number, step.following, *step.arguments)
            if isinstance(found, int):
                metrics.WAKES.add(found, "damaged" if steps.lost else "whole")
                _report(channel, steps)
                return
            asleep, number, has_staged = Asleep.parse(found[0]), found[2], True
            if asleep.object != steps.asleep.object:  # it has woken and slept again meanwhile
                steps, starts = Steps(self._objects, channel, asleep, position(found[1])), 0

    async def _run(self, channel: bytes, *step: Argument) -> int | tuple[bytes, bytes, int]:
        async def attempt() -> Any:
            names, partition = self._log.keys, self._log.keys.partition(channel)
            keys = *names.of(channel), *names.staging(channel), names.mark(channel), names.retired(partition)
            return await self._primary_of(self._log.group(partition)).run(_WAKE, keys, (channel, *step))

        found: int | tuple[bytes, bytes, int] = await self._log.with_retries(attempt)
        return found

    async def _has_room(self, channel: bytes, size: int, need: Need) -> bool:
        """As for any message, the surplus of bursts is deleted before a refusal."""

        async def attempt() -> bool:
            connection = await self._primary_of(self._log.group_of(channel)).connection()
            while True:
                gauge = await self._room.gauge(connection, size)
                share = CLIENT_SHARE if need == Need.POST else BACKEND_SHARE if gauge.evicts else 1
                if not gauge.most or gauge.used + size <= gauge.most * share:
                    return True
                if not await free_surplus(self._log, self._retention, self._room.partitions_on(connection)):
                    return False

        return need == Need.REMOVAL or await self._log.with_retries(attempt)

    async def _discard(self, channel: bytes) -> None:
        with suppress(Problem):  # the keys expire anyway
            primary = self._primary_of(self._log.group_of(channel))
            await primary.call(b"UNLINK", *self._log.keys.staging(channel))


@asynccontextmanager
async def _turn(turns: asyncio.Semaphore) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TURN_SECONDS):
            await turns.acquire()
    except TimeoutError:
        raise Problem("busy", "the writer has too many channels to wake; try again") from None
    try:
        yield
    finally:
        turns.release()


def _report(channel: bytes, steps: Steps) -> None:
    if steps.lost:
        logger.error(
            "a channel's object is damaged, so the channel has woken with a gap",
            channel=channel.decode(errors="replace"),
            object=steps.asleep.object,
            lost_parts="all" if LAST in steps.lost else len(steps.lost),
            fix="copy the object within --blob-grace, if it is to be salvaged",
        )
