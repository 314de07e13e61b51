"""Which comments Redis lacks, and the ID that each gets. Nothing is written here.

A channel's IDs only grow, so a comment is new only if it is no older than the channel's last entry. A
retraction or an erasure is such an entry, which is why no import can bring back what it removed.
"""

import sqlite3
from collections.abc import Callable, Sequence

import msgspec

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.config.rules import Rule, first_match
from tailrace_shared.model import records
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.transfer import MISSING, ORIGIN, TOMBSTONE, Channel, Chunk
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.pinned import PinnedLog

from .tally import Reason, Tally

_CHANNELS_A_READ = 200
_WITHDRAWN = (Reason.SPAM, Reason.DELETED, Reason.UNAPPROVED)


class _Info(msgspec.Struct):
    imported: str


class _Labels(msgspec.Struct):
    info: _Info


_LABELS = msgspec.json.Decoder(_Labels)


class Planner:
    def __init__(self, db: sqlite3.Connection, tally: Tally, rules: Sequence[Rule], now: int) -> None:
        self._db, self._tally = db, tally
        self._rules, self._now = rules, now

    async def plan(self, pinned: PinnedLog, blobs: Blobs | None, on_lost: Callable[[str], None]) -> None:
        exporter, last = Exporter(pinned, blobs, on_lost), ""
        some = "SELECT DISTINCT channel FROM places WHERE channel > ? ORDER BY 1 LIMIT ?"
        while names := [name for (name,) in self._db.execute(some, (last, _CHANNELS_A_READ))]:
            last, unseen = names[-1], dict.fromkeys(names)
            async for chunk in exporter.chunks(names):
                self._recognise(chunk)
                if chunk.head is not None:
                    del unseen[chunk.channel.name]
                    self._number(chunk.channel, chunk.head)
            for name in unseen:
                self._number(Channel(name, 0, 0, self._now), ORIGIN)

    def _recognise(self, chunk: Chunk) -> None:
        db, channel = self._db, chunk.channel
        for step in chunk.steps:
            if step.record == TOMBSTONE:
                db.execute("INSERT INTO tombstones VALUES (?)", (step.id.ms,))
            elif step.record == MISSING:
                db.execute("INSERT INTO missing VALUES (?, ?)", (max(step.prev.ms, channel.born), step.id.ms))
            elif step.is_message and (id := _imported_as(step.record)):
                found = (step.id.ms, step.id.n, channel.name, id)
                db.execute("UPDATE places SET at = ?, n = ? WHERE channel = ? AND id = ?", found)

    def _number(self, channel: Channel, head: Position) -> None:
        db, tally, name, n = self._db, self._tally, channel.name, head.n
        born, present = channel.born, tally.present
        # Sorting copies the rows, so the updates below do not disturb this query.
        in_order = "SELECT id, ms, left_out, at, n FROM places WHERE channel = ? ORDER BY ms, length(id), id"
        for id, ms, left_out, at, number in db.execute(in_order, (name,)):
            if number and left_out in _WITHDRAWN:
                tally.withdrawn += 1
                tally.withdrawn_example = tally.withdrawn_example or f"{at}-{number} in {quoted(name)}"
            if number:
                tally.present += 1
            elif reason := Reason(left_out) if left_out else self._obstacle(ms, head):
                tally.leave_out(reason, 1, f"{quoted(id)} in {quoted(name)}")
            else:
                n, born = n + 1, born or ms
                db.execute("UPDATE places SET at = ms, n = ? WHERE channel = ? AND id = ?", (n, name, id))
        db.execute("DELETE FROM tombstones")
        db.execute("DELETE FROM missing")
        tally.channels += n > head.n or tally.present > present
        if n > head.n:
            tally.new += n - head.n
            row = (name, born, channel.keep_for, channel.since, head.ms, head.n)
            db.execute("INSERT INTO channels VALUES (?, ?, ?, ?, ?, ?)", row)
            self._judge(name, head.n, n)

    def _obstacle(self, ms: int, head: Position) -> Reason | None:
        if ms > self._now:
            return Reason.FUTURE  # every later post would get an ID in the future too
        if ms > head.ms:
            return None
        one = "DELETE FROM tombstones WHERE rowid = (SELECT rowid FROM tombstones WHERE ms = ?)"
        within = "SELECT 1 FROM missing WHERE ? BETWEEN low AND high"
        if self._db.execute(one, (ms,)).rowcount or self._db.execute(within, (ms,)).fetchone():
            return Reason.REMOVED
        return Reason.LATE if ms < head.ms else None

    def _judge(self, name: str, after: int, last: int) -> None:
        """Count the new comments that the channel's rule would not keep."""
        if (rule := first_match(self._rules, name)) is None:
            self._tally.unruled += 1
            return
        newest_first = "SELECT n, ms, size FROM places WHERE channel = ? AND n > ? ORDER BY n DESC"
        total = 0
        for n, ms, size in self._db.execute(newest_first, (name, after)):
            total += size
            exceeded = {
                "keep_for": rule.keep_for and ms < self._now - rule.keep_for,
                "keep_messages": rule.keep_messages and last - n >= rule.keep_messages,
                "keep_bytes": rule.keep_bytes and total > rule.keep_bytes and n < last,
            }
            if key := next((key for key, is_over in exceeded.items() if is_over), None):
                self._tally.hidden[f"{key} of the rule {quoted(rule.match)}"] += n - after
                return


def _imported_as(record: bytes) -> str | None:
    try:
        return _LABELS.decode(b"{%b}" % records.unpack(record)[2][1:]).info.imported
    except (msgspec.DecodeError, RecursionError):
        return None
