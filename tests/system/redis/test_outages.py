"""Redis goes away or falls silent. Clients stay connected, and everything carries on by itself."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support import RedisServer, Stack, eventually, route, unique
from tests.support.witnesses import DELETED, RESET, RETRACTED, audience, both_lanes, insist, post, unavailable

pytestmark = pytest.mark.anyio


async def probes(server):
    return [(await server.request("GET", path)).status_code for path in ("/healthz", "/readyz")]


async def refuses_but_stays_healthy(stack, channel):
    await asyncio.gather(
        *(unavailable(post(stack, channel, "refused", writer=writer)) for writer in stack.writers),
        *(unavailable(edge.request("GET", route("history", channel))) for edge in stack.edges),
    )
    for server in [*stack.writers, *stack.edges]:
        assert await probes(server) == [200, 200]


@pytest.mark.redis_server
async def test_a_restart_with_persistence_costs_nothing(build_stack, channel):
    stack = both_lanes(build_stack(persist=True))
    async with audience(stack, channel) as everyone:
        await stack.publish(channel, ["A"])
        stack.redis.restart()
        await insist(stack, channel, "B")
        await everyone.expect(channel, ["A", "B"])


@pytest.mark.redis_server
async def test_a_restart_without_persistence_is_a_gap(stack, redis, channel):
    async with audience(stack, channel) as everyone:
        await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])
        redis.kill()
        await refuses_but_stays_healthy(stack, channel)
        redis.start()
        await everyone.expect(channel, ["A", RESET])
        await insist(stack, channel, "B")
        await everyone.expect(channel, ["A", RESET, "B"])


async def test_a_hung_redis_is_a_prompt_503(stack, redis, channel):
    other = unique()
    async with audience(stack, channel) as everyone:
        with redis.paused():
            await refuses_but_stays_healthy(stack, other)
        await insist(stack, channel, "A")
        await everyone.expect(channel, ["A"])


async def test_silent_connections_are_replaced_and_the_backlog_delivered(stack, channel):
    async with audience(stack, channel) as everyone:
        await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])
        with stack.proxy.stalled():
            await insist(stack, channel, "B")
            await insist(stack, channel, "C")
            await everyone.expect(channel, ["A", "B", "C"])


async def test_idle_connections_that_a_nat_has_forgotten_fail_no_request(stack, channel):
    [first] = await stack.publish(channel, ["A"])
    await stack.retract(channel, first)
    await stack.stored(channel)
    with stack.proxy.stalled():
        assert (await post(stack, channel, "B")).status_code == 201
        assert (await stack.info(channel))["messages"] == 1
    assert await stack.stored(channel) == ["B"]


async def test_a_call_that_was_given_up_cannot_land_behind_a_later_one(stack, redis, channel):
    def errors():
        return redis.call("INFO", "errorstats").get("errorstat_ERR", {"count": 0})["count"]

    with stack.proxy.stalled():
        with stack.proxy.admitting_nobody():
            await unavailable(post(stack, channel, "given up"))
        await insist(stack, channel, "later")
        before = errors()
    await eventually(lambda: errors() > before, "Redis to refuse the straggler")
    assert await stack.stored(channel) == ["later"]


async def test_a_lost_reply_does_nothing_twice(stack, channel):
    async def losing_its_reply(action, marker):
        stack.proxy.lose_reply_to = marker.encode()
        result = await action
        assert stack.proxy.lose_reply_to is None
        return result

    async with audience(stack, channel) as everyone:
        ids = await losing_its_reply(stack.publish(channel, ["first", "second"]), "second")
        await everyone.expect(channel, ["first", "second"])
        assert [event.id for event in next(iter(everyone.of(channel).values()))] == ids
        await losing_its_reply(stack.retract(channel, ids[0]), f"r\n\n{ids[0]}")
        await everyone.expect(channel, ["first", "second", RETRACTED])
        await losing_its_reply(stack.erase(channel), "}:k:")  # nothing else here has a key
        [last] = await stack.publish(channel, ["third"])
        await everyone.expect(channel, ["first", "second", RETRACTED, DELETED, "third"])
    assert last.endswith("-5")


@pytest.mark.redis_server
async def test_flushed_scripts_are_loaded_again(stack, redis, channel):
    async with audience(stack, channel) as everyone:
        for value in "AB":
            redis.call("SCRIPT", "FLUSH")
            await stack.publish(channel, [value])
        await everyone.expect(channel, ["A", "B"])


async def test_processes_started_before_redis_wait_for_it(tmp_path, channel):
    redis = RedisServer(tmp_path)
    with Stack(tmp_path, redis=SimpleNamespace(url=redis.url), edges=0, writers=0) as stack:
        servers = [stack.add_writer(wait=False), stack.add_edge(wait=False)]
        for server in servers:
            await eventually(lambda s=server: "cannot connect" in s.log, "the log to name the cause")
            assert await probes(server) == [200, 503]
        await unavailable(post(stack, channel, "early"))
        stack.own(redis).start()
        for server in servers:
            server.wait_ready()
        async with audience(stack, channel) as everyone:
            await stack.publish(channel, ["A"])
            await everyone.expect(channel, ["A"])
