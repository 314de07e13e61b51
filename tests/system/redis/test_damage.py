"""A key that holds something foreign stalls only its own channels, and only until it is deleted."""

import asyncio
from contextlib import suppress

import pytest
from redis import ResponseError

from tests.support import eventually, route
from tests.support.witnesses import RETRACTED, audience, channel_in, insist, key, post, unavailable

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

DAMAGE = {
    "stream": ("s", "SET", "foreign"),
    "head": ("h", "LPUSH", "foreign"),
    "bell": ("bell", "SET", "foreign"),
    "meta": ("meta", "SET", "foreign"),
    "version": ("meta", "HSET", "version", "foreign"),
}


def overwrite(redis, name, command, *arguments):
    """In one step, or an edge could put the key back first."""
    script = "redis.call('DEL', KEYS[1]) redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"
    redis.call("EVAL", script, 1, name, command, *arguments)


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_corrupt_key_stalls_only_its_own_channels(stack, redis, damage):
    kind, *command = DAMAGE[damage]
    hurt, spared = channel_in(3), channel_in(3 if len(kind) == 1 else 4)
    async with audience(stack, hurt, spared) as everyone:
        await stack.publish(hurt, ["A"])
        await everyone.expect(hurt, ["A"])
        overwrite(redis, key(kind, hurt), *command)
        try:
            redis.call("CLIENT", "KILL", "TYPE", "normal")  # edges now look at everything again
            batch = [{"channel": hurt, "data": "refused"}, {"channel": spared, "data": "X"}]
            refused, stored = (await stack.writer.request("POST", "/v1/publish", json=batch)).json()[
                "results"
            ]
            assert (refused["error"]["code"], stored["channel"]) == ("unavailable", spared)
            await unavailable(post(stack, hurt, "refused"))
            await everyone.expect(spared, ["X"])
            assert hurt in stack.writer.log
        finally:
            redis.call("DEL", key(kind, hurt))
        await insist(stack, hurt, "B")
        await everyone.expect(hurt, ["A", "B"])


@pytest.mark.parametrize("command", [("SET", "foreign"), ("ZADD", 2, "not a tombstone")], ids=lambda c: c[0])
async def test_corrupt_notes_stall_only_their_channel(stack, redis, command):
    hurt, spared = channel_in(5), channel_in(5)
    async with audience(stack, hurt, spared) as everyone:
        ids = await stack.publish(hurt, ["A", "B"])
        await everyone.expect(hurt, ["A", "B"])
        await stack.retract(hurt, ids[1])
        await everyone.expect(hurt, ["A", "B", RETRACTED])
        overwrite(redis, key("n", hurt), *command)
        for edge in stack.edges:
            await unavailable(edge.request("GET", route("history", hurt, after="0")))
        await stack.publish(spared, ["X"])
        await everyone.expect(spared, ["X"])
        redis.call("DEL", key("n", hurt))
        await stack.publish(hurt, ["C"])
        await everyone.expect(hurt, ["A", "B", RETRACTED, "C"])
        assert await stack.stored(hurt) == ["A", "C"]


FOREIGN_ENTRIES = {
    "huge time": (f"{2**63}-9", "p", "0-0", "o", 0, "r", "x"),
    "huge number": (f"{2**49}-{2**63}", "p", "0-0", "o", 0, "r", "x"),
    "huge time and wrong fields": (f"{2**63}-9", "text", "foreign"),
    "wrong fields": ("*", "text", "foreign"),
}


@pytest.mark.parametrize("entry", FOREIGN_ENTRIES)
async def test_a_foreign_entry_stalls_only_its_channel_and_never_hangs_redis(stack, redis, entry):
    hurt, spared = channel_in(8), channel_in(8)
    await stack.publish(hurt, ["A", "B", "C"])
    async with audience(stack, hurt, spared) as everyone:
        foreign = redis.call("XADD", key("s", hurt), *FOREIGN_ENTRIES[entry])
        try:
            # A page from the middle is found by halves, between the first entry and the last.
            pages = [server.request("GET", route("history", hurt, limit=2)) for server in stack.edges]
            await asyncio.gather(*map(unavailable, pages))
            assert redis.call("PING")  # a script that still ran would make this BUSY

            async def named():  # the log takes only a few causes at a time
                await stack.edge.request("GET", route("history", hurt, limit=2))
                return f"a foreign entry, {foreign.decode()}" in stack.edge.log

            await eventually(named, "the log to name the entry")
        finally:
            with suppress(ResponseError):
                redis.call("SCRIPT", "KILL")  # so that a failure here is not every later test's
        batch = [{"channel": hurt, "data": "D"}, {"channel": spared, "data": "X"}]
        results = (await stack.writer.request("POST", "/v1/publish", json=batch)).json()["results"]
        await everyone.expect(spared, ["X"])
    redis.call("XDEL", key("s", hurt), foreign)
    assert await stack.stored(hurt) == [*("ABCD" if "id" in results[0] else "ABC")]


@pytest.mark.parametrize("field", ["since", "evictions", "partitions"])
async def test_a_partitions_record_with_a_foreign_field_harms_nobody_else(stack, redis, field):
    hurt, spared = channel_in(6), channel_in(7)
    await stack.publish(hurt, ["A"])
    redis.call("HSET", key("meta", hurt), field, "foreign")
    try:
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        assert (await stack.history(channel_in(6)))["messages"] == []
        async with audience(stack, spared) as everyone:
            await insist(stack, spared, "X")
            await everyone.expect(spared, ["X"])
    finally:
        redis.call("DEL", key("meta", hurt))


async def test_a_writers_own_record_and_a_garbled_head_are_rebuilt(stack, redis, channel):
    await stack.publish(channel, ["A"])
    for name in redis.call("KEYS", "tailrace:*:c:*"):
        overwrite(redis, name, "LPUSH", "foreign")
    redis.call("SET", key("h", channel), "foreign")
    [id] = await stack.publish(channel, ["B"])
    assert id.endswith("-2")
    assert await stack.stored(channel) == ["A", "B"]


async def test_a_process_starts_although_the_first_partition_is_corrupt(build_stack):
    stack = build_stack()
    spared = channel_in(1)
    await stack.publish(spared, ["A"])
    overwrite(stack.redis, "tailrace:{0}:meta", "SET", "foreign")
    stack.edge.restart()
    async with audience(stack, spared, after="0") as everyone:
        await stack.publish(spared, ["B"])
        await everyone.expect(spared, ["A", "B"])
