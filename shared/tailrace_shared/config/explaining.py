"""Which rule a channel has and why, in the config file's own words. No credential is ever shown."""

import json
from typing import Literal

from msgspec import Struct

from tailrace_shared.model.names import check_channel, matches

from . import values
from .rules import UNNAMED_ONLY, Rate, Rule
from .settings import Settings

KEYS = tuple(key for key in Rule.__struct_fields__ if key not in ("match", "burst"))
_NO_LIMIT = {
    "hibernate_after": "never",
    "keep_messages": "all",
    "keep_bytes": "all",
    "keep_for": "forever",
    "edit_for": "forever",
}

Source = Literal["rule", "defaults", "built-in"]


class Numbered(Struct):
    number: int  # from 1, in the file's order
    match: str


class Value(Struct):
    key: str
    value: str
    source: Source


class Explanation(Struct):
    channel: str
    rule: Numbered | None
    skipped: list[Numbered]  # the rules above it, none of which matches
    values: list[Value]


def explain(settings: Settings, channel: str) -> Explanation:
    """Raises a Problem for an invalid name."""
    check_channel(channel)
    skipped: list[Numbered] = []
    for index, rule in enumerate(settings.rules.all):
        numbered = Numbered(index + 1, rule.match)
        if matches(rule.match, channel):
            found = [Value(key, spell(rule, key), source_of(settings, index, key)) for key in KEYS]
            return Explanation(channel, numbered, skipped, found)
        skipped.append(numbered)
    return Explanation(channel, None, skipped, [])


def source_of(settings: Settings, index: int, key: str) -> Source:
    written = settings.written
    if key in ("keep_messages", "keep_bytes") and settings.rules.all[index].mode == "latest":
        key = "mode"  # which sets both
    if index < len(written.rules) and key in written.rules[index]:
        return "rule"
    return "defaults" if key in written.defaults else "built-in"


def spell(rule: Rule, key: str) -> str:
    value = getattr(rule, key)
    if value is None:
        return "any" if key == "client_events" else _NO_LIMIT.get(key, "none")
    if key.endswith("_url"):
        return "(set, and not shown)"  # any part of a URL may be a credential
    if isinstance(value, Rate):
        return f"{value.count}/{values.spell_duration(value.per)}"
    if isinstance(value, tuple):
        return "none" if value == UNNAMED_ONLY else json.dumps(value, ensure_ascii=False)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) or key == "keep_messages":
        return str(value)
    return values.spell_size(value) if key.endswith("_bytes") else values.spell_duration(value)
