"""What Redis and a folder hold of a channel."""

from tailrace_shared.blobs.object_names import digest_of, path_of
from tests.support import RULES
from tests.support.sleeping import KEYS, asleep

CONFIG = f"""{RULES}
[[channels]]
match = "month:*"
keep_for = "30d"

[[channels]]
match = "quick:*"
subscribe = "anyone"
hibernate_after = "1s"

[[channels]]
match = "week:*"
subscribe = "anyone"
hibernate_after = "7d"
"""


def held(stack, channel):
    """The state, entries and notes, and when the keys expire."""
    keys, call = KEYS.of(channel.encode()), stack.redis.call
    return {
        "state": call("GET", keys.state),
        "entries": call("XRANGE", keys.stream, "-", "+"),
        "notes": call("ZRANGE", keys.notes, 0, -1, "WITHSCORES"),
        "expiry": [call("PEXPIRETIME", key) for key in keys[2:]],
    }


def kinds_of_key(stack, channel):
    return {key.split(b":")[2].decode() for key in stack.redis.call("KEYS", f"*}}:?:{channel}")}


def retired(stack, channel):
    listed = stack.redis.call("HGETALL", KEYS.retired(KEYS.partition(channel.encode())))
    return {name.decode() for name, row in listed.items() if row.decode().endswith(f" {channel}")}


def file_of(stack, store, channel):
    return store / "tailrace" / path_of(digest_of(channel.encode()), asleep(stack, channel).object)


def number(id):
    return int(id.partition("-")[2])
