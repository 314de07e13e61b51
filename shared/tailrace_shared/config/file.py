"""The config file: rules, limits and locations, in TOML. Anything unknown or wrong stops start-up by name."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tailrace_shared.model.names import check_event, covers
from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.text import decode

from . import files, values
from .limits import ENVELOPE_BYTES, MOST_MESSAGE_BYTES, Limits
from .locations.reading import read_locations
from .outline import outline
from .rules import UNNAMED_ONLY, Rate, Rule, Rules
from .settings import FIREHOSE_KEEP_FOR, Settings, Written
from .tables import Readers, read_table
from .webhooks import read_webhooks


def _event_names(value: object) -> tuple[str | None, ...]:
    if str(value).strip().lower() == "none":
        return UNNAMED_ONLY
    if not isinstance(value, list):
        raise ValueError('it must be a list such as ["comment"], "none"')
    return tuple(check_event(values.text(name)) for name in value)


def _signal_names(value: object) -> tuple[str | None, ...]:
    if str(value).strip().lower() == "none":
        return ()
    if not isinstance(value, list):
        raise ValueError('it must be a list such as ["typing"], or "none"')
    return _event_names(value)


def _rate(value: object) -> Rate:
    count, _, period = (part.strip() for part in str(value).partition("/"))
    try:
        return Rate(values.count(count), values.duration(period if period[:1].isdigit() else f"1{period}"))
    except ValueError:
        raise ValueError('it must be a number and a time, such as "10/1m"') from None


_RULE: Readers = {
    "match": values.pattern,
    "subscribe": values.one_of("anyone", "token"),
    "publish": values.one_of("backend", "token", "anyone"),
    "keep_messages": values.unless("all", values.count),
    "keep_for": values.unless("forever", values.duration),
    "keep_bytes": values.unless("all", values.size),
    "dedupe_for": values.duration,
    "client_events": values.unless("any", _event_names),
    "post_bytes": values.size,
    "rate_limit": values.unless("none", _rate),
    "filter_url": values.unless("none", values.http_url),
    "filter_timeout": values.duration,
    "filter_failure": values.one_of("refuse", "allow"),
    "firehose": values.switch,
    "authors_may": values.list_of(values.one_of("edit", "retract")),
    "edit_for": values.unless("forever", values.duration),
    "mode": values.one_of("log", "latest"),
    "signals": _signal_names,
    "signal_rate": values.unless("none", _rate),
    "presence": values.one_of("none", "count", "members"),
    "hibernate_after": values.unless("never", values.duration),
}
_LIMITS: Readers = {
    **{name: values.size if name.endswith("_bytes") else values.count for name in Limits.__struct_fields__},
    "burst_seconds": values.count_or_zero,
    "undo_seconds": values.count_or_zero,
    "deflate_bytes_per_second": values.unless("off", values.size),
}
_FIREHOSE: Readers = {"keep_for": values.duration}
_TABLES: Readers = dict.fromkeys(
    ("channels", "defaults", "firehose", "limits", "locations", "webhooks"), lambda value: value
)


def load_config(path: Path) -> Settings:
    try:
        return parse_config(decode(files.read(path)))
    except OSError as error:
        raise SetupError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SetupError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def parse_config(text: str) -> Settings:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"not valid TOML: {error}{_odd_character(text, str(error))}") from None
    except (RecursionError, ValueError):
        raise SetupError("not valid TOML: a value is nested too deeply, or a number is too long") from None
    top = read_table(document, _TABLES, "the top level")
    tables = top.get("channels")
    if not isinstance(tables, list) or not tables:
        raise SetupError('it needs at least one rule: a line [[channels]], then a line such as match = "*"')
    limits = _limits(given_limits := read_table(top.get("limits", {}), _LIMITS, "[limits]"))
    defaults = read_table(top.get("defaults", {}), _RULE, "[defaults]")
    if "match" in defaults:
        raise SetupError("[defaults] cannot have a match; give each [[channels]] its own")
    rules, keys = [], []
    for number, table in enumerate(tables, 1):
        fields = read_table(table, _RULE, f"rule {number}")
        if "match" not in fields:
            raise SetupError(f'rule {number} has no match; add a line such as match = "comments:*"')
        rule = Rule(**defaults | fields, burst=limits.burst_seconds * 1000)
        if rule.mode == "latest":
            rule = _as_latest(rule, fields if "mode" in fields else defaults | fields, number)
        rules.append(replace(rule, post_bytes=min(rule.post_bytes, limits.message_bytes)))
        keys.append(frozenset(fields))
    _check_order(rules)
    firehose = read_table(top.get("firehose", {}), _FIREHOSE, "[firehose]")
    return Settings(
        Rules(rules),
        limits,
        locations=read_locations(top.get("locations", [])),
        firehose_keep_for=firehose.get("keep_for", FIREHOSE_KEEP_FOR),
        webhooks=read_webhooks(top.get("webhooks", []), rules),
        written=Written(
            keys,
            frozenset(defaults),
            frozenset(given_limits),
            frozenset(firehose),
            outline(text),
        ),
    )


def _as_latest(rule: Rule, given: dict[str, Any], number: int) -> Rule:
    """`given` leaves out the defaults if the rule itself has the mode, since its own value wins."""
    for key, agrees in ("keep_messages", 1), ("keep_bytes", None):
        if given.get(key, agrees) != agrees:
            raise SetupError(
                f'rule {number} has {key} and mode = "latest", which keeps one message; '
                f'remove {key}, or set mode = "log"'
            )
    return replace(rule, keep_messages=1, keep_bytes=None, burst=0)


def _odd_character(text: str, error: str) -> str:
    """Text pasted from a web page brings spaces and quotes that look like TOML's own."""
    if place := re.search(r"at line (\d+), column (\d+)\)$", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"; the character there is U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    return ""


def _check_order(rules: Sequence[Rule]) -> None:
    """A rule that is never reached would leave its channels to one that may be open."""
    exact: dict[str, int] = {}  # looked up and not searched, since a generated file may have thousands
    wild: list[tuple[str, int]] = []
    for number, rule in enumerate(rules, 1):
        earlier = exact.get(rule.match) or next((n for each, n in wild if covers(each, rule.match)), None)
        if earlier is not None:
            above = rules[earlier - 1].match
            fix = "join the two" if covers(rule.match, above) else f"move it above rule {earlier}"
            raise SetupError(
                f"rule {number} (match = {rule.match!r}) can never apply, because rule {earlier} "
                f"(match = {above!r}) comes first and takes all of its channels; {fix}"
            )
        if "*" in rule.match:
            wild.append((rule.match, number))
        else:
            exact[rule.match] = number


def _limits(given: dict[str, Any]) -> Limits:
    usual = Limits()
    message = given.get("message_bytes", usual.message_bytes)
    if message > MOST_MESSAGE_BYTES:
        raise SetupError(f"[limits] has message_bytes = {message}, and the most is 16 MiB")
    # Whatever carries a message must have room for it, unless the operator says otherwise.
    frame, batch = max(usual.frame_bytes, message + ENVELOPE_BYTES), max(usual.batch_bytes, 2 * message)
    return Limits(**{"frame_bytes": frame, "batch_bytes": batch} | given)
