"""What the writer asks Redis before it judges a client's post."""

from contextlib import suppress

from tailrace_shared.config.rules import Rate
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .appender import Append

_RATE = load_script("append/rate")


async def is_stored(log: Log, append: Append) -> bool:
    """Whether its idempotency key is known, and will be for as long as an append can take."""

    async def attempt() -> bool:
        partition = log.keys.partition(append.channel)
        left = await log.primary(partition).call(b"PTTL", log.keys.dedupe(partition, append.key))
        return bool(left > 10_000)

    return bool(append.key) and await log.with_retries(attempt)


async def wait_for_turn(log: Log, poster: bytes, rate: Rate) -> int:
    """Count a post by `poster`, a digest. Returns 0, or the milliseconds until one would be allowed."""
    return await log.with_retries(lambda: _count(log, poster, rate, 1))


async def give_back_turn(log: Log, poster: bytes, rate: Rate) -> None:
    with suppress(Problem):
        await _count(log, poster, rate, -1)


async def _count(log: Log, poster: bytes, rate: Rate, posts: int) -> int:
    partition = log.keys.partition(poster)
    key = log.keys.rate(partition, poster)
    return int(await log.primary(partition).run(_RATE, (key,), (rate.count, rate.per, posts)))
