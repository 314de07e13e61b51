"""Every append that any Redis of a run made, read from their append-only files.

The files are independent of Tailrace's reading code, and still hold the entries that Redis later lost.
"""

import re
from zlib import crc32

import hiredis

from .records import Entry, parse_id

PARTITIONS = 4
COMMENT = re.compile(r"said \d+ times\.")  # so that a search of any bytes finds each comment's text
LARGE = 17_000  # a large comment has so many bytes, plus its number: the journal has only a blob's size
# A rewrite would drop what was trimmed. A replica must rewrite when it syncs, and then keeps the old files.
_KEEP_ALL = ["--auto-aof-rewrite-percentage", "0", "--aof-disable-auto-gc", "yes"]


def comment(number):
    return f"said {number} times."


def partition_of(channel):
    return crc32(channel.encode()) % PARTITIONS


def redis_flags(fsync="no"):
    """`fsync` must not be "everysec", with which Redis may answer before it has written to the file."""
    return ["--appendonly", "yes", "--appendfsync", fsync, "--rdbcompression", "no", *_KEEP_ALL]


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
            if channel := channels.get(key.partition("}:s:")[2]):
                channel.entries.append(_entry(parse_id(id), parse_id(prev), record))
        elif name.upper() == "HSET" and "version" in words and "since" in words:
            for channel in channels:
                if words[0] == f"tailrace:{{{partition_of(channel)}}}:meta":
                    channels[channel].openings.append(int(words[words.index("since") + 1]))


def object_in(state):
    """The object that a channel's state names, or None if it is awake."""
    return (found := re.search(r" z(\w+),", state)) and found[1]


def sleeps_and_wakes(folder):
    """When each sleep and each wake took place. An erasure ends a sleep too, but is no wake.

    An object is put on the retired list just before it is written, and again when no state names it.
    """
    listed, named, slept, woken = {}, {}, {}, {}
    for name, *words in _commands(folder):
        if name.upper() == "HSET" and words[0].endswith("}:retired"):
            listed |= {
                each: int(value.split()[0].rstrip("!"))
                for each, value in zip(words[1::2], words[2::2], strict=True)
            }
        elif name.upper() == "SET" and "}:h:" in words[0]:
            head, before, after = words[1].split()[0], named.pop(words[0], None), object_in(words[1])
            if after:
                named[words[0]] = head, after
                slept.setdefault(after, listed.get(after, 0))
            elif before and before[0] == head:
                woken.setdefault(before[1], listed.get(before[1], 0))
    return list(slept.values()), list(woken.values())


def _entry(id, prev, record):
    labels, _, body = record.split("\n", 2)
    kind, text, blob = labels[0], body.strip('" '), ""  # a string is stored as JSON or as text
    if kind == "r":
        return Entry(id, prev, f"retracts {body}", "retracted", parse_id(body))
    if kind == "d":
        return Entry(id, prev, f"erases at {id}", "deleted")
    if kind.isupper():
        blob, size = body.split()
        text = comment(int(size) - LARGE)
    if kind in "xyzXYZ":
        return Entry(id, prev, text, "edited", parse_id(labels.split('"')[3]), blob)
    return Entry(id, prev, text, blob=blob)
