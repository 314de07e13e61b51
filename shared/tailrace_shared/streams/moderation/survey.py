"""What the log knows of channels' info."""

import asyncio
from collections.abc import Sequence
from typing import Any

from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.rules import Rules
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.hibernation.showing import Showing
from tailrace_shared.model.positions import parse_position
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import Sleeping, for_each
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

_SURVEY = load_script("moderation/survey")


async def stored_info(
    log: Log, rules: Rules, channels: Sequence[str], may_overcount: bool = False
) -> list[ChannelInfo]:
    """The channels' info, without their subscribers.

    With `may_overcount`, a sleeping channel counts all that it holds if the store cannot tell what it shows.
    """
    infos = [ChannelInfo(channel) for channel in channels]
    asleep: list[tuple[ChannelInfo, list[Any]]] = []

    async def fill(group: int, some: list[ChannelInfo]) -> None:
        keys = [key for info in some for key in log.keys.of(info.channel.encode())]
        answers = await log.primary(group).run(
            _SURVEY, keys, [spelled(rules.of(each.channel)) for each in some]
        )
        for info, answer in zip(some, answers, strict=True):
            if isinstance(answer[0], list):
                asleep.append((info, answer))
                continue
            messages, last, in_use = answer
            info.messages, info.in_use = messages, bool(in_use)
            info.head = parse_position(last.decode()) if last else None

    async def fill_asleep(each: tuple[ChannelInfo, list[Any]]) -> None:
        info, (facts, recent) = each
        sleeping = Sleeping(log, info.channel.encode(), facts, rules.of(info.channel))
        info.head = sleeping.head.id
        try:
            info.messages = await sleeping.ask(lambda showing: showing.count(sleeping.head.unstored))
            info.in_use = info.messages > 0 or (bool(recent) and not await sleeping.ask(Showing.is_erased))
        except Unreachable:
            if not may_overcount:
                raise
            info.messages, info.in_use = sleeping.head.asleep.messages, True

    async def attempt() -> None:
        groups = log.grouped(infos, lambda info: info.channel.encode())
        await asyncio.gather(*(fill(group, some) for group, some in groups.items()))

    await log.with_retries(attempt)
    await for_each(fill_asleep, asleep)
    return infos
