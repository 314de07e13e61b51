"""What the writer asks Redis before it judges a client's post."""

from tailrace_shared.config.rules import Rate
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .call import Append

_RATE = load_script("append/rate")
_LONGEST_APPEND_MS = 10_000


async def is_stored(log: Log, append: Append, for_ms: int = _LONGEST_APPEND_MS) -> bool:
    """Whether Redis knows the post's idempotency key, and still will after `for_ms`."""

    async def attempt() -> int:
        partition = log.keys.partition(append.channel)
        return int(await log.primary(partition).call(b"PTTL", log.keys.dedupe(partition, append.key)))

    return bool(append.key) and await log.with_retries(attempt) > for_ms


async def count_posts(log: Log, author: bytes, rate: Rate, posts: int) -> int:
    """Count 1 post by `author`, a digest, or give one back with -1. Returns the ms to wait, or 0."""
    partition = log.keys.partition(author)
    key = log.keys.rate(partition, author)
    return int(await log.primary(partition).run(_RATE, (key,), (rate.count, rate.per, posts)))
