"""Listing and trimming the partitions' references."""

import asyncio
from collections.abc import Mapping
from functools import cache, partial

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.firehose.references import Listing, Reference
from tailrace_shared.model.positions import Position, position
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.sweep import Pace
from tailrace_shared.streams.scripts import load_script

LISTED_BYTES = 256 * 1024  # in one round, over all partitions: about 6,000 single publishes
_MOST_GRACE_MS = 30_000
_LIST, _BEGIN, _TRIM = (load_script(f"firehose/{name}") for name in ("list", "begin", "trim"))


def firehose_for(log: Log, channel: bytes, rule: Rule | None) -> bytes:
    """The key that a script adds a channel's references to, or nothing. append.lua finds it for itself."""
    return log.keys.firehose(log.group_of(channel)) if rule is not None and rule.firehose else b""


def grace_of(keep_for: int) -> int:
    """References outlast `keep_for` by this, or a reader that starts at the oldest would fall off."""
    return min(keep_for // 10, _MOST_GRACE_MS)


class Lister:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.primary_of = cache(partial(Primary, log.topology))  # not the shared ones: reads are large

    async def after(
        self, positions: Mapping[int, Position | None], kept_ms: int = 0, entries: int = 1
    ) -> dict[int, Listing | Unavailable]:
        """About so many entries' references in all, and at least one of each partition that has any.

        With no position, a partition gives only its head.
        """
        groups: dict[int, dict[int, Position | None]] = {}
        for partition, at in positions.items():
            groups.setdefault(self._log.group(partition), {})[partition] = at
        limits = kept_ms, entries // len(groups) + 1, LISTED_BYTES // len(groups)
        answers = await asyncio.gather(*(self._list(group, some, limits) for group, some in groups.items()))
        return {partition: listing for answer in answers for partition, listing in answer.items()}

    async def _list(
        self, group: int, positions: Mapping[int, Position | None], limits: tuple[int, ...]
    ) -> dict[int, Listing | Unavailable]:
        keys = list(map(self._log.keys.firehose, positions))
        starts = [bytes(at.in_log()) if at else b"" for at in positions.values()]
        try:
            while True:
                connection = await self.primary_of(group).connection()
                now, *answers = await connection.run(_LIST, keys, (*limits, *starts))
                if not (missing := [p for p, answer in zip(positions, answers, strict=True) if not answer]):
                    break
                begun = [key for partition in missing for key in self._log.keys.for_firehose(partition)]
                await connection.run(_BEGIN, begun, (connection.server,))
        except Unavailable as error:
            return dict.fromkeys(positions, error)
        return {
            partition: Damaged(f"cannot read the firehose of partition {partition}: {answer.decode()}")
            if isinstance(answer, bytes)
            else _listing(now, answer)
            for partition, answer in zip(positions, answers, strict=True)
        }


def _listing(now: int, flat: list[bytes]) -> Listing:
    references = [
        Reference(position(flat[at]), position(flat[at + 1]), flat[at + 2]) for at in range(1, len(flat), 3)
    ]
    return Listing(now, position(flat[0]), references)


async def trim_firehose(log: Log, keep_for: int) -> None:
    kept_ms = keep_for + grace_of(keep_for)
    for partition in range(log.keys.partitions):
        with log.reporting(Unavailable):
            pace = Pace()
            while await log.primary(partition).run(_TRIM, (log.keys.firehose(partition),), (kept_ms,)):
                await pace.rest()
