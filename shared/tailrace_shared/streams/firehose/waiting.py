"""Waiting for the firehose to grow. A group's readers share one blocking read, while there are any."""

import asyncio
from collections.abc import Mapping
from contextvars import Context
from functools import cache, partial

from msgspec import Struct

from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.telemetry import metrics

from .listing import Lister

_BLOCK_MS = 1000  # FLUSHALL wakes no blocked reader, so the heads are checked this often


class _Watch(Struct):
    heads: dict[int, Position]
    task: "asyncio.Task[None]"  # ends when a head may have moved
    readers: int = 0


class Waiting:
    def __init__(self, log: Log, lister: Lister) -> None:
        self._log = log
        self._lister = lister
        self._primary_of = cache(partial(Primary, log.topology))
        self._watches: dict[int, _Watch] = {}

    async def for_change(
        self, heads: Mapping[int, Position], seconds: float, stop: asyncio.Future[None] | None
    ) -> bool:
        """Wait while every partition's head is the given one. Returns False if they surely still are."""
        watches = []
        for group, partitions in self._log.groups().items():
            own = {partition: heads[partition] for partition in partitions}
            if (watch := self._watches.get(group)) is None or watch.task.done():
                task = asyncio.create_task(self._watch(group, own), context=Context())
                watch = self._watches[group] = _Watch(own, task)
            elif any(watch.heads[partition] > head for partition, head in own.items()):
                return True  # another reader has seen more
            watches.append(watch)
        ends: list[asyncio.Future[None]] = [watch.task for watch in watches]
        _count(watches, 1)
        try:
            done, _ = await asyncio.wait(
                [*ends, stop] if stop else ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            _count(watches, -1)
        return bool(done)

    async def _watch(self, group: int, heads: dict[int, Position]) -> None:
        streams = *map(self._log.keys.firehose, heads), *map(bytes, heads.values())
        try:
            while not await self._primary_of(group).call(
                b"XREAD", b"COUNT", 1, b"BLOCK", _BLOCK_MS, b"STREAMS", *streams
            ):
                if not self._watches[group].readers:
                    return
                for partition, listing in (await self._lister.after(dict.fromkeys(heads))).items():
                    if isinstance(listing, Unavailable) or listing.head != heads[partition]:
                        return
        except Unavailable as error:
            self._log.report(error)
            await asyncio.sleep(RETRY_SECONDS)


def _count(watches: list[_Watch], readers: int) -> None:
    metrics.FIREHOSE_WAITING.add(readers)
    for watch in watches:
        watch.readers += readers
