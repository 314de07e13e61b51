"""What may name a channel, an event, a sender or an idempotency key, and patterns over channel names."""

import re
from collections.abc import Sequence

from .problems import Problem, quoted

NAME_BYTES = 255
# Event names become SSE event names, where these would pass for our own or the browser's.
RESERVED_EVENTS = frozenset(
    {"subscribed", "message", "gap", "retracted", "deleted", "unsubscribed", "ping", "open", "error"}
)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _check(text: str, code: str, what: str) -> str:
    if not text:
        raise Problem(code, f"the {what} is empty")
    if not text.isprintable() and _CONTROL.search(text):
        raise Problem(code, f"the {what} {quoted(text)} holds a control character")
    if len(text) > NAME_BYTES // 4 and (size := len(text.encode())) > NAME_BYTES:
        raise Problem(code, f"the {what} is {size} bytes long, and the limit is {NAME_BYTES}")
    return text


def check_channel(name: str) -> str:
    if "*" in name:
        raise Problem("bad_channel", f"the channel name {quoted(name)} holds '*', which is for patterns")
    return _check(name, "bad_channel", "channel name")


def check_pattern(pattern: str) -> str:
    """A pattern that could match no channel is refused."""
    check_channel(pattern.replace("*", "") or "any")
    if len(pattern) > 2 * NAME_BYTES + 1:
        raise Problem(
            "bad_channel", f"the pattern is longer than the limit of {2 * NAME_BYTES + 1} characters"
        )
    return pattern


def check_event(name: str) -> str:
    if name in RESERVED_EVENTS:
        raise Problem("bad_event", f"the event name {name!r} is reserved")
    return _check(name, "bad_event", "event name")


def check_key(key: str) -> str:
    return _check(key, "bad_key", "idempotency key")


def check_sender(sender: str) -> str:
    return _check(sender, "bad_parameter", "sender")


def check_label(text: str, what: str) -> str:
    return _check(text, "bad_event", what)


def chosen(patterns: Sequence[str], channel: str) -> bool:
    """Whether `channel` fits one of `patterns`. No patterns choose every channel."""
    return not patterns or any(matches(pattern, channel) for pattern in patterns)


def matches(pattern: str, channel: str) -> bool:
    """Whether `channel` fits `pattern`, in which `*` stands for any text. Never backtracks."""
    if "*" not in pattern:
        return pattern == channel
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(channel) - len(last)
    if end < at or not channel.startswith(first) or not channel.endswith(last):
        return False
    for piece in middle:
        at = channel.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def covers(pattern: str, other: str) -> bool:
    """Whether `pattern` fits every name that `other` fits.

    Treat `other` as a name in which `*` is a character that only a pattern's `*` can match. That `*` would
    match any other text there too. It follows that several patterns cover nothing that one does not.
    """
    return matches(pattern, other)


def overlap(pattern: str, other: str) -> bool:
    """Whether some name fits both. With a `*` in each, only their starts and their ends can disagree."""
    if "*" not in pattern or "*" not in other:
        return matches(pattern, other) or matches(other, pattern)
    (start, *_, end), (other_start, *_, other_end) = pattern.split("*"), other.split("*")
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))
