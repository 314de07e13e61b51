"""What Redis must keep of a channel.

A reader applies the present rule alone, so a shorter rule hides messages at once. A writer also obeys the
earlier rules, which Redis remembers for `undo_seconds`, so nothing is deleted until then.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, product
from operator import attrgetter

import anyio
import msgspec
from msgspec.structs import replace

from tailrace_shared.config.rules import Rule, first_match
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.digests import digest
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

ASK_SECONDS = 1
_RULE_SETS = load_script("retention/rule_sets")
# The part of a rule that Redis remembers. An import learns `firehose` from there.
_RECORDED = ("match", "keep_messages", "keep_for", "keep_bytes", "firehose")
_NO_END = 2**50  # ms
_EARLIER_KEEP_MESSAGES = 10_000  # the default, in the releases that recorded only a digest of their rules


class RuleSet(msgspec.Struct):
    """One config's rules. Times are Redis's, in ms."""

    first_seen: int
    replaced: int  # 0 for the set in force
    rules: Sequence[Rule]


def spelled(rule: Rule, burst: int = 0, earlier: Sequence[Rule] = (), held_before: int = 0) -> bytes:
    """A retention as lua/retention.lua reads it."""
    if not (rule.keep_messages or rule.keep_bytes):
        if not rule.keep_for:
            return b""
        burst = burst if earlier else 0
    text = b"%d %d" % (burst, held_before)
    for each in (rule, *earlier):
        text += b" %d/%d/%d" % (each.keep_messages or 0, each.keep_bytes or 0, each.keep_for or 0)
    return text


def _keeps(rule: Rule) -> tuple[int, int, int]:
    """0 is no limit."""
    return rule.keep_messages or 0, rule.keep_for or 0, rule.keep_bytes or 0


def _digest_of(rules: Iterable[Rule]) -> bytes:
    return digest(*(repr((rule.match, _keeps(rule))).encode() for rule in rules))


def _earlier_digests(rules: Sequence[Rule]) -> bytes:
    """The digests that an earlier release may have left for this config, given its other default."""
    readings = [
        [rule] if rule.keep_messages else [replace(rule, keep_messages=_EARLIER_KEEP_MESSAGES), rule]
        for rule in rules
    ]
    return b" ".join(map(_digest_of, [rules, *islice(product(*readings), 256)]))


async def rule_sets(
    log: Log, own: Sequence[Rule] = (), undo: int = _NO_END, digests: bytes = b""
) -> tuple[int, list[RuleSet]]:
    """Put `own` in force, and forget sets replaced `undo` ms ago. Returns Redis's time and the sets."""
    line = msgspec.json.encode(list(map(_recorded, own))) if own else b""
    now, *sets = await log.primary(0).run(_RULE_SETS, (log.keys.sweep(),), (line, undo, digests))
    return now, [RuleSet(seen, replaced, _decode_rules(text)) for seen, replaced, text in sets]


def _recorded(rule: Rule) -> tuple[object, ...]:
    """Without a firehose, the line is the one that earlier releases write."""
    fields: tuple[object, ...] = attrgetter(*_RECORDED)(rule)
    return fields if rule.firehose else fields[:-1]


def _decode_rules(line: bytes) -> list[Rule]:
    return [Rule(**dict(zip(_RECORDED, fields, strict=False))) for fields in msgspec.json.decode(line)]


class Retention:
    """What a writer trims by: its own rules, and the earlier ones whose undo period is not over.

    New settings count only once Redis has recorded them, since that starts the old rules' undo period.
    """

    def __init__(self, log: Log, in_force: InForce) -> None:
        self.asked = asyncio.Event()  # Redis has been asked for the earlier rules, whatever came of it
        self.recorded = asyncio.Event()  # Redis has answered
        self._due = asyncio.Event()
        self._log = log
        self._in_force = in_force
        self.adopt(in_force.settings, [RuleSet(0, 1, [Rule("*")])])  # until Redis answers, keep everything

    def adopt(self, settings: Settings, sets: list[RuleSet]) -> None:
        self._settings, self.sets = settings, sets
        self.digest = _digest_of(settings.rules.all)
        self.is_limited = any(any(_keeps(rule)) for rule in settings.rules.all)
        self.of = lru_cache(maxsize=4096)(self._of)
        # With no earlier rules, a retention follows from the rule alone. Hashing a rule would be slow.
        rules = () if any(each.replaced for each in sets) else settings.rules.all
        self._by_rule = {id(rule): spelled(rule, self._burst(rule)) for rule in rules}

    def for_append(self, channel: bytes, rule: Rule) -> bytes:
        """Like `of`, given the rule that the channel had when its message was accepted."""
        if (retention := self._by_rule.get(id(rule))) is not None:
            return retention
        if (new := self._in_force.settings) is not self._settings and new.digest != self._settings.digest:
            return b""  # the old rules may keep less, and the new ones have no undo period yet
        return self.of(channel) if rule.keep_messages or rule.keep_for or rule.keep_bytes else b""

    async def run(self) -> None:
        await self._log.opened.wait()
        while True:
            self._due.clear()
            with self._log.reporting(Unavailable):
                await self.refresh()
            self.asked.set()
            with anyio.move_on_after(ASK_SECONDS):
                await self._due.wait()

    def hurry(self) -> None:
        """The settings have changed, and are to be recorded now."""
        self._due.set()

    async def refresh(self) -> None:
        settings = self._in_force.settings
        digests = self.digest if self.recorded.is_set() else _earlier_digests(settings.rules.all)
        _, sets = await rule_sets(self._log, settings.rules.all, settings.limits.undo_seconds * 1000, digests)
        self.recorded.set()
        if sets != self.sets or settings is not self._settings:
            self.adopt(settings, sets)

    def rule_of(self, channel: bytes) -> Rule | None:
        return first_match(self._settings.rules.all, channel.decode(errors="replace"))

    def undo_ends(self, channel: bytes, rule: Rule) -> int:
        """When the first of the messages that `rule` hides may be deleted, by Redis's clock."""
        longer, unknown = self._earlier(channel, rule)
        return min(longer.values() or unknown.values(), default=0) + self._settings.limits.undo_seconds * 1000

    def _of(self, channel: bytes, bursts: bool = True) -> bytes:
        """The retention to trim a channel by. A channel that no rule matches keeps everything."""
        if (rule := self.rule_of(channel)) is None:
            return b""
        longer, unknown = self._earlier(channel, rule)
        return spelled(rule, self._burst(rule) if bursts else 0, list(longer), max(unknown, default=0))

    def _burst(self, rule: Rule) -> int:
        """Nobody reads a latest channel's replaced values, so none is kept for a burst."""
        return self._settings.limits.burst_seconds * 1000 if rule.mode == "log" else 0

    def _earlier(self, channel: bytes, present: Rule) -> tuple[dict[Rule, int], dict[int, int]]:
        """The earlier rules that may keep more, and the times until which the channel had no known rule.

        Each maps to the time at which its undo period began.
        """
        longer: dict[Rule, int] = {}
        unknown: dict[int, int] = {}
        name, ruled = channel.decode(errors="replace"), False
        for index, each in enumerate(self.sets):
            if not each.replaced:
                continue
            if (rule := first_match(each.rules, name)) is not None:
                ruled = True
                limits = zip(_keeps(rule), _keeps(present), strict=True)
                if any(new and not 0 < old <= new for old, new in limits):
                    longer[rule] = max(each.replaced, longer.get(rule, 0))
            elif not ruled and index + 1 < len(self.sets):
                # Not `replaced`, which moves on for as long as a rollout leaves one old writer running.
                unknown[self.sets[index + 1].first_seen] = each.replaced
        return longer, unknown
