"""A job: chores that one writer at a time repeats, for as long as it holds the job's lease."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from msgspec import Struct, field

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.streams.lease import Lease, claim, resign
from tailrace_shared.streams.log import Log

_RENEW_SECONDS = 1

Chore = Callable[[Lease], Awaitable[None]]


class Job(Struct):
    """Chores must be safe to repeat and to cancel: a paused writer learns late that its lease has gone."""

    log: Log
    key: bytes  # the job's record, in partition 0
    rules: Callable[[], bytes]  # a digest of this writer's rules; empty for a job that goes on in a rollout
    recorded: dict[str, bool]  # the chores whose end Redis records, and whether new rules make each due
    writer: str = field(default_factory=lambda: secrets.token_hex(8))
    lease: Lease | None = None  # while this writer holds it
    rules_differ: bool = False  # between writers, as in a rollout; nobody then gets the lease

    async def run(self, chores: dict[Chore, float]) -> None:
        """Each chore comes with its pause in seconds. All chores start again when the rules change."""
        while True:
            if first := await self.renew():
                async with anyio.create_task_group() as tasks:
                    for chore, pause in chores.items():
                        tasks.start_soon(self._repeat, chore, pause)
                    while self.lease and self.lease.changed == first.changed:
                        await asyncio.sleep(_RENEW_SECONDS)
                        await self.renew()
                    tasks.cancel_scope.cancel()
            await asyncio.sleep(_RENEW_SECONDS)

    async def renew(self, finished: str = "") -> Lease | None:
        """Take or extend the lease, and record that the chore named `finished` is done."""
        answer: tuple[Lease | None, bool] = None, False
        with self.log.reporting(Unavailable):
            answer = await claim(self.log, self.key, self.writer, self.rules(), self.recorded, finished)
        self.lease, self.rules_differ = answer
        return self.lease

    async def resign(self) -> None:
        """Call after `run` has ended, so that another writer need not wait for the lease to run out."""
        if self.lease is not None:
            with self.log.reporting(Unavailable):
                await resign(self.log, self.key, self.writer)

    async def _repeat(self, chore: Chore, pause: float) -> None:
        """Until `run` cancels it. A chore's own `renew` may fail, and `run` get the lease back unawares."""
        while True:
            if self.lease is not None:
                with self.log.reporting(Unavailable), suppress(Unreachable):  # the blob store logs its faults
                    await chore(self.lease)
            await asyncio.sleep(pause)
