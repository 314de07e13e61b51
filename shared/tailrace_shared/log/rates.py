"""What the writer asks Redis before it judges a client's post."""

from contextlib import suppress

from ..problems import Problem
from ..rules import Rate
from .appending import Append
from .line import Script
from .store import Store

_RATE = Script("rate")


async def is_stored(store: Store, append: Append) -> bool:
    """Whether its idempotency key is known, and will be for as long as an append can take."""

    async def attempt() -> bool:
        partition = store.keys.partition(append.channel)
        left = await store.line(partition).call(b"PTTL", store.keys.dedupe(partition, append.key))
        return bool(left > 10_000)

    return bool(append.key) and await store.patiently(attempt)


async def wait_for_turn(store: Store, poster: bytes, rate: Rate) -> int:
    """Count a post by `poster`, a digest. Returns 0, or the milliseconds until one would be allowed."""
    return await store.patiently(lambda: _count(store, poster, rate, 1))


async def give_back_turn(store: Store, poster: bytes, rate: Rate) -> None:
    with suppress(Problem):
        await _count(store, poster, rate, -1)


async def _count(store: Store, poster: bytes, rate: Rate, posts: int) -> int:
    partition = store.keys.partition(poster)
    key = store.keys.rate(partition, poster)
    return int(await store.line(partition).run(_RATE, (key,), (rate.count, rate.per, posts)))
