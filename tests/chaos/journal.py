"""Every append that any Redis of a run made, read from their append-only files.

This is the witness that owes nothing to Tailrace's reading code, and that remembers what Redis later lost.
"""

import hiredis

from .records import Entry, parse_id

# A rewrite would drop what was trimmed. A replica must rewrite when it syncs, and then keeps the old files.
_KEEP_ALL = ["--auto-aof-rewrite-percentage", "0", "--aof-disable-auto-gc", "yes"]


def redis_flags(fsync="no"):
    """Never "everysec", with which Redis may answer before it has written to the file."""
    return ["--appendonly", "yes", "--appendfsync", fsync, *_KEEP_ALL]


def appends(folder):
    """Yields (channel, entry), once for each file that has it."""
    for path in sorted(folder.rglob("*.incr*")):
        reader = hiredis.Reader(encoding="latin-1")
        reader.feed(path.read_bytes())
        while command := reader.gets():
            if command[0].upper() == "XADD" and "}:s:" in command[1]:
                _, key, id, _, prev, _, _, _, record = command
                text = record.split("\n", 2)[2].strip('" ')  # a string is stored as JSON or as text
                yield key.partition("}:s:")[2], Entry(parse_id(id), parse_id(prev), text)
