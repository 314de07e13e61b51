"""Channel rules: who may read and post, and how long messages stay."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from tailrace_shared.model.names import check_channel, matches
from tailrace_shared.model.problems import Problem, quoted

from .limits import KIB

UNNAMED_ONLY = (None,)  # the event name of a post that has none


class Rate(Struct, frozen=True):
    count: int
    per: int  # milliseconds


class Rule(Struct, frozen=True):
    """Times are in milliseconds, and None is no limit."""

    match: str
    subscribe: Literal["anyone", "token"] = "token"
    publish: Literal["backend", "token", "anyone"] = "backend"
    keep_messages: int | None = None
    keep_for: int | None = None
    dedupe_for: int = 600_000
    client_events: tuple[str | None, ...] | None = UNNAMED_ONLY
    rate_limit: Rate | None = Rate(60, 60_000)
    filter_url: str | None = None
    filter_timeout: int = 3000
    filter_failure: Literal["refuse", "allow"] = "refuse"
    keep_bytes: int | None = None
    post_bytes: int = 64 * KIB  # the config lowers it to `message_bytes`
    burst: int = 0  # the config's `[limits] burst_seconds`
    firehose: bool = False
    authors_may: tuple[str, ...] = ()  # of "edit" and "retract"
    edit_for: int | None = None  # from the time when the message was stored
    mode: Literal["log", "latest"] = "log"  # for "latest" the config sets `keep_messages` and `burst`
    signals: tuple[str, ...] = ()  # the names that clients may send
    signal_rate: Rate | None = Rate(5, 1000)
    presence: Literal["none", "count", "members"] = "none"
    hibernate_after: int | None = None


NO_RULE = Rule("*")  # for a channel whose rule was removed: it keeps everything, and lets no client write


def first_match(rules: Sequence[Rule], channel: str) -> Rule | None:
    for rule in rules:
        if matches(rule.match, channel):
            return rule
    return None


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.all = rules
        self.of = lru_cache(maxsize=4096)(self._of)
        self.for_backend = lru_cache(maxsize=4096)(self._for_backend)

    def __reduce__(self) -> tuple[object, ...]:
        return Rules, (self.all,)  # for a worker, without the caches

    def covers(self, channel: str) -> bool:
        return first_match(self.all, channel) is not None

    def _for_backend(self, channel: str) -> Rule:
        """The rule to read and moderate by, since a channel's messages outlive its rule."""
        return first_match(self.all, check_channel(channel)) or NO_RULE

    def _of(self, channel: str) -> Rule:
        """Raises for an invalid name, and for one that no rule matches."""
        if (rule := first_match(self.all, check_channel(channel))) is None:
            raise no_rule(channel)
        return rule


def no_rule(channel: str) -> Problem:
    return Problem("no_rule", f"no rule in the config matches the channel {quoted(channel)}")
