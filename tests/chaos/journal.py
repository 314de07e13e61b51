"""Every append that any Redis of a run made, read from their append-only files.

The files are independent of Tailrace's reading code, and still hold the entries that Redis later lost.
"""

from zlib import crc32

import hiredis

from .records import Entry, parse_id

PARTITIONS = 4
# A rewrite would drop what was trimmed. A replica must rewrite when it syncs, and then keeps the old files.
_KEEP_ALL = ["--auto-aof-rewrite-percentage", "0", "--aof-disable-auto-gc", "yes"]


def partition_of(channel):
    return crc32(channel.encode()) % PARTITIONS


def redis_flags(fsync="no"):
    """`fsync` must not be "everysec", with which Redis may answer before it has written to the file."""
    return ["--appendonly", "yes", "--appendfsync", fsync, *_KEEP_ALL]


def _commands(folder):
    for path in sorted(folder.rglob("*.incr*")):
        reader = hiredis.Reader(encoding="latin-1")
        reader.feed(path.read_bytes())
        while command := reader.gets():
            yield command


def transcribe(folder, channels):
    """Add each entry and opening to its channel, once for each file that has it."""
    for name, *words in _commands(folder):
        if name.upper() == "XADD" and "}:s:" in words[0]:
            key, id, _, prev, _, _, _, record = words
            text = record.split("\n", 2)[2].strip('" ')  # a string is stored as JSON or as text
            channels[key.partition("}:s:")[2]].entries.append(Entry(parse_id(id), parse_id(prev), text))
        elif name.upper() == "HSET" and "version" in words:
            for channel in channels:
                if words[0] == f"tailrace:{{{partition_of(channel)}}}:meta":
                    channels[channel].openings.append(int(words[words.index("since") + 1]))
