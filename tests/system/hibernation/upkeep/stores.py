"""Channels with a past, and what a folder holds of them."""

from contextlib import contextmanager

from tailrace_shared.blobs.object_names import digest_of
from tests.support import RULES, eventually
from tests.support.sleeping import asleep, waker_of

CONFIG = f"""{RULES}
[[channels]]
match = "hour:*"
keep_for = "1h"
"""


def large(mark):
    return f"<{mark}>".ljust(70_000, "x")


def files_of(store, channel):
    digest = digest_of(channel.encode())
    return set((store / "tailrace" / "sleeping" / digest[:3]).glob(f"{digest[3:]}.*"))


def flags(redis, store):
    return "--redis", redis.url, "--blobs", store


@contextmanager
def unmounted(store):
    """An empty folder is in the store's place."""
    away = store.rename(store.with_name("away"))
    store.mkdir()
    try:
        yield
    finally:
        store.rmdir()
        away.rename(store)


async def slept(stack, *channels):
    """Under a short grace, the sweep may delete an object before its sleep is committed."""
    async with waker_of(stack) as waker:

        async def attempt():
            await waker.sleeper.sleep([channel.encode() for channel in channels], now=True)
            return all(asleep(stack, channel) for channel in channels)

        await eventually(attempt, "the channels to sleep")
    return [asleep(stack, channel) for channel in channels]


async def publish(stack, channel, senders_and_values):
    items = [{"channel": channel, "sender": sender, "data": data} for sender, data in senders_and_values]
    ids = []
    for at in range(0, len(items), 200):
        response = await stack.writer.request("POST", "/v1/publish", json=items[at : at + 200])
        ids += [result["id"] for result in response.json()["results"]]
    return ids


async def lived_in(stack, channel, senders=("ann", "bob"), count=300):
    """Several parts' worth, with edits, retractions and large messages. Returns the IDs."""
    values = [large(channel) if n == 7 else f"{n} ".ljust(1000, "y") for n in range(count)]
    ids = await publish(
        stack, channel, [(senders[n % len(senders)], value) for n, value in enumerate(values)]
    )
    for n, value in (2, "once"), (2, "twice"), (4, large(f"{channel} edit")), (count - 1, "last"):
        await stack.edit(channel, ids[n], value)
    await stack.retract(channel, ids[0], ids[1], ids[count // 2], ids[count - 1])
    return ids
