"""What a set of rules would delete of all that Redis holds. This only reads, and is paced like the sweep."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.rules import NO_RULE, Rule, first_match
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.model.hibernation.showing import Showing
from tailrace_shared.model.problems import SetupError
from tailrace_shared.streams.keys import KNOWN_FORMATS
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import Sleeping, for_each
from tailrace_shared.streams.scripts import load_script

from .rule_sets import rule_sets, spelled
from .sweep import scan_channels

_KEYS_A_SCAN = 400
_CHANNELS_A_CALL = 40
_FORECAST = load_script("retention/forecast")


class Loss(Struct):
    messages: int = 0
    hidden: int = 0  # of those, by the rules in force
    channels: int = 0


class Forecast(Struct):
    losses: dict[str, Loss] = {}  # by the rule's match
    unmatched: int = 0  # stored channels that no rule matches
    damaged: list[bytes] = []  # channels that could not be counted
    asleep: int = 0  # channels that only their objects could tell of, and no store was given


async def open_to_read(address: RedisAddress, prefix: str) -> Log:
    """Unlike `Log.open`, this stores nothing."""
    log = Log(address, prefix, None)
    await log.topology.refresh()
    version, partitions = await log.primary(0).call(b"HMGET", log.keys.metas[0], b"version", b"partitions")
    if version is None:
        raise SetupError(f"this Redis has nothing under the prefix {prefix!r}")
    if version not in KNOWN_FORMATS or not (partitions or b"").isdigit():
        raise SetupError(
            f"the data under the prefix {prefix!r} is in a format that this release does not know"
        )
    log = Log(address, prefix, int(partitions))
    await log.topology.refresh()
    return log


async def forecast(log: Log, rules: Sequence[Rule], has_store: bool = False) -> Forecast:
    """`has_store` says that `log.parts` has one, whose faults then end the count."""
    present = next((each.rules for each in (await rule_sets(log))[1] if not each.replaced), ())
    found, seen = Forecast(), set[bytes]()
    async for names in scan_channels(log, _KEYS_A_SCAN):
        by_partition = defaultdict[int, list[tuple[bytes, Rule]]](list)
        for name in set(names) - seen:
            seen.add(name)
            if (rule := first_match(rules, name.decode(errors="replace"))) is None:
                found.unmatched += 1
            elif spelled(rule):
                by_partition[log.keys.partition(name)].append((name, rule))
        for partition, some in by_partition.items():
            for at in range(0, len(some), _CHANNELS_A_CALL):
                await _count(log, partition, some[at : at + _CHANNELS_A_CALL], present, found, has_store)
    return found


async def _count(
    log: Log,
    partition: int,
    some: list[tuple[bytes, Rule]],
    present: Sequence[Rule],
    found: Forecast,
    has_store: bool,
) -> None:
    keys: list[bytes] = []
    retentions: list[bytes] = []
    for name, rule in some:
        keys += log.keys.of(name)
        retentions += spelled(rule), spelled(_rule_of(present, name))
    answers = await log.primary(partition).run(_FORECAST, keys, retentions)

    async def count_asleep(index: int) -> None:
        (name, rule), [facts], answers[index] = some[index], answers[index], [0, 0]
        try:
            if lost := await _not_shown(log, name, facts, rule):
                answers[index] = lost, min(lost, await _not_shown(log, name, facts, _rule_of(present, name)))
        except Unreachable:
            if has_store:
                raise
            found.asleep += 1

    await for_each(count_asleep, [at for at, each in enumerate(answers) if isinstance(each[0], list)])
    for (name, rule), answer in zip(some, answers, strict=True):
        if isinstance(answer, bytes):
            found.damaged.append(name)
        elif answer[0]:
            loss = found.losses.setdefault(rule.match, Loss())
            loss.messages += answer[0]
            loss.hidden += answer[1]
            loss.channels += 1


def _rule_of(rules: Sequence[Rule], name: bytes) -> Rule:
    return first_match(rules, name.decode(errors="replace")) or NO_RULE


async def _not_shown(log: Log, name: bytes, facts: list[Any], rule: Rule) -> int:
    """As in forecast.lua. The state tells, unless the rule's limit falls among the channel's entries."""
    sleeping = Sleeping(log, name, facts, rule)
    return 0 if sleeping.head.expired else sleeping.head.asleep.messages - await sleeping.ask(Showing.count)
