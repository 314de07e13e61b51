"""What the writer asks Redis before it judges a client's post."""

from tailrace_shared.config.rules import Rate
from tailrace_shared.model.bans import barred
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .call import Append

_RATE, _SCREEN = load_script("append/rate"), load_script("append/screen")
_LONGEST_APPEND_MS = 10_000


async def is_stored(log: Log, append: Append) -> bool:
    """Whether Redis knows the post's idempotency key."""
    return bool(append.key) and (await _look_up(log, append))[0] > 0


async def needs_judging(log: Log, post: Append) -> bool:
    """False for a repeat whose key will still be known when it gets there. Raises for a ban or a lock."""
    remembered, bar = await _look_up(log, post)
    if bar and remembered <= 0:
        raise barred(post.channel, bar)
    return remembered <= _LONGEST_APPEND_MS


async def _look_up(log: Log, post: Append) -> tuple[int, bytes]:
    async def attempt() -> tuple[int, bytes]:
        partition = log.keys.partition(post.channel)
        keys = [log.keys.metas[partition], log.keys.bans(partition), log.keys.locks(partition)]
        keys += [log.keys.dedupe(partition, post.key)] if post.key else []
        remembered, bar = await log.primary(partition).run(_SCREEN, keys, (post.channel, post.sender))
        return remembered, bar

    return await log.with_retries(attempt)


async def count_posts(log: Log, author: bytes, rate: Rate, posts: int) -> int:
    """Count 1 post by `author`, a digest, or give one back with -1. Returns the ms to wait, or 0."""
    partition = log.keys.partition(author)
    key = log.keys.rate(partition, author)
    return int(await log.primary(partition).run(_RATE, (key,), (rate.count, rate.per, posts)))
