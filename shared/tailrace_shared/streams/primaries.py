"""Each primary's memory, for an operator."""

import asyncio

from msgspec import Struct

from tailrace_shared.connections.address import describe
from tailrace_shared.connections.errors import Unavailable

from .log import Log


class PrimaryStatus(Struct):
    name: str
    used_bytes: int | None = None  # None if it did not answer
    limit_bytes: int | None = None


async def primary_statuses(log: Log) -> list[PrimaryStatus]:
    async def ask(group: int) -> PrimaryStatus:
        status = PrimaryStatus(describe(log.topology.primary(group)))
        with log.reporting(Unavailable):
            info = await log.memory(group)
            status.used_bytes, status.limit_bytes = info.get("used_memory", 0), info.get("maxmemory") or None
        return status

    log.require_open()
    return sorted(await asyncio.gather(*map(ask, log.group_of_each_primary())), key=lambda each: each.name)
