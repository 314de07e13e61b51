"""What Redis must keep of a channel.

A reader applies the present rule alone, so a shorter rule hides messages at once. A writer also obeys the
earlier rules, which Redis remembers for `undo_seconds`, so nothing is deleted until then.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, product

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import matches
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

ASK_SECONDS = 1
_RULE_SETS = load_script("retention/rule_sets")
_NO_END = 2**50  # ms
_EARLIER_KEEP_MESSAGES = 10_000  # the default, in the releases that recorded only a digest of their rules


class Kept(Struct, frozen=True, array_like=True):
    """The part of a rule that Redis remembers."""

    match: str
    keep_messages: int | None = None
    keep_for: int | None = None
    keep_bytes: int | None = None

    @property
    def limits(self) -> tuple[int, int, int]:
        """0 is no limit."""
        return self.keep_messages or 0, self.keep_for or 0, self.keep_bytes or 0

    def may_exceed(self, other: "Kept") -> bool:
        return any(
            theirs and not 0 < ours <= theirs for ours, theirs in zip(self.limits, other.limits, strict=True)
        )


class RuleSet(Struct, frozen=True):
    """One config's rules. Times are Redis's, in ms."""

    first_seen: int
    replaced: int  # 0 for the set in force
    rules: tuple[Kept, ...]

    @classmethod
    def of(cls, settings: Settings) -> "RuleSet":
        rules = settings.rules.all
        return cls(0, 0, tuple(Kept(r.match, r.keep_messages, r.keep_for, r.keep_bytes) for r in rules))

    def rule_of(self, channel: str) -> Kept | None:
        return next((rule for rule in self.rules if matches(rule.match, channel)), None)


def spelled(rule: Rule | Kept, burst: int = 0, earlier: Sequence[Kept] = (), held_before: int = 0) -> bytes:
    """A retention as lua/retention.lua reads it."""
    if not (rule.keep_messages or rule.keep_bytes):
        if not rule.keep_for:
            return b""
        burst = burst if earlier else 0
    text = b"%d %d" % (burst, held_before)
    for each in (rule, *earlier):
        text += b" %d/%d/%d" % (each.keep_messages or 0, each.keep_bytes or 0, each.keep_for or 0)
    return text


def digest_of(rules: Iterable[Kept]) -> bytes:
    return digest(*(repr((rule.match, rule.limits)).encode() for rule in rules))


def _earlier_digests(rules: Sequence[Kept]) -> bytes:
    """The digests that the same config may have had. A rule with no limit may have had the default."""
    readings = [
        [rule] if rule.keep_messages else [replace(rule, keep_messages=_EARLIER_KEEP_MESSAGES), rule]
        for rule in rules
    ]
    return b" ".join(map(digest_of, [rules, *islice(product(*readings), 256)]))


async def rule_sets(
    log: Log, own: RuleSet | None = None, wait: int = _NO_END, digests: bytes = b""
) -> tuple[int, list[RuleSet]]:
    """Put `own` in force, and forget sets replaced `wait` ms ago. Returns Redis's time and the sets."""
    line = b"" if own is None else msgspec.json.encode(own.rules)
    now, *sets = await log.primary(0).run(_RULE_SETS, (log.keys.sweep(),), (line, wait, digests))
    return now, [
        RuleSet(seen, gone, msgspec.json.decode(text, type=tuple[Kept, ...])) for seen, gone, text in sets
    ]


class Retention:
    """What a writer trims by: its own rules, and the earlier ones whose undo period is not over.

    New settings count only once Redis has recorded them, since that starts the old rules' undo period.
    """

    def __init__(self, log: Log, in_force: InForce) -> None:
        self.asked = asyncio.Event()  # Redis has been asked once, whatever came of it
        self.recorded = asyncio.Event()  # and has answered
        self._log = log
        self._in_force = in_force
        self.adopt(in_force.settings, [RuleSet(0, 1, (Kept("*"),))])  # until Redis answers, nothing may go

    def adopt(self, settings: Settings, sets: list[RuleSet]) -> None:
        self._settings, self._own, self.sets = settings, RuleSet.of(settings), sets
        self.digest = digest_of(self._own.rules)
        self.is_limited = any(any(rule.limits) for rule in self._own.rules)
        self.of = lru_cache(maxsize=4096)(self._of)

    async def run(self) -> None:
        await self._log.opened.wait()
        while True:
            with self._log.reporting(Unavailable):
                await self.refresh()
            self.asked.set()
            await asyncio.sleep(ASK_SECONDS)

    async def refresh(self) -> None:
        settings = self._in_force.settings
        digests = self.digest if self.recorded.is_set() else _earlier_digests(self._own.rules)
        _, sets = await rule_sets(
            self._log, RuleSet.of(settings), settings.limits.undo_seconds * 1000, digests
        )
        self.recorded.set()
        if sets != self.sets or settings is not self._settings:
            self.adopt(settings, sets)

    def rule_of(self, channel: bytes) -> Kept | None:
        return self._own.rule_of(channel.decode(errors="replace"))

    def wait_ends(self, channel: bytes) -> int:
        """When the first of the channel's hidden messages may be deleted, by Redis's clock."""
        longer, unknown = self._waiting(channel)
        return min(longer.values() or unknown.values(), default=0) + self._settings.limits.undo_seconds * 1000

    def _of(self, channel: bytes, bursts: bool = True) -> bytes:
        """The retention to trim a channel by. A channel that no rule matches keeps everything."""
        if (rule := self.rule_of(channel)) is None:
            return b""
        longer, unknown = self._waiting(channel)
        burst = self._settings.limits.burst_seconds * 1000 if bursts else 0
        return spelled(rule, burst, list(longer), max(unknown, default=0))

    def _waiting(self, channel: bytes) -> tuple[dict[Kept, int], dict[int, int]]:
        """The earlier rules that may keep more, and the times until which the channel had no known rule.

        Each comes with the time at which its undo period began.
        """
        longer: dict[Kept, int] = {}
        unknown: dict[int, int] = {}
        name, present, ruled = channel.decode(errors="replace"), self.rule_of(channel), False
        for index, each in enumerate(self.sets):
            if not each.replaced or present is None:
                continue
            if (rule := each.rule_of(name)) is not None:
                ruled = True
                if rule.may_exceed(present):
                    longer[rule] = max(each.replaced, longer.get(rule, 0))
            elif not ruled and index + 1 < len(self.sets):
                # Not `replaced`, which moves on for as long as a rollout leaves one old writer running.
                unknown[self.sets[index + 1].first_seen] = each.replaced
        return longer, unknown
