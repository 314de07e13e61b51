"""How many messages channels show, and their last IDs."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.hibernation.showing import Showing
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import Sleeping, for_each
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

_ERASURE_BYTES = 3  # of ERASURE in lua/channel.lua
_DESCRIBE = load_script("moderation/describe")


class Description(NamedTuple):
    messages: int
    last_id: str | None  # None for a channel that was never used, or is forgotten
    erased: bool


async def describe(log: Log, rules: Mapping[bytes, Rule]) -> dict[bytes, Description]:
    """Both are by channel. Each group gets one call, and all the calls are out at once."""
    found: dict[bytes, Description] = {}
    asleep: dict[bytes, Sleeping] = {}

    async def ask(group: int, channels: list[bytes]) -> None:
        keys = [key for channel in channels for key in log.keys.of(channel)]
        answers = await log.primary(group).run(_DESCRIBE, keys, [spelled(rules[each]) for each in channels])
        for channel, answer in zip(channels, answers, strict=True):
            if isinstance(answer[0], list):
                asleep[channel] = Sleeping(log, channel, answer[0], rules[channel])
            else:
                found[channel] = Description(answer[0], answer[1].decode() or None, bool(answer[2]))

    async def count(channel: bytes) -> None:
        sleeping = asleep.pop(channel)
        messages, head = await sleeping.ask(Showing.count), sleeping.head
        found[channel] = Description(messages, str(head.id), not messages and head.largest <= _ERASURE_BYTES)

    async def attempt() -> None:
        await asyncio.gather(*(ask(group, some) for group, some in log.grouped(rules, bytes).items()))

    await log.with_retries(attempt)
    await for_each(count, list(asleep))
    return found
