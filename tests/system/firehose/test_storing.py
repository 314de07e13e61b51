"""An entry is in the firehose if and only if it was stored, whatever goes wrong meanwhile."""

import pytest

from tests.support import problem, route, unique
from tests.support.firehose import KEY, Backend, told
from tests.support.witnesses import key

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


async def test_a_call_that_is_repeated_is_there_once(stack, channel):
    backend = await Backend.from_now(stack.writer)
    stack.proxy.lose_reply_to = b"the reply is lost"
    await stack.publish(channel, ["the reply is lost", "B"])
    assert stack.proxy.lose_reply_to is None
    assert told(await backend.rest()) == ["the reply is lost", "B"]


async def test_a_script_that_fails_for_one_channel_refers_to_what_it_stored(stack, redis):
    refused, untrimmed, sound = unique("thread"), unique("keep3"), unique("thread")
    backend = await Backend.from_now(stack.writer)
    redis.call("SET", key("s", refused), "not a stream")
    redis.call("ACL", "SETUSER", "default", "-xtrim")  # so that the script fails after it has stored
    try:
        items = [{"channel": each, "data": n} for each in (refused, untrimmed, sound) for n in range(4)]
        results = (await stack.writer.request("POST", "/v1/publish", json=items)).json()["results"]
    finally:
        redis.call("ACL", "SETUSER", "default", "+xtrim")
    assert ["id" in result for result in results] == [False] * 4 + [True] * 8
    assert redis.call("XLEN", key("s", untrimmed)) == 4
    assert told(await backend.rest()) == ["gap: trimmed 1", 1, 2, 3, 0, 1, 2, 3]
    redis.call("DEL", key("s", refused))


async def test_a_damaged_firehose_refuses_entries_and_skips_none(stack, redis, channel):
    backend = await Backend.from_now(stack.writer)
    [id] = await stack.publish(channel, ["A"])
    redis.call("RENAME", KEY, "aside")
    redis.call("SET", KEY, "not a stream")
    try:
        assert problem(await stack.post(channel, json="B")) == (503, "unavailable")
        for path in (route("history", channel, id=id), route("channels", channel)):
            assert problem(await stack.writer.request("DELETE", path)) == (503, "unavailable")
        assert await stack.stored(channel) == ["A"]
        assert problem(await backend.ask()) == (503, "unavailable")
    finally:
        redis.call("RENAME", "aside", KEY)
    assert told(await backend.rest()) == ["A"]


async def test_a_firehose_that_refuses_the_next_id_is_begun_again(stack, redis, channel):
    behind = await Backend.from_now(stack.writer)
    await stack.publish(channel, ["A"])
    level = await Backend.from_now(stack.writer)
    redis.call("XDEL", KEY, redis.call("XADD", KEY, f"{2**49}-1", "foreign", "entry"))
    await stack.publish(channel, ["B"])
    assert told(await level.rest()) == ["B"]
    assert told(await behind.rest()) == ["lost: reset", "B"]


async def test_a_damaged_channel_is_waited_for(stack, redis, channel):
    backend, before = await Backend.from_now(stack.writer), unique("thread")
    await stack.publish(before, ["A"])
    await stack.publish(channel, ["B"])
    redis.call("RENAME", key("s", channel), "aside")
    redis.call("SET", key("s", channel), "not a stream")
    assert told(await backend.page()) == ["A"]
    assert problem(await backend.ask()) == (503, "unavailable")
    redis.call("RENAME", "aside", key("s", channel))
    assert told(await backend.rest()) == ["B"]


async def test_a_full_redis_adds_no_refused_message_and_still_tells_of_removals(stack, redis, channel):
    redis.call("FLUSHALL")
    ids = await stack.publish(channel, ["A", "B"])
    redis.call("CONFIG", "SET", "maxmemory", 1)
    try:
        assert problem(await stack.post(channel, json="C")) == (507, "storage_full")
        await stack.retract(channel, ids[0])
        backend = Backend(stack.writer, "0")
        assert told(await backend.rest()) == ["B", "retracted"]
        await stack.erase(channel)
        assert told(await backend.rest()) == ["deleted"]
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)
