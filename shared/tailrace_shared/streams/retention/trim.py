"""Ending every shortened rule's undo period, and trimming all channels by the rules in force."""

import asyncio

from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rules
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model.problems import Problem, SetupError
from tailrace_shared.streams.hibernation.waker import Need, Waker
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.room import Room

from .rule_sets import ASK_SECONDS, Retention, rule_sets
from .sweep_asleep import sweep_channels

_SETTLED_MS = 3 * ASK_SECONDS * 1000  # by then a writer with other rules would have put them in force again


async def trim_now(log: Log, blobs: Blobs | None = None) -> dict[str, tuple[int, int]]:
    """Returns the entries deleted, and from how many channels, by the `match` of their rule."""
    settings = Settings(await _agreed_rules(log), Limits(burst_seconds=0, undo_seconds=0))
    retention = Retention(log, InForce(settings))
    await retention.refresh()
    deleted: dict[str, tuple[int, int]] = {}
    first: Problem | None = None
    faults = 0
    async for each in sweep_channels(log, retention, Waker(log, retention, Room(log), blobs), Need.REMOVAL):
        if each.fault is not None:
            first, faults = first or each.fault, faults + 1
        elif each.deleted:
            entries, channels = deleted.get(each.rule.match, (0, 0))
            deleted[each.rule.match] = entries + each.deleted, channels + 1
    if first is not None:
        others = f"({faults} such channels; the others were trimmed)"
        if isinstance(first, Unreachable):
            raise Unreachable(f"{first.cause if blobs else 'needed for sleeping channels'} {others}")
        raise Damaged(f"{first.cause if isinstance(first, Damaged) else first.detail} {others}")
    return deleted


async def _agreed_rules(log: Log) -> Rules:
    now, sets = await rule_sets(log)
    if not sets:
        raise SetupError("no writer has recorded its rules in this Redis; start one")
    changed = await _last_change(log)
    await asyncio.sleep(max(0, min(changed + _SETTLED_MS - now, _SETTLED_MS)) / 1000)
    if await _last_change(log) > changed:
        raise SetupError("the writers' rules differ; give them one config first")
    return Rules(next(each.rules for each in sets if not each.replaced))


async def _last_change(log: Log) -> int:
    """When Redis last heard other rules from a writer than from the writer before."""
    swept = await log.primary(0).call(b"HGET", log.keys.sweep(), b"changed")
    return max(int(swept or 0), *(each.replaced for each in (await rule_sets(log))[1]))
