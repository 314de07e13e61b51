"""Locks on channels. Each is in its channel's partition, where append.lua checks it."""

from collections.abc import AsyncIterator

from msgspec import Struct

from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.sweep import FIELDS_A_CALL, scan_list
from tailrace_shared.streams.scripts import load_script

from .writes import Writes

_FIELDS = load_script("moderation/fields")


class Locks(Struct):
    log: Log
    writes: Writes

    async def set(self, channel: bytes, locked: bool) -> None:
        if locked:
            await require_format_2(self.log, channel)
        partition = await self._partition(channel)
        key = self.log.keys.locks(partition)
        await self.writes.run(partition, _FIELDS, [key], [channel, b"*", b"1" if locked else b""])

    async def has(self, channel: bytes) -> bool:
        log, partition = self.log, await self._partition(channel)
        key = log.keys.locks(partition)
        return bool(await log.with_retries(lambda: log.primary(partition).call(b"HGET", key, channel)))

    async def all(self) -> AsyncIterator[list[bytes]]:
        """A channel may come twice."""
        for partition in range(self.log.keys.partitions):
            async for some in scan_list(self.log, partition, self.log.keys.locks(partition), FIELDS_A_CALL):
                yield list(some)

    async def _partition(self, channel: bytes) -> int:
        """The number of partitions is not known until Redis has been reached."""
        await self.log.with_retries(self.log.opened.wait)
        return self.log.keys.partition(channel)
