"""An entry is in the firehose if and only if it was stored, whatever goes wrong meanwhile."""

import pytest

from tests.support import problem, route
from tests.support.firehose import Backend, told
from tests.support.witnesses import channel_in, key

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


async def test_a_call_that_is_repeated_is_there_once(stack, channel):
    backend = await Backend.from_now(stack.writer)
    stack.proxy.lose_reply_to = b"the reply is lost"
    await stack.publish(channel, ["the reply is lost", "B"])
    assert stack.proxy.lose_reply_to is None
    assert told(await backend.rest()) == ["the reply is lost", "B"]


async def test_a_script_that_fails_for_one_channel_refers_to_what_it_stored(stack, redis):
    refused, untrimmed, sound = channel_in(1, "thread"), channel_in(1, "keep3"), channel_in(1, "thread")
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


async def test_a_damaged_firehose_refuses_its_partitions_entries_and_stalls_no_other(stack, redis):
    damaged, sound = channel_in(2, "thread"), channel_in(3, "thread")
    [id] = await stack.publish(damaged, ["A"])
    backend, firehose = await Backend.from_now(stack.writer), key("firehose", damaged)
    redis.call("RENAME", firehose, "aside")
    redis.call("SET", firehose, "not a stream")
    try:
        assert problem(await stack.post(damaged, json="B")) == (503, "unavailable")
        for path in (route("history", damaged, id=id), route("channels", damaged)):
            assert problem(await stack.writer.request("DELETE", path)) == (503, "unavailable")
        assert await stack.stored(damaged) == ["A"]
        await stack.publish(sound, ["C"])
        assert told(await backend.page()) == ["C"]
        assert problem(await backend.ask()) == (503, "unavailable")
    finally:
        redis.call("RENAME", "aside", firehose)
    assert await backend.rest() == []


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
