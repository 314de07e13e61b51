"""The messages of an export that readers cannot get after its import, and why.

A channel's IDs only grow, so an import cannot add a message that is older than the target's head.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from tailrace_shared.config.rules import NO_RULE
from tailrace_shared.model import records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.showing import Showing
from tailrace_shared.model.positions import Position, position
from tailrace_shared.model.transfer import Chunk, Step
from tailrace_shared.streams.read.sleeping import Sleeping
from tailrace_shared.streams.retention.rule_sets import spelled
from tailrace_shared.streams.scripts import load_script

from .pinned import PinnedLog
from .sleeping import SleepingChannels

Reason = Literal["erased", "trimmed", "hidden", "expired", "retracted", "refused", "damaged"]
_NONE = 2**51  # as in shown.lua
_GONE, _SHOWN = load_script("transfer/gone"), load_script("transfer/shown")


class _Offered:
    """One channel's messages, at 16 bytes each, until its last chunk tells which of them the source kept."""

    def __init__(self) -> None:
        self.times, self.numbers = array("q"), array("q")
        self.retracted: set[int] = set()  # by the source
        self.absent: set[int] = set()  # from the target, though its head is past them
        self.damaged: set[int] = set()  # in a part of the target's object that cannot be read
        self.in_use = False  # something other than an import has appended to the target's channel


class Unrestored:
    def __init__(self, pinned: PinnedLog, stored: SleepingChannels) -> None:
        self.counts = Counter[Reason]()
        self.examples: dict[Reason, str] = {}  # a channel for each reason
        # The messages that make the import fail. Retracted ones do not, since a retraction is meant to last.
        # Nor do those of a channel that is only a copy, which may drop what its source had already hidden.
        self.lost = 0
        self._pinned = pinned
        self._stored = stored
        self._offered: dict[str, _Offered] = {}
        self._passed: list[tuple[str, Step]] = []  # messages for `check` to look for in the target

    def offer(self, chunk: Chunk) -> None:
        offered = self._offered.setdefault(chunk.channel.name, _Offered())
        for step in chunk.steps:
            if step.is_message:
                offered.times.append(step.id.ms)
                offered.numbers.append(step.id.n)
            elif step.record.startswith(records.RETRACTION):
                offered.retracted.add(position(records.unpack(step.record)[1]).n)

    def passed_over(self, chunk: Chunk, steps: Sequence[Step], in_use: bool) -> None:
        """Note steps that are not written, because the target's head is past them."""
        self._passed += [(chunk.channel.name, step) for step in steps if step.is_message]
        self._offered[chunk.channel.name].in_use |= in_use

    def refuse(self, chunk: Chunk) -> None:
        """Count a channel's refused chunk, or one that follows it."""
        name = chunk.channel.name
        earlier = self._offered.pop(name, _Offered())
        # Of the earlier chunks, only the messages that the target is known to lack are counted.
        self._count("refused", name, len(earlier.absent) + sum(step.is_message for step in chunk.steps))

    async def check(self, group: int, chunks: Sequence[Chunk]) -> None:
        """Count what the target lacks of these chunks, which are of one group and have been written."""
        pinned, offered = self._pinned, self._offered
        passed, self._passed = self._passed, []
        if passed:
            named = (pinned.log.keys.of(name.encode()) for name, _ in passed)
            pairs = [key for each in named for key in (each.state, each.stream)]
            answers = await pinned.run(group, _GONE, pairs, [bytes(step.id) for _, step in passed])
            asleep: dict[tuple[str, bytes], list[Position]] = {}
            for (name, step), absent in zip(passed, answers, strict=True):
                if absent and name in offered:  # a refused channel is no longer among the offered
                    if isinstance(absent, bytes):
                        asleep.setdefault((name, absent), []).append(step.id)
                    else:
                        offered[name].absent.add(step.id.n)
            for (name, field), ids in asleep.items():
                lacking, lost = await self._stored.lacking(name.encode(), Asleep.parse(field), ids)
                offered[name].absent.update(lacking)
                offered[name].damaged.update(lost)
        if ended := [chunk for chunk in chunks if chunk.head is not None and chunk.channel.name in offered]:
            keys = [key for chunk in ended for key in pinned.log.keys.of(chunk.channel.name.encode())]
            retentions = [await self._retention(chunk.channel.name) for chunk in ended]
            now, *answers = await pinned.run(group, _SHOWN, keys, retentions)
            for chunk, answer in zip(ended, answers, strict=True):
                if len(answer) == 1:
                    answer = await self._oldest_asleep(chunk.channel.name, answer[0])
                self._judge(chunk, now, *answer)

    async def _oldest_asleep(self, channel: str, facts: list[Any]) -> tuple[int, bool, int]:
        """What shown.lua says of a channel that is awake."""
        name, rule = channel.encode(), await self._pinned.rule_of(channel)
        sleeping = Sleeping(self._pinned.log, name, facts, rule or NO_RULE)
        if (head := sleeping.head).expired:
            return _NONE, False, _NONE
        shown = await sleeping.ask(Showing.oldest_shown)
        erased = await self._stored.starts_erased(name, head.asleep)
        return position(head.asleep.first_id.encode()).n, erased, shown.n if shown else _NONE

    async def _retention(self, channel: str) -> bytes:
        """The channel's retention by the rules that the target's writers have stored, if any."""
        rule = await self._pinned.rule_of(channel)
        return spelled(rule) if rule else b""

    def _judge(self, chunk: Chunk, now: int, first: int, erased: int, shown: int) -> None:
        name, keep_for = chunk.channel.name, chunk.channel.keep_for
        offered = self._offered.pop(name)
        for ms, n in zip(offered.times, offered.numbers, strict=True):
            if chunk.first is None or n < chunk.first.n or n in offered.retracted:
                continue  # the source itself had removed it
            reason: Reason
            if keep_for and ms < now - keep_for:
                reason = "expired"
            elif n < first:
                reason = "erased" if erased else "trimmed"
            elif n in offered.damaged:
                reason = "damaged"
            elif n in offered.absent:
                reason = "retracted"
            elif n < shown:
                reason = "hidden"
            else:
                continue
            self._count(reason, name, 1)
            self.lost += reason == "damaged" or (offered.in_use and reason != "retracted")

    def _count(self, reason: Reason, channel: str, messages: int) -> None:
        if messages:
            self.counts[reason] += messages
            self.examples.setdefault(reason, channel)
