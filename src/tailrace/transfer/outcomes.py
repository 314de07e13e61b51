"""What became of the records that the writer accepted: stored, repeated, or since removed."""

import sqlite3
from collections import Counter

from tailrace import Client, Published
from tailrace_shared.model.positions import Position, parse_position

_OUTCOMES = {False: "stored", True: "repeated", None: "stored_or_repeated"}
_AFTER_ALL = Position(2**62, 0)


def oldest_kept(client: Client, channel: str) -> Position | None:
    """The ID of a channel's oldest message, if it has any."""
    page = client.history(channel, limit=1, after="0")
    while page.more and not page.messages:
        page = client.history(channel, limit=1, after=page.cursor)
    return parse_position(page.messages[0].id) if page.messages else None


class Outcomes:
    """`counts` has each record once, as stored, repeated, stored_or_repeated or, after `check`, not_kept."""

    def __init__(self) -> None:
        self.accepted = 0
        self.counts = Counter[str]()
        self.repeats_gone = 0  # of the repeated: those whose first copies have left their channels
        self.overflowed = ""  # a channel that has not kept all that it was given
        self._records = sqlite3.connect("")  # a temporary file, so that memory stays bounded
        self._records.execute("CREATE TABLE records (channel TEXT, ms INTEGER, n INTEGER, outcome TEXT)")

    def add(self, published: Published) -> None:
        at, outcome = parse_position(published.id), _OUTCOMES[published.repeated]
        self._records.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?)", (published.channel, at.ms, at.n, outcome)
        )
        self.accepted += 1
        self.counts[outcome] += 1

    def check(self, client: Client) -> None:
        """Ask each channel what it still holds. Whatever the rule, the oldest messages go first."""
        self._records.execute("CREATE INDEX by_channel ON records (channel)")
        # A channel always keeps its newest message, so a single new record needs no check.
        doubtful = (
            "SELECT channel FROM records GROUP BY channel HAVING count(*) > 1 OR sum(outcome != 'stored')"
        )
        gone = "SELECT outcome, count(*) FROM records WHERE channel = ? AND (ms, n) < (?, ?) GROUP BY outcome"
        for (channel,) in self._records.execute(doubtful):
            oldest = oldest_kept(client, channel) or _AFTER_ALL
            for outcome, count in self._records.execute(gone, (channel, oldest.ms, oldest.n)):
                if outcome == "repeated":
                    self.repeats_gone += count
                else:
                    self.counts[outcome] -= count
                    self.counts["not_kept"] += count
                    self.overflowed = channel

    def close(self) -> None:
        self._records.close()
