"""An export's comments in a temporary file, by channel and date, however many there are and in any order."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from tailrace_shared.model import jsontext
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import chosen
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.transfer import TransferError

from .content import Author, plain_text
from .naming import channel_of
from .sources import Comment, Thread
from .tally import Reason, Tally

MOST_COMMENT_BYTES = 128 * 1024
_MOST_ID_CHARS = 255
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    CREATE TABLE threads (key PRIMARY KEY, channel, left_out, fault);
    -- As the export has them. An ID is `<source>:<ID>`, since one channel may be filled from both sources.
    CREATE TABLE comments (thread, id, parent, ms, left_out, sender, info, text, html, size, digest);
    -- Each comment once in its channel, also if it is left out, since its replies lead through it.
    -- `n` is the number of its message, if it has or gets one, and `at` the time in that message's ID.
    CREATE TABLE places (
        channel, id, parent, ms, left_out, comment, size, at, n, PRIMARY KEY (channel, id)
    ) WITHOUT ROWID;
    -- The channels that get new comments, as Redis had them.
    CREATE TABLE channels (name PRIMARY KEY, born, keep_for, since, head_ms, head_n);
    -- For the channel in hand: the times of retracted messages, and of runs of entries that are gone.
    CREATE TABLE tombstones (ms);
    CREATE INDEX tombstones_by_time ON tombstones (ms);
    CREATE TABLE missing (low, high);
"""


@contextmanager
def spill() -> Iterator[sqlite3.Connection]:
    """SQLite unlinks a nameless database as it opens it, so not even a killed import leaves it behind."""
    try:
        with closing(sqlite3.connect("")) as db:
            db.executescript(_TABLES)
            yield db
    except sqlite3.OperationalError as error:
        raise TransferError(f"the temporary file failed: {error}; set TMPDIR to a folder with room") from None


def fill(
    db: sqlite3.Connection,
    found: Iterable[Thread | Comment],
    into: str,
    sender: str,
    patterns: Sequence[str],
    tally: Tally,
) -> None:
    for each in found:
        if isinstance(each, Thread):
            db.execute("INSERT OR IGNORE INTO threads VALUES (?, ?, ?, ?)", _thread_row(each, into, patterns))
        else:
            db.execute(
                f"INSERT INTO comments VALUES ({', '.join('?' * 11)})", _comment_row(each, sender, tally)
            )
    _place(db, tally)


def _thread_row(thread: Thread, into: str, patterns: Sequence[str]) -> tuple[str | None, ...]:
    try:
        channel = channel_of(thread, into)
    except Problem as problem:
        fault = f"{quoted(thread.link or thread.id)}: {problem.detail}"
        return thread.key, None, thread.left_out or Reason.UNNAMED, fault
    if not chosen(patterns, channel):
        return thread.key, None, Reason.UNCHOSEN, ""
    return thread.key, channel, thread.left_out, ""


def _comment_row(comment: Comment, sender: str, tally: Tally) -> tuple[object, ...]:
    author, html = Author(comment, sender), comment.html.strip()
    tally.emails += author.has_email
    tally.ips += author.has_ip
    likeness = digest(b"%d" % comment.ms, author.name.encode(), html.encode()).decode()
    id = f"{comment.source}:{comment.id[:_MOST_ID_CHARS] or likeness}"
    parent = f"{comment.source}:{comment.parent[:_MOST_ID_CHARS]}" if comment.parent else None
    start = comment.thread, id, parent, comment.ms
    if left_out := comment.left_out or _fault(comment):
        return *start, left_out, None, None, None, None, 0, None
    # An edit replaces `data` and keeps `info`, so that is where a later import knows the comment by.
    fields = {"name": author.name, "url": author.url, "imported": id}
    info, text = jsontext.encode({name: value for name, value in fields.items() if value}), plain_text(html)
    size = len(info) + len(jsontext.encode([author.sender, text, html])) + 100  # with the rest of `data`
    return *start, None, author.sender, info, text, html, size, likeness


def _fault(comment: Comment) -> Reason | None:
    if len(comment.html.encode()) > MOST_COMMENT_BYTES:
        return Reason.LONG
    if not comment.html.strip():
        return Reason.EMPTY
    return None if comment.ms else Reason.UNDATED


def _place(db: sqlite3.Connection, tally: Tally) -> None:
    joined = "FROM comments c LEFT JOIN threads t ON t.key = c.thread"
    for reason, count, fault in db.execute(
        f"SELECT coalesce(c.left_out, t.left_out, ?), count(*), min(fault) {joined} WHERE channel IS NULL"
        " GROUP BY 1",
        (Reason.THREADLESS,),
    ):
        tally.leave_out(Reason(reason), count, fault if reason == Reason.UNNAMED else "")
    # Of two copies of a comment, one that is left out wins.
    placed = db.execute(
        "INSERT OR IGNORE INTO places SELECT channel, id, parent, ms, coalesce(c.left_out, t.left_out),"
        f" c.rowid, size, NULL, NULL {joined} WHERE channel IS NOT NULL ORDER BY 1, 2, 5 DESC, 6"
    ).rowcount
    [(named,)] = db.execute(f"SELECT count(*) {joined} WHERE channel IS NOT NULL")
    if named > placed:
        tally.leave_out(Reason.REPEATED, named - placed)
    [(tally.merged,)] = db.execute(
        f"SELECT count(*) FROM (SELECT 1 {joined} WHERE coalesce(c.left_out, t.left_out) IS NULL"
        " AND channel IS NOT NULL GROUP BY channel HAVING min(thread) < max(thread))"
    )
    if tally.merged:
        _drop_twins(db)


def _drop_twins(db: sqlite3.Connection) -> None:
    """A site that moved its pages may have a comment in both threads, under two IDs. The first stays."""
    db.executescript("""
        CREATE TABLE twins AS SELECT * FROM (
            SELECT channel, p.id, thread, first_value(p.id) OVER alike AS first,
                first_value(thread) OVER alike AS first_thread
            FROM places p JOIN comments c ON c.rowid = p.comment WHERE p.left_out IS NULL
            WINDOW alike AS (PARTITION BY channel, digest ORDER BY length(p.id), p.id)
        ) WHERE thread != first_thread;
        CREATE INDEX twins_by_id ON twins (channel, id);
    """)
    twin = "FROM twins t WHERE t.channel = places.channel AND t.id"
    db.execute(
        f"UPDATE places SET left_out = ? WHERE EXISTS (SELECT 1 {twin} = places.id)", (Reason.REPEATED,)
    )
    db.execute(f"UPDATE places SET parent = coalesce((SELECT first {twin} = places.parent), parent)")
