"""Subscribers of every kind at once, and looks into Redis."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from tests.support import TRANSPORTS, eventually


@asynccontextmanager
async def everyone(stack, *channels, **query):
    """A subscriber on each transport of each edge."""
    async with AsyncExitStack() as connections:
        yield [
            await connections.enter_async_context(kind(edge).subscribe(*channels, **query))
            for edge in stack.edges
            for kind in TRANSPORTS
        ]


async def agreed(subscribers, count):
    """The next events, which must be the same for all."""
    first, *others = await asyncio.gather(*(each.take(count) for each in subscribers))
    odd = [
        n for n, each in enumerate(others, 1) if each != first
    ]  # pytest takes minutes to explain large ones
    assert not odd, [f"{events}"[:300] for events in (first, others[odd[0] - 1])]
    return first


def keys(stack, kind, channel="*"):
    return stack.redis.call("KEYS", f"tailrace:{{*}}:{kind}:{channel}")


def key(stack, kind, channel):
    [found] = keys(stack, kind, channel)
    return found


def held(stack, channel):
    """How many entries Redis holds, whether or not the rule shows them."""
    return sum(stack.redis.call("XLEN", name) for name in keys(stack, "s", channel))


def rules(**kinds):
    return "".join(
        f'[[channels]]\nmatch = "{kind}:*"\nsubscribe = "anyone"\n{text}\n' for kind, text in kinds.items()
    )


async def aged(stack, id, ms):
    """Wait until an entry is older than `ms` by Redis's clock."""

    def is_past():
        seconds, micros = stack.redis.call("TIME")
        return seconds * 1000 + micros // 1000 > int(id.split("-")[0]) + ms

    await eventually(is_past, f"{id} to be {ms} ms old")


def sweeps(writer):
    return writer.log.count("swept the channels")


async def sweep(stack):
    """Make a sweep due, and wait for its end."""
    if not sweeps(stack.writer):  # the writer's first may be under way, and past the test's channel
        await _next_sweep(stack)
    await _next_sweep(stack)


async def _next_sweep(stack):
    done = sweeps(stack.writer)
    overdue = "#!lua flags=allow-oom\nredis.call('HSET', KEYS[1], 'retention', 1)"
    stack.redis.call("EVAL", overdue, 1, "tailrace:{0}:sweep")
    await eventually(lambda: sweeps(stack.writer) > done, "a sweep")


def snapshot(stack):
    stack.redis.call("SAVE")
    return (stack.folder / "dump.rdb").read_bytes()
