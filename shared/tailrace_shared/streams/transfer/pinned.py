"""A command's visit to the log: calls that outlast a brief fault, but never go on with another Redis.

After a restart or a failover, what was read or written before may be gone, and a scan may have missed keys.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.connection import Argument, Connection
from tailrace_shared.connections.errors import Damaged, Full, Unavailable
from tailrace_shared.connections.primary import Script, call, run
from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.transfer import TransferError
from tailrace_shared.streams.keys import FORMAT_VERSION
from tailrace_shared.streams.log import PATIENCE_SECONDS, RETRY_SECONDS, Log
from tailrace_shared.streams.room import Gauge, Room

T = TypeVar("T")


class PinnedLog:
    def __init__(self, address: RedisAddress, prefix: str, partitions: int | None = None) -> None:
        self.log = Log(address, prefix, partitions)
        self._room = Room(self.log)
        self._servers: dict[int, bytes] = {}

    async def open(self, create: bool) -> None:
        """Learn the number of partitions, and refuse data in a format that this release does not know."""
        log = self.log
        await log.topology.refresh()
        if not create and not any(await self._versions()):
            raise SetupError(f"this Redis has nothing under the prefix {log.keys.prefix.decode()!r}")
        await self._refuse_other_formats()  # first, because opening a partition writes to its record
        await self._patiently(log.open)
        await self._refuse_other_formats()  # there may be more partitions than we thought
        for partition in range(log.keys.partitions if create else 0):
            await self._patiently(partial(log.open_partition, partition))

    def grouped(self, items: Iterable[T], name_of: Callable[[T], bytes]) -> dict[int, list[T]]:
        """By the groups of partitions that one call can span."""
        groups: dict[int, list[T]] = {}
        for item in items:
            groups.setdefault(self.log.group(self.log.keys.partition(name_of(item))), []).append(item)
        return groups

    def keys(self, name: bytes) -> tuple[bytes, ...]:
        return self.log.keys.channel(self.log.keys.partition(name), name)

    async def call(self, partition: int, *command: Argument) -> Any:
        async def attempt() -> Any:
            return await call(await self._connection(partition), *command)

        return await self._patiently(attempt)

    async def run(
        self, partition: int, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument] = ()
    ) -> Any:
        """`script` must be safe to repeat."""

        async def attempt() -> Any:
            return await run(await self._connection(partition), script, keys, arguments)

        return await self._patiently(attempt)

    async def require_room(self, partition: int, cost: int) -> None:
        """Raise `Full` if a write of this cost could make Redis evict."""

        async def attempt() -> Gauge:
            return await self._room.gauge(await self._connection(partition), cost)

        if not (await self._patiently(attempt)).admits(cost, from_client=False):
            raise Full

    async def confirm(self) -> None:
        """Raise unless every partition is still where it was at the start."""
        await self.log.topology.refresh()
        await self._versions()

    async def _refuse_other_formats(self) -> None:
        for partition, version in enumerate(await self._versions()):
            if version not in (None, b"%d" % FORMAT_VERSION):
                await self._patiently(partial(self.log.open_partition, partition))

    async def _versions(self) -> list[bytes | None]:
        return [await self.call(p, b"HGET", meta, b"version") for p, meta in enumerate(self.log.keys.metas)]

    async def _connection(self, partition: int) -> Connection:
        connection = await self.log.primary(partition).connection()
        if self._servers.setdefault(self.log.group(partition), connection.server) != connection.server:
            raise TransferError("Redis restarted, failed over or moved a slot meanwhile; run this again")
        return connection

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS * 2
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if isinstance(error, Damaged) or not self._servers or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(RETRY_SECONDS)
            await self.log.topology.refresh()
