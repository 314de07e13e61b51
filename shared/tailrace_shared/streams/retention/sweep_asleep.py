"""The sweep over every channel. A sleeping one is woken only if it holds something that must go."""

import time
from collections.abc import AsyncIterator
from functools import partial

import structlog

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.errors import Damaged, Full, Unavailable
from tailrace_shared.model.hibernation.showing import Keeps, Showing
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.hibernation.waker import DamagedObject, Need, Waker
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import Sleeping, for_each

from .rule_sets import Retention
from .sweep import CHANNELS_A_CALL, Pace, Swept, apply_rules, scan_channels

logger = structlog.get_logger()

_TENDING_REST = 1  # since most of that time is the store's, and not Redis's
_SHUNNED_SECONDS = 60  # after a slow fault of the store, or each channel would wait for its own timeout
_UNTRIMMED: dict[type[Problem], tuple[str, str]] = {  # why, and the fix
    DamagedObject: (
        "its object is damaged",
        "restore the object, or run `tailrace trim` to make its gap permanent",
    ),
    Full: ("Redis has no room to wake it", "raise maxmemory"),
}


async def sweep_channels(
    log: Log, retention: Retention, waker: Waker, need: Need = Need.SWEEP
) -> AsyncIterator[Swept]:
    """Apply the rules to every stored channel. A channel may come twice."""
    away: tuple[Unreachable, float] | None = None

    async def tend(each: Swept) -> None:
        nonlocal away
        began = time.monotonic()
        try:
            if away and began < away[1]:
                each.fault = away[0]
            elif await _judge(log, retention, each):
                async with waker.briefly(each.channel, need, can_wait=True):
                    for awake in await apply_rules(log, retention, [each.channel]):
                        each.deleted, each.hidden, each.fault = awake.deleted, awake.hidden, awake.fault
        except Problem as problem:
            if isinstance(problem, Unavailable) and not isinstance(problem, Damaged):
                raise
            each.fault = problem.with_traceback(None)
            if known := _UNTRIMMED.get(type(problem)):
                what, name = f"a sleeping channel is not trimmed, because {known[0]}", each.channel
                logger.warning(what, channel=name.decode(errors="replace"), fix=known[1], every=10)
            if isinstance(problem, Unreachable) and time.monotonic() - began > 1:
                away = problem, time.monotonic() + _SHUNNED_SECONDS

    pace = Pace()
    async for names in scan_channels(log, CHANNELS_A_CALL, rest=0):
        swept = await apply_rules(log, retention, names)
        await pace.rest()
        if asleep := [each for each in swept if each.asleep]:
            tending = Pace(_TENDING_REST)
            await for_each(tend, asleep)
            await tending.rest()
            pace = Pace()
        for each in swept:
            yield each


async def _judge(log: Log, retention: Retention, each: Swept) -> bool:
    """Whether the channel has entries to delete. If not, this counts its hidden messages."""
    if not (text := retention.of(each.channel)):
        return False
    burst, held_before, *rules = text.split()
    limits = [map(int, rule.split(b"/")) for rule in rules]
    keeps = [Keeps(messages, size, ms, int(burst)) for messages, size, ms in limits]
    now, _, born, *_ = each.asleep
    sleeping = Sleeping(log, each.channel, each.asleep, each.rule)
    is_due, each.hidden = await sleeping.ask(partial(_weigh, keeps, born >= int(held_before), now))
    return is_due


def _weigh(keeps: list[Keeps], is_bound: bool, now: int, any_showing: Showing) -> tuple[bool, int]:
    """As sweep.lua does for a channel that is awake. The present rule is the first."""
    view = any_showing.view
    present, *earlier = (Showing(view, each, now) for each in keeps)
    if present.is_shown(view.first):
        return False, 0
    if not is_bound or any(each.is_shown(view.first) for each in earlier):
        return False, view.head.asleep.messages - present.count()
    return not present.is_offered(view.first), 0
