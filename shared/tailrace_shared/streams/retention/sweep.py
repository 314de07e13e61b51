"""The steps of the sweep. Each is a short call, since every message waits while Redis runs one."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing
from typing import Any

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .rule_sets import Retention

FIELDS_A_CALL = 200
CHANNELS_A_CALL = 40
REST = 9  # times as long as the work took
_SWEEP = load_script("retention/sweep")
_DOUBT = load_script("retention/doubt")
_OLD_RINGS = load_script("retention/old_rings")


class Pace:
    """Rests between calls, so that a chore takes at most a tenth of Redis's time, unless `rest` is less."""

    def __init__(self, rest: int = REST) -> None:
        self._rest = rest
        self._working_since = time.monotonic()

    async def rest(self) -> None:
        await asyncio.sleep(min(1, self._rest * (time.monotonic() - self._working_since)))
        self._working_since = time.monotonic()


class Swept(Struct):
    channel: bytes
    rule: Rule
    deleted: int = 0  # entries
    hidden: int = 0  # messages that only an earlier rule keeps
    needs_purge: bool = False
    fault: Problem | None = None
    asleep: list[Any] = []  # what read/sleeping.lua says of it, if it sleeps under a retention


async def scan_channels(
    log: Log, keys_a_call: int, rest: int = REST, by: bytes = b"h"
) -> AsyncGenerator[list[bytes]]:
    """Every stored channel, a few at a time. Some may come twice. The caller's work is paced too.

    Channels are found `by` their states (h), or by their streams (s) if only those with entries matter.
    """
    async with aclosing(scan_keys(log, keys_a_call, rest, by)) as batches:
        async for keys in batches:
            yield list(filter(None, map(log.keys.channel_of, keys)))


async def scan_keys(log: Log, keys_a_call: int, rest: int, by: bytes) -> AsyncGenerator[list[bytes]]:
    for group in log.group_of_each_primary():
        cursor, server = None, None
        while cursor != b"0":
            primary, pace = log.primary(group), Pace(rest)
            if (connection := await primary.connection()).server != server:
                cursor, server = b"0", connection.server  # a cursor means nothing to another Redis
            options = b"MATCH", log.keys.pattern(by), b"COUNT", keys_a_call
            cursor, keys = await primary.call(b"SCAN", cursor or 0, *options)
            yield keys
            await pace.rest()


async def apply_rules(
    log: Log, retention: Retention, names: Iterable[bytes], bursts: bool = True
) -> list[Swept]:
    """A channel that no rule matches is left alone. Without `bursts`, a burst's surplus is deleted too."""
    swept = [Swept(name, rule) for name in names if (rule := retention.rule_of(name))]
    for group, some in log.grouped(swept, lambda each: each.channel).items():
        pace = Pace()
        while some := await _sweep(log, retention, group, some, bursts):
            if bursts:  # otherwise a publish is waiting for the room
                await pace.rest()
    return swept


async def _sweep(log: Log, retention: Retention, group: int, some: list[Swept], bursts: bool) -> list[Swept]:
    """One call of sweep.lua. Returns the channels that need another."""
    names, unfinished = log.keys, []
    keys: list[bytes] = []
    arguments: list[bytes] = []
    for each in some:
        partition = names.partition(each.channel)
        keys += (*names.of(each.channel), names.surplus(partition), names.retired(partition))
        arguments += (each.channel, retention.of(each.channel, bursts))
    for each, answer in zip(some, await log.primary(group).run(_SWEEP, keys, arguments), strict=True):
        if isinstance(answer, bytes):
            each.fault = Damaged(f"cannot sweep {each.channel.decode(errors='replace')!r}: {answer.decode()}")
            log.report(each.fault)
            continue
        deleted, each.hidden, each.needs_purge, more, *facts = answer
        each.asleep = facts[0] if facts else []
        each.deleted += deleted
        if more:
            unfinished.append(each)
    return unfinished


async def scan_list(log: Log, partition: int, key: bytes, count: int) -> AsyncIterator[dict[bytes, bytes]]:
    """One of a partition's lists, which are hashes, some fields at a time."""
    cursor = None
    while cursor != b"0":
        cursor, flat = await log.primary(partition).call(b"HSCAN", key, cursor or 0, b"COUNT", count)
        if flat:
            yield dict(zip(flat[::2], flat[1::2], strict=True))


async def trim_surplus(log: Log, retention: Retention, partition: int, bursts: bool = True) -> int:
    """Trim the channels that a burst has left over their rule. Returns how many entries were deleted."""
    key, deleted, pace = log.keys.surplus(partition), 0, Pace()
    with log.reporting(Damaged):
        async for listed in scan_list(log, partition, key, CHANNELS_A_CALL):
            if unmatched := [name for name in listed if retention.rule_of(name) is None]:
                await log.primary(partition).call(b"HDEL", key, *unmatched)
            deleted += sum(each.deleted for each in await apply_rules(log, retention, listed, bursts))
            if bursts:
                await pace.rest()
    return deleted


async def free_surplus(log: Log, retention: Retention, partitions: Sequence[int]) -> bool:
    """End these partitions' bursts now, because Redis is short of room. Returns whether that freed any."""
    trims = (trim_surplus(log, retention, partition, bursts=False) for partition in partitions)
    return retention.is_limited and any(await asyncio.gather(*trims))


async def forget_old_rings(log: Log) -> None:
    for partition, bell in enumerate(log.keys.bells):
        with log.reporting(Damaged):
            await log.primary(partition).run(_OLD_RINGS, (bell,), ())


async def doubt_old_positions(log: Log) -> None:
    for partition, meta in enumerate(log.keys.metas):
        await log.primary(partition).run(_DOUBT, (meta,), ())
