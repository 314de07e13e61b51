"""The background sweep: rules reach idle channels, and blobs go with their messages.

One writer at a time does it, and rests between calls so that it takes at most a tenth of Redis's time.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import structlog

from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.log import sweeping
from tailrace_shared.log.appending import digest, retention
from tailrace_shared.log.faults import Damaged, Unavailable
from tailrace_shared.log.reading import position
from tailrace_shared.log.store import Store
from tailrace_shared.log.sweeping import Turn
from tailrace_shared.problems import Problem
from tailrace_shared.rules import Rule, Rules

logger = structlog.get_logger()

GRACE_SECONDS = 86400
EVERY_SECONDS = 3600
BLOBS_EVERY_SECONDS = 2
_ASK_SECONDS = 1
_DISAGREEMENT_SECONDS = 600  # longer than a rollout takes
_REST = 9  # times as long as the work took


class Sweeper:
    def __init__(self, store: Store, rules: Rules, blobs: Blobs | None, grace: float) -> None:
        self._store = store
        self._rules = rules
        self._blobs = blobs
        self._grace = grace
        self._name = secrets.token_hex(8).encode()
        self._digest = digest(*(repr((rule.match, retention(rule))).encode() for rule in rules.all))
        self._turn: Turn | None = None
        self._agreed_at = time.monotonic()

    async def run(self) -> None:
        await self._store.opened.wait()
        while True:
            if turn := await self._ask():
                async with anyio.create_task_group() as chores:
                    chores.start_soon(self._repeat, self._keep_retention, _ASK_SECONDS)
                    if self._blobs is not None:
                        chores.start_soon(self._repeat, self._delete_unused, BLOBS_EVERY_SECONDS)
                        chores.start_soon(self._repeat, self._delete_orphans, _ASK_SECONDS)
                    while self._turn and self._turn.changed == turn.changed:
                        await asyncio.sleep(_ASK_SECONDS)
                        await self._ask()
                    chores.cancel_scope.cancel()
            await asyncio.sleep(_ASK_SECONDS)

    async def _ask(self, finished: str = "") -> Turn | None:
        try:
            answer = await sweeping.take_turn(self._store, self._name, self._digest, finished)
        except Unavailable as error:
            self._store.complain(error)
            answer = True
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
                self._store.complain(error)
            except Unreachable:
                pass  # it has been logged
            await asyncio.sleep(seconds)

    async def _keep_retention(self, turn: Turn) -> None:
        if turn.retention > turn.now - EVERY_SECONDS * 1000:
            return
        began, count = time.monotonic(), 0
        changed = not turn.retention and turn.changed != turn.began
        if changed:
            await sweeping.doubt_old_positions(self._store)
        pace = _Pace()
        async for names in sweeping.scan_channels(self._store):
            channels = [(name, rule) for name in names if (rule := self._rule_of(name))]
            count += len(channels)
            while channels := await sweeping.apply_rules(self._store, channels):
                await pace.rest()
            await pace.rest()
        if changed:  # again, for heads that expired by the old rule before the sweep came to them
            await sweeping.doubt_old_positions(self._store)
        await self._ask("retention")
        logger.info("swept the channels", channels=count, seconds=round(time.monotonic() - began, 1))

    async def _delete_unused(self, turn: Turn) -> None:
        assert self._blobs is not None
        store, pace = self._store, _Pace()
        for partition in range(store.keys.partitions):
            try:
                async for listed in sweeping.scan_blobs(store, partition):
                    now = (self._turn or turn).now
                    expired = {
                        each.channel: rule
                        for each in listed
                        if (rule := self._rule_of(each.channel))
                        and position(each.id).ms < now - (rule.keep_for or now)
                    }
                    await sweeping.apply_rules(store, list(expired.items()))
                    unused = await sweeping.unused(store, partition, listed)
                    await pace.rest()
                    if unused:
                        await self._blobs.delete(unused)
                        await sweeping.unlist(store, partition, unused)
                        pace = _Pace()
            except Damaged as error:
                store.complain(error)

    async def _delete_orphans(self, turn: Turn) -> None:
        """A new Redis gets the grace too: it may be a mistake, or waiting for its backup."""
        assert self._blobs is not None
        waited, again = turn.now - turn.began, min(self._grace, EVERY_SECONDS)
        if waited < self._grace * 1000 or turn.orphans > turn.now - again * 1000:
            return
        for partition in range(self._store.keys.partitions):
            moment = time.time() - self._grace
            await self._blobs.delete_unfinished(partition, moment)
            async for names in self._blobs.written_before(partition, moment):
                pace = _Pace()
                orphans = names and await sweeping.unlisted(self._store, partition, names)
                await pace.rest()
                if orphans:
                    await self._blobs.delete(orphans)
                    logger.info("deleted blobs that Redis does not know", blobs=len(orphans))
        await self._ask("orphans")

    def _rule_of(self, channel: bytes) -> Rule | None:
        """A channel with no rule is left alone."""
        with suppress(Problem, UnicodeDecodeError):
            return self._rules.of(channel.decode())
        return None


class _Pace:
    def __init__(self) -> None:
        self._working_since = time.monotonic()

    async def rest(self) -> None:
        await asyncio.sleep(min(1, _REST * (time.monotonic() - self._working_since)))
        self._working_since = time.monotonic()
