"""The log for a command: calls are retried through a brief fault, but fail if another Redis answers.

After a restart or a failover, what was read or written before may be gone, and a scan may have missed keys.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from tailrace_shared.config.rules import Rule, first_match
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.connection import Argument, Connection, Script
from tailrace_shared.connections.errors import Full, Unavailable
from tailrace_shared.model.problems import Problem, SetupError
from tailrace_shared.model.transfer import TransferError
from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.keys import KNOWN_FORMATS
from tailrace_shared.streams.log import PATIENCE_SECONDS, Log, Patience
from tailrace_shared.streams.retention.rule_sets import rule_sets
from tailrace_shared.streams.room import Gauge, Room

T = TypeVar("T")


class PinnedLog:
    def __init__(self, address: RedisAddress, prefix: str, partitions: int | None = None) -> None:
        self.log = Log(address, prefix, partitions)
        self._room = Room(self.log)
        self._servers: dict[int, bytes] = {}  # for each group, the Redis that answered first
        self._rules: Sequence[Rule] | None = None

    async def open(self, create: bool) -> None:
        """Learn the number of partitions, and refuse data in a format that this release does not know."""
        log = self.log
        await log.topology.refresh()
        if not create and not any(await self._versions()):
            raise SetupError(f"this Redis has nothing under the prefix {log.keys.prefix.decode()!r}")
        await self._refuse_other_formats()  # first, because opening a partition writes to it
        await self._retry(log.open)
        await self._refuse_other_formats()  # opening may have revealed more partitions
        for partition in range(log.keys.partitions if create else 0):
            await self._retry(partial(log.open_partition, partition))

    async def call(self, partition: int, *command: Argument) -> Any:
        return await self._on_primary(partition, Connection.call, *command)

    async def run(
        self, partition: int, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument] = ()
    ) -> Any:
        """`script` must be safe to repeat."""
        return await self._on_primary(partition, Connection.run, script, keys, arguments)

    async def require_room(self, partition: int, cost: int) -> Gauge:
        """Raise `Full` if a write of this cost could make Redis evict."""
        gauge = await self._on_primary(partition, self._room.gauge, cost)
        if not gauge.admits(cost, from_client=False):
            raise Full
        return gauge

    async def require_format_2(self) -> None:
        try:
            await require_format_2(self.log)
        except Unavailable:
            raise
        except Problem as problem:
            raise TransferError(problem.detail) from None

    async def rules(self) -> tuple[int, Sequence[Rule]]:
        """Redis's time, and the rules that its writers last stored. None until a writer has run."""
        now, sets = await self._retry(partial(rule_sets, self.log))
        return now, next((each.rules for each in sets if not each.replaced), ())

    async def rule_of(self, channel: str) -> Rule | None:
        if self._rules is None:
            _, self._rules = await self.rules()
        return first_match(self._rules, channel)

    async def confirm(self) -> None:
        """Raise unless every partition is still on the Redis where it was at the start."""
        await self.log.topology.refresh()
        await self._versions()

    async def _refuse_other_formats(self) -> None:
        for partition, version in enumerate(await self._versions()):
            if version not in (None, *KNOWN_FORMATS):
                await self._retry(partial(self.log.open_partition, partition))  # raises, with the advice

    async def _versions(self) -> list[bytes | None]:
        return [await self.call(p, b"HGET", meta, b"version") for p, meta in enumerate(self.log.keys.metas)]

    async def _on_primary(self, partition: int, action: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """`action` is given the partition's connection, and then `arguments`."""

        async def attempt() -> T:
            connection = await self.log.primary(partition).connection()
            if self._servers.setdefault(self.log.group(partition), connection.server) != connection.server:
                raise TransferError("Redis restarted, failed over or moved a slot meanwhile; run this again")
            return await action(connection, *arguments)

        return await self._retry(attempt)

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        patience = Patience(self.log, PATIENCE_SECONDS * 2)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if not self._servers:  # never reached, so most likely a wrong address
                    raise
                await patience.wait(error)
                await self.log.topology.refresh()
