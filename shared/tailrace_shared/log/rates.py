"""What the writer asks Redis before it judges a client's post."""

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

    async def attempt() -> int:
        partition = store.keys.partition(poster)
        return int(
            await store.line(partition).run(
                _RATE, (store.keys.rate(partition, poster),), (rate.count, rate.per)
            )
        )

    return await store.patiently(attempt)
