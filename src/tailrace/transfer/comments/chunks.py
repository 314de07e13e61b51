"""The planned comments, as the chunks that an import writes."""

import sqlite3
from collections.abc import Iterator

from tailrace.transfer.export_file import CHUNK_BYTES, CHUNK_STEPS
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.positions import Position
from tailrace_shared.model.transfer import ORIGIN, Channel, Chunk, Step

MOST_ANCESTORS = 1000  # that are followed from one reply
_NEW = """
    SELECT p.at, p.n, p.id, p.parent, sender, info, text, html
    FROM places p JOIN comments c ON c.rowid = p.comment WHERE channel = ? AND n > ? ORDER BY n
"""


def chunks(db: sqlite3.Connection, event: str | None) -> Iterator[Chunk]:
    db.execute("CREATE INDEX places_in_order ON places (channel, n)")
    for name, born, keep_for, since, *head in db.execute("SELECT * FROM channels"):
        channel, at = Channel(name, born, keep_for, since), Position(*head)
        steps: list[Step] = []
        size = 0
        for ms, n, id, parent, sender, info, text, html in db.execute(_NEW, (name, at.n)):
            if len(steps) >= CHUNK_STEPS or size >= CHUNK_BYTES:
                yield Chunk(channel, steps)
                steps, size = [], 0
            data = {"text": text, "html": html, "old_id": _own(id), **_parentage(db, name, id, n, parent)}
            record = records.pack(records.JSON, jsontext.encode(data), records.labels(event, sender, info))
            steps.append(Step(Position(ms, n), at, record))
            at, size = steps[-1].id, size + len(record)
        yield Chunk(channel, steps, at, ORIGIN)


def _parentage(
    db: sqlite3.Connection, channel: str, id: str, n: int, parent: str | None
) -> dict[str, object]:
    """A reply whose parent has no message moves up to the nearest ancestor that has, as in WordPress."""
    if parent is None:
        return {"parent": None, "old_parent": None}
    nearest: tuple[str, Position] | None = None
    ancestor: str | None = parent
    for _ in range(MOST_ANCESTORS):
        found = db.execute(
            "SELECT parent, at, n FROM places WHERE channel = ? AND id = ?", (channel, ancestor)
        )
        if not (row := found.fetchone()):
            break
        if ancestor == id:
            nearest = None  # a circle, which would hang whatever draws the tree
            break
        if ancestor and row[2] and nearest is None:
            nearest = ancestor, Position(row[1], row[2])
            if row[2] < n:  # every circle has a reply that is older than its parent, and is cut there
                break
        ancestor = row[0]
    else:
        nearest = None
    fields: dict[str, object] = {"parent": str(nearest[1]) if nearest else None, "old_parent": _own(parent)}
    return fields if nearest and nearest[0] == parent else fields | {"parent_left_out": True}


def _own(id: str) -> str:
    return id.partition(":")[2]
