"""Whether a changed file may have lost its end, in a way that would do harm.

A cut config is often still valid TOML. It can lack whole tables, keys of its last table, and a number's last
digits. So only a harm that comes from what is absent counts; one that is written out is meant.
"""

from collections.abc import Iterator, Sequence

from tailrace_shared.model.problems import SetupError

from .explaining import source_of, spell
from .locations.changes import admits_all
from .outline import ending
from .rules import NO_RULE, Rule, first_match
from .settings import Secrets, Settings

_OPENNESS = {
    "subscribe": ("token", "anyone"),
    "publish": ("backend", "token", "anyone"),
    "presence": ("none", "count", "members"),
}
_KEEPS = ("keep_messages", "keep_for", "keep_bytes")
_VARIABLES = {
    "api_keys": "TAILRACE_API_KEY",
    "edge_keys": "TAILRACE_EDGE_KEY",
    "hook_keys": "TAILRACE_HOOK_SECRET",
    "token_secrets": "TAILRACE_TOKEN_SECRET",
}


def check_secrets(before: Secrets, after: Secrets, may_be_cut: bool) -> None:
    for field, variable in _VARIABLES.items():
        _check_keys(f"the file for {variable}", getattr(before, field), getattr(after, field), may_be_cut)
    for old, new in zip(before.redis_logins, after.redis_logins, strict=True):
        was, now = ([login[1].encode()] if login and login[1] else [] for login in (old, new))
        _check_keys("the file with Redis's password", was, now, may_be_cut)


def _check_keys(name: str, old: Sequence[bytes], new: Sequence[bytes], may_be_cut: bool) -> None:
    if old and not new:
        raise SetupError(f"{name} is empty; to withdraw a key, put another in its place")
    if may_be_cut and new and new[-1] not in old and any(key.startswith(new[-1]) for key in old):
        raise SetupError(
            f"{name} may be half written: it ends in a part of a key; if it is whole, send SIGHUP"
        )


class MayStillGrow(Exception):
    """The file was added to, and a script that writes it line by line may only have paused."""


def check_config(name: str, before: Settings, after: Settings, has_rested: bool) -> None:
    """For a file that was written in place, and that no signal vouches for."""
    outline = after.written.outline
    end = ending(before.written.outline, outline)
    if end == "kept" or not (harm := next(_harms(before, after), None)):
        return
    if end == "lost" or (outline.ends_in_number and not after.limits.undo_seconds):
        raise SetupError(f"{name} may be half written: {harm}; if it is whole, send SIGHUP")
    if not has_rested:
        raise MayStillGrow(harm)


def _harms(before: Settings, after: Settings) -> Iterator[str]:
    written, last = after.written, after.rules.all[-1]
    loosened = {key for rule in after.rules.all for key in _loosened(before, rule)}
    if written.outline.last_table == "channels":
        for key in _loosened(before, last):
            if source_of(after, len(after.rules.all) - 1, key) != "rule":
                yield f"the last rule (match = {last.match!r}) has no {key}, so it is {spell(last, key)}"
    if written.outline.last_table == "locations":
        location = after.locations[-1]
        if location.on_edge and not any(admits_all(each, location) for each in before.locations):
            yield "the last location lets in clients that were not let in before"
    if "filter_url" in (before.written.defaults - written.defaults) & loosened:
        yield "[defaults] has lost its filter_url"
    if after.firehose_keep_for < before.firehose_keep_for and not written.firehose:
        yield "[firehose] has lost its keep_for"
    less_undo = after.limits.undo_seconds < before.limits.undo_seconds
    if less_undo and "undo_seconds" not in written.limits:
        yield "[limits] has lost its undo_seconds"
    if written.outline.ends_in_number and (less_undo or loosened.intersection(_KEEPS)):
        yield "it keeps less than before, and ends in a number with no line break"


def _loosened(before: Settings, new: Rule) -> Iterator[str]:
    """The keys by which a rule lets in more, or keeps less, than its channels' earlier rule."""
    old = first_match(before.rules.all, new.match) or NO_RULE
    for key, order in _OPENNESS.items():
        if order.index(getattr(new, key)) > order.index(getattr(old, key)):
            yield key
    if old.filter_url and not new.filter_url:
        yield "filter_url"
    for key in _KEEPS:
        if (limit := getattr(new, key)) and not 0 < (getattr(old, key) or 0) <= limit:
            yield key
