"""The background sweep: rules reach idle channels, and bursts, retracted bytes and unused blobs are freed.

One writer at a time does it, and rests between calls so that it takes at most a tenth of Redis's time.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import anyio
import structlog

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention import sweep
from tailrace_shared.streams.retention.purge import Purger
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import Pace, Turn
from tailrace_shared.streams.room import Room

from .blob_sweep import BlobSweep

logger = structlog.get_logger()

EVERY_SECONDS = 3600
LISTS_EVERY_SECONDS = 2
_ASK_SECONDS = 1
_DISAGREEMENT_SECONDS = 600  # longer than a rollout takes


class Sweeper:
    def __init__(self, log: Log, retention: Retention, room: Room, blobs: BlobSweep | None) -> None:
        self._log = log
        self._retention = retention
        self._purger = Purger(log, room)
        self._blobs = blobs
        self._name = secrets.token_hex(8).encode()
        self._turn: Turn | None = None
        self._rules_differ = False
        self._agreed_at = time.monotonic()

    async def run(self) -> None:
        await self._retention.recorded.wait()  # first: taking a turn overwrites the earlier rules' digest
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._trim_bursts)
            while True:
                if turn := await self._ask():
                    await self._do_chores(turn)
                await asyncio.sleep(_ASK_SECONDS)

    async def _do_chores(self, turn: Turn) -> None:
        async with anyio.create_task_group() as chores:
            chores.start_soon(self._repeat, self._keep_retention, _ASK_SECONDS)
            chores.start_soon(self._repeat, self._purge_listed, LISTS_EVERY_SECONDS)
            chores.start_soon(self._repeat, lambda _: self._purger.finish_long(), _ASK_SECONDS)
            if self._blobs is not None:
                chores.start_soon(self._repeat, self._blobs.delete_unused, LISTS_EVERY_SECONDS)
                chores.start_soon(self._repeat, self._blobs.watch_lists, self._blobs.watch_every)
                chores.start_soon(self._repeat, self._delete_orphans, _ASK_SECONDS)
            while self._turn and self._turn.changed == turn.changed:
                await asyncio.sleep(_ASK_SECONDS)
                await self._ask()
            chores.cancel_scope.cancel()

    async def _ask(self, finished: str = "") -> Turn | None:
        try:
            answer = await sweep.take_turn(self._log, self._name, self._retention.digest, finished)
        except Unavailable as error:
            self._log.report(error)
            answer = True
        self._rules_differ = not answer
        if not answer and time.monotonic() - self._agreed_at > _DISAGREEMENT_SECONDS:
            logger.warning("nothing is swept while the writers' rules differ; give them one config")
            answer = True
        if answer:
            self._agreed_at = time.monotonic()
        self._turn = answer if isinstance(answer, Turn) else None
        return self._turn

    async def _repeat(self, chore: Callable[[Turn], Awaitable[None]], seconds: float) -> None:
        while self._turn is not None:
            try:
                await chore(self._turn)
            except Unavailable as error:
                self._log.report(error)
            except Unreachable:
                pass  # it has been logged
            await asyncio.sleep(seconds)

    async def _keep_retention(self, turn: Turn) -> None:
        if turn.retention > turn.now - EVERY_SECONDS * 1000:
            return
        began, count, retention = time.monotonic(), 0, self._retention
        changed = not turn.retention and turn.changed != turn.began
        if changed:
            await sweep.doubt_old_positions(self._log)
        await retention.refresh()
        sets, report, pace = retention.sets, _Report(retention), Pace()
        async for names in sweep.scan_channels(self._log):
            swept = await sweep.apply_rules(self._log, retention, names)
            count += len(swept)
            report.add(swept)
            await pace.rest()
            for each in swept:
                if each.needs_purge:
                    await self._purger.begin(each.channel)
                    pace = Pace()
        if changed:  # again, for heads that expired by the old rule before the sweep came to them
            await sweep.doubt_old_positions(self._log)
        await sweep.forget_old_rings(self._log)
        await retention.refresh()
        if retention.sets == sets:  # or a wait has ended meanwhile, and the sweep starts again
            await self._ask("retention")
        report.log()
        logger.info("swept the channels", channels=count, seconds=round(time.monotonic() - began, 1))

    async def _trim_bursts(self) -> None:
        """This cannot wait for a rollout to end, so while nobody has the turn, every writer does it."""
        while True:
            await asyncio.sleep(LISTS_EVERY_SECONDS)
            if not (self._retention.is_limited and (self._turn or self._rules_differ)):
                continue
            pace = Pace()
            for partition in range(self._log.keys.partitions):
                try:
                    async for _ in sweep.trim_surplus(self._log, self._retention, partition):
                        await pace.rest()
                except Unavailable as error:
                    self._log.report(error)

    async def _purge_listed(self, turn: Turn) -> None:
        for partition in range(self._log.keys.partitions):
            try:
                await self._purger.begin_listed(partition, turn.now)
            except Damaged as error:
                self._log.report(error)

    async def _delete_orphans(self, turn: Turn) -> None:
        if self._blobs is not None and await self._blobs.delete_orphans(turn):
            await self._ask("orphans")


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
