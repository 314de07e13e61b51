"""Wakes that no publish has asked for do not fill Redis, and none goes on for ever."""

import resource
import secrets

import pytest

from tailrace_shared.streams.hibernation.waker import BRIEF_AT_ONCE
from tests.support import eventually, problem, route
from tests.support.moderating import about, cut_short, publish_as
from tests.support.sleeping import KEYS, asleep

from .stores import slept

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]

CONFIG = '[limits]\nundo_seconds = 0\nburst_seconds = 0\n[[channels]]\nmatch = "*"\n'
LONG = ["x" * 50_000] * 100  # 5 MB in Redis


@pytest.fixture
def stack(build_stack, tmp_path):
    return build_stack(
        edges=0, config=CONFIG, flags=["--blobs", tmp_path / "blobs"], writer_flags=["--blob-grace", 5]
    )


def length(stack, channel):
    field = asleep(stack, channel)
    return field.messages if field else stack.redis.call("XLEN", KEYS.of(channel.encode()).stream)


async def too_long_to_wake(stack, policy):
    ids = await stack.publish("long", LONG)
    await slept(stack, "long")
    await eventually(lambda: stack.redis.call("INFO", "memory")["used_memory"] < 3 * 2**20, "free memory")
    stack.redis.call("CONFIG", "SET", "maxmemory", 5 * 2**20, "maxmemory-policy", policy)
    return ids


async def too_large_to_go_back(stack):
    channels = [f"thread:{n}" for n in range(5 * BRIEF_AT_ONCE)]
    for channel in channels:
        await stack.publish(channel, [secrets.token_urlsafe(45_000) for _ in range(6)])
    await publish_as(stack, "ann", channels)
    await slept(stack, *channels)
    resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    return channels


async def test_the_sweep_stops_waking_while_the_store_is_full(stack):
    channels = await too_large_to_go_back(stack)
    stack.config_path.write_text(f"{CONFIG}keep_messages = 6\n")

    def awake():
        return sum(not asleep(stack, channel) for channel in channels)

    def has_swept_twice():
        assert awake() <= BRIEF_AT_ONCE
        return stack.writer.log.count("the sweep needs the blob store") >= 2

    await eventually(has_swept_twice, "two sweeps")
    assert 0 < awake() <= BRIEF_AT_ONCE
    resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await eventually(lambda: {length(stack, channel) for channel in channels} == {6}, "the trimming")


async def test_removing_a_sender_stops_waking_when_both_the_store_and_redis_are_full(stack):
    channels = await too_large_to_go_back(stack)
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    *_, last = await cut_short(stack, "DELETE", about("senders", "ann"))
    assert last["error"]["status"] == 503
    assert 0 < sum(not asleep(stack, channel) for channel in channels) <= BRIEF_AT_ONCE


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
async def test_the_sweep_wakes_only_what_fits(stack, policy):
    await too_long_to_wake(stack, policy)
    stack.config_path.write_text(f"{CONFIG}keep_messages = 99\n")

    def is_refused():
        assert stack.redis.call("INFO", "stats")["evicted_keys"] == 0
        assert length(stack, "long") == 100
        return "Redis has no room" in stack.writer.log

    await eventually(is_refused, "the sweep")
    stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    await eventually(lambda: length(stack, "long") == 99, "the next sweep")


async def test_a_wake_that_redis_keeps_evicting_is_given_up(stack):
    """Only the staged keys have an expiry, so Redis evicts those."""
    ids = await too_long_to_wake(stack, "volatile-lru")
    refused = await stack.writer.request("DELETE", route("history", "long", id=ids[0]))
    assert problem(refused) == (507, "storage_full")
    stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    await stack.retract("long", ids[0])
    assert (await stack.info("long"))["messages"] == 99
