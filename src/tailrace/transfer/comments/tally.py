"""What became of an export's comments. Each one is added, already there, or counted under one reason."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum


class Reason(StrEnum):
    """Each value completes "3 comments …"."""

    SPAM = "marked as spam"
    DELETED = "marked as deleted"
    UNAPPROVED = "not approved"
    PINGBACK = "of type pingback or trackback"
    NOTE = "of another type, such as a shop's order notes"
    PRIVATE = "on posts that are private, drafts or behind a password"
    EMPTY = "with no content"
    UNDATED = "with no date that can be read"
    THREADLESS = "of threads that are not in the export"
    REPEATED = "that the export has twice"
    UNCHOSEN = "of channels that --channel does not match"
    REMOVED = "since retracted, erased or trimmed here"
    LONG = "over 128 KiB"
    UNNAMED = "of threads that --into cannot name"
    FUTURE = "dated in the future"
    LATE = "older than the channel's last entry"


@dataclass
class Tally:
    new: int = 0
    present: int = 0
    channels: int = 0
    merged: int = 0  # channels that take the comments of several threads
    emails: int = 0
    ips: int = 0
    withdrawn: int = 0  # imported earlier, and now spam, deleted or unapproved in the export
    withdrawn_example: str = ""
    left_out: Counter[Reason] = field(default_factory=Counter)
    examples: dict[Reason, str] = field(default_factory=dict)
    hidden: Counter[str] = field(default_factory=Counter)  # new comments, by the rule that would hide them
    unruled: int = 0  # channels that no rule matches

    def leave_out(self, reason: Reason, count: int = 1, example: str = "") -> None:
        self.left_out[reason] += count
        self.examples.setdefault(reason, example)
