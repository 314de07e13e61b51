"""A job: chores that one writer at a time repeats, for as long as it holds the job's lease."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import anyio

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.streams.lease import Claim, Lease
from tailrace_shared.streams.log import Log

_RENEW_SECONDS = 1

Chore = Callable[[Lease], Awaitable[None]]


class Job:
    """Chores must be safe to repeat and to cancel: a paused writer learns late that its lease has gone."""

    def __init__(self, log: Log, claim: Claim) -> None:
        self.lease: Lease | None = None  # while this writer holds it
        self.rules_differ = False  # between writers, as in a rollout; nobody then gets the lease
        self._log = log
        self._claim = claim

    async def run(self, chores: Mapping[Chore, float]) -> None:
        """Each chore comes with its pause in seconds. They all start again when the rules change."""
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
        answer: Lease | bool = True
        with self._log.reporting(Unavailable):
            answer = await self._claim.renew(self._log, finished)
        self.rules_differ = not answer
        self.lease = answer if isinstance(answer, Lease) else None
        return self.lease

    async def _repeat(self, chore: Chore, pause: float) -> None:
        while self.lease is not None:
            with (
                self._log.reporting(Unavailable),
                suppress(Unreachable),
            ):  # the blob store logs its own faults
                await chore(self.lease)
            await asyncio.sleep(pause)
