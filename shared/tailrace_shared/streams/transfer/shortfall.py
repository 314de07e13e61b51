"""The messages of an export that readers cannot get after its import, and why.

A channel never goes back, so an import cannot put a message where its channel has already been.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from tailrace_shared.model import records
from tailrace_shared.model.transfer import Piece, Step
from tailrace_shared.streams.read.stretches import position
from tailrace_shared.streams.retention.rule_sets import RuleSet, rule_sets, spelled
from tailrace_shared.streams.scripts import load_script

from .pinned import PinnedLog

Reason = Literal["erased", "trimmed", "hidden", "expired", "retracted", "refused"]
_ABSENT, _SHOWN = load_script("lua/absent"), load_script("transfer/shown")


class _Offered:
    """One channel's messages, at 16 bytes each, until its last piece tells which of them the source kept."""

    def __init__(self) -> None:
        self.times, self.numbers = array("q"), array("q")
        self.first = 0  # the source itself has removed those before this number
        self.retracted: set[int] = set()  # by the source
        self.absent: set[int] = set()  # from the target, though it is past them
        self.in_use = False


class Shortfall:
    def __init__(self, pinned: PinnedLog) -> None:
        self.counts = Counter[Reason]()
        self.examples: dict[Reason, str] = {}  # a channel for each reason
        # Of the counts, those in channels that are in use. A mere copy may well lose what its source had
        # hidden already, and a retraction is meant to last.
        self.lost = 0
        self._pinned = pinned
        self._offered: dict[str, _Offered] = {}
        self._passed: dict[str, list[Step]] = {}
        self._rules: list[RuleSet] | None = None

    def offer(self, piece: Piece) -> None:
        offered = self._offered.setdefault(piece.channel.name, _Offered())
        for step in piece.steps:
            if _is_message(step):
                offered.times.append(step.id.ms)
                offered.numbers.append(step.id.n)
            elif step.is_entry and step.record.startswith(records.RETRACTION):
                offered.retracted.add(position(records.unpack(step.record)[1]).n)
        if piece.head is not None:
            offered.first = piece.head.n + 1 if piece.first is None else piece.first.n

    def passed_over(self, piece: Piece, steps: Sequence[Step], in_use: bool) -> None:
        """The target is past these steps. `in_use` if more than imports has written to the channel there."""
        self._passed[piece.channel.name] = [*filter(_is_message, steps)]
        self._offered[piece.channel.name].in_use |= in_use

    def refuse(self, piece: Piece) -> None:
        """For a channel's refused piece, and each one after it."""
        name = piece.channel.name
        self._passed.pop(name, None)
        earlier = self._offered.pop(name, _Offered())
        # Of the pieces before, the target may well have what it was past.
        self._count("refused", name, len(earlier.absent) + sum(map(_is_message, piece.steps)))

    async def check(self, group: int, pieces: Sequence[Piece]) -> None:
        """After these pieces, of one group, have been written."""
        pinned = self._pinned
        passed = [(p.channel.name, step) for p in pieces for step in self._passed.pop(p.channel.name, ())]
        if passed:
            streams = [pinned.keys(name.encode())[3] for name, _ in passed]
            answers = await pinned.run(group, _ABSENT, streams, [bytes(step.id) for _, step in passed])
            for (name, step), absent in zip(passed, answers, strict=True):
                if absent:
                    self._offered[name].absent.add(step.id.n)
        if ended := [p for p in pieces if p.head is not None and p.channel.name in self._offered]:
            keys = [key for piece in ended for key in pinned.keys(piece.channel.name.encode())]
            retentions = [await self._retention(piece.channel.name) for piece in ended]
            now, *answers = await pinned.run(group, _SHOWN, keys, retentions)
            for piece, answer in zip(ended, answers, strict=True):
                self._judge(piece, now, *answer)

    async def _retention(self, channel: str) -> bytes:
        """By the rules of the target's writers, if it has had any."""
        if self._rules is None:
            self._rules = [each for each in (await rule_sets(self._pinned.log))[1] if not each.replaced]
        rule = self._rules[0].rule_of(channel) if self._rules else None
        return spelled(rule) if rule else b""

    def _judge(self, piece: Piece, now: int, first: int, erased: int, shown: int) -> None:
        name, keep_for = piece.channel.name, piece.channel.keep_for
        offered = self._offered.pop(name)
        for ms, n in zip(offered.times, offered.numbers, strict=True):
            if n < offered.first or n in offered.retracted:
                continue
            reason: Reason
            if keep_for and ms < now - keep_for:
                reason = "expired"
            elif n < first:
                reason = "erased" if erased else "trimmed"
            elif n in offered.absent:
                reason = "retracted"
            elif n < shown:
                reason = "hidden"
            else:
                continue
            self._count(reason, name, 1)
            self.lost += offered.in_use and reason != "retracted"

    def _count(self, reason: Reason, channel: str, messages: int) -> None:
        if messages:
            self.counts[reason] += messages
            self.examples.setdefault(reason, channel)


def _is_message(step: Step) -> bool:
    return step.is_entry and not step.record.startswith((records.RETRACTION, records.ERASURE))
