"""Whether Redis has room for a write. Posts are refused first, and every write before Redis would evict."""

import asyncio
import re
import time

from msgspec import Struct

from tailrace_shared.connections.address import Node
from tailrace_shared.connections.connection import Connection

from .log import Log

CLIENT_SHARE = 0.90  # of `maxmemory`
BACKEND_SHARE = 0.95  # under an evicting policy; under `noeviction`, Redis itself says when it is full
_FRESH_SECONDS = 0.1
_WRITERS = 32  # a writer uses at most 1/32 of the free memory before it measures again
_ENTRY_BYTES = 400  # beside the record: the entry's fields, an idempotency key, and their commands
_CHANNEL_BYTES = 5000  # a new stream reserves a whole node
# Parsing all of INFO would cost more than a publish does.
_FIELDS = re.compile(rb"\n(used_memory|mem_not_counted_for_evict|maxmemory|maxmemory_policy):(\S+)").findall


def cost_of(size: int, entries: int = 1, channels: int = 1) -> int:
    """The most memory that a write takes. Its bytes are in the command, and then in the stream too."""
    return 2 * size + entries * _ENTRY_BYTES + channels * _CHANNEL_BYTES


class Gauge(Struct):
    """One primary's memory, as last measured."""

    used: int
    most: int  # 0 is no limit
    evicts: bool
    server: bytes
    at: float
    sent: int = 0  # the cost of the writes that this process has made since

    def admits(self, cost: int, from_client: bool) -> bool:
        if not self.most or not (from_client or self.evicts):
            return True
        return self.used + cost <= self.most * (CLIENT_SHARE if from_client else BACKEND_SHARE)


class Room:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._gauges: dict[Node, Gauge] = {}

    async def gauge(self, connection: Connection, cost: int) -> Gauge:
        """Redis's memory, ahead of a write of this cost."""
        if (gauge := self.fresh_gauge(connection, cost)) is None:
            gauge = await self._measure(connection, self._gauges.get(connection.node))
            gauge.sent += cost
        return gauge

    def fresh_gauge(self, connection: Connection, cost: int) -> Gauge | None:
        """Like `gauge`, or None if Redis must be asked. The fuller it is, the more often that is so."""
        gauge = self._gauges.get(connection.node)
        if (
            gauge is None
            or time.monotonic() - gauge.at > _FRESH_SECONDS
            or (gauge.most and (gauge.sent + cost) * _WRITERS > gauge.most * CLIENT_SHARE - gauge.used)
        ):
            return None
        gauge.sent += cost
        return gauge

    def partitions_on(self, connection: Connection) -> list[int]:
        log = self._log
        return [p for p in range(log.keys.partitions) if log.primary(p).is_primary(connection)]

    async def _measure(self, connection: Connection, before: Gauge | None) -> Gauge:
        info = dict(_FIELDS(b"\n" + await connection.call(b"INFO", b"memory")))
        gauge = self._gauges[connection.node] = Gauge(
            int(info.get(b"used_memory", 0)) - int(info.get(b"mem_not_counted_for_evict", 0)),
            int(info.get(b"maxmemory", 0)),
            info.get(b"maxmemory_policy", b"noeviction") != b"noeviction",
            connection.server,
            time.monotonic(),
        )
        if gauge.evicts and (before is None or not before.evicts or before.server != gauge.server):
            # Each partition's `meta` must name the policy before anything is evicted: see lua/vouch.lua.
            await asyncio.gather(*map(self._log.try_opening, self.partitions_on(connection)))
        return gauge
