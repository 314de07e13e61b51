"""On a full Redis, channels go to sleep, and wake only for a removal."""

import asyncio

import pytest

from tests.support import HttpPoster, eventually, problem, token
from tests.support.sleeping import asleep, put_to_sleep, waker_of

from .looking import CONFIG, kinds_of_key

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

TEXTS = ["x" * 50_000] * 100  # 5 MB in Redis


@pytest.fixture
def stack(build_stack, tmp_path):
    return build_stack(config=CONFIG, flags=["--blobs", tmp_path])


def used(stack):
    return stack.redis.call("INFO", "memory")["used_memory"]


async def is_taken(stack, channel):
    return (await stack.post(channel, json="new")).status_code == 201


async def test_channels_go_to_sleep_and_so_make_room(stack):
    await stack.publish("quick:1", TEXTS * 3)
    stack.redis.call("CONFIG", "SET", "maxmemory", 10 * 2**20)
    await eventually(lambda: asleep(stack, "quick:1"), "the channel to go to sleep")
    await eventually(lambda: is_taken(stack, "all:1"), "the room to be freed")


async def test_only_removals_wake_a_channel_that_does_not_fit(stack):
    ids = await stack.publish("thread:1", TEXTS)
    await stack.publish("thread:2", ["a"])
    await put_to_sleep(stack, "thread:1", "thread:2")
    await eventually(lambda: used(stack) < 3 * 2**20, "Redis to free the stream")
    stack.redis.call("CONFIG", "SET", "maxmemory", 5 * 2**20)
    await asyncio.sleep(0.1)  # a writer measures Redis's memory at most this often
    assert problem(await stack.post("thread:1", json="new")) == (507, "storage_full")
    post = await HttpPoster(stack.edge).post("thread:1", "new", token=token(publish=["*"]))
    assert (post.code, kinds_of_key(stack, "thread:1")) == ("storage_full", {"h"})

    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    await stack.retract("thread:1", ids[0])
    assert asleep(stack, "thread:1").messages == 99
    async with waker_of(stack) as waker, waker.briefly(b"thread:1"):
        await stack.retract("thread:1", ids[1])
        assert not asleep(stack, "thread:1")
    assert (asleep(stack, "thread:1").messages, kinds_of_key(stack, "thread:1")) == (98, {"h"})
    await stack.erase("thread:2")

    stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    await eventually(lambda: is_taken(stack, "thread:1"), "the writer to see the room")
    assert (await stack.info("thread:1"))["messages"] == 99
