"""A Redis that has really filled up. tests/system/redis has the refusals themselves, on every topology."""

import pytest

from tests.support import WebSocket, eventually, problem, unique

from .watching import agreed, everyone, keys

pytestmark = pytest.mark.anyio

WARNING = "Redis may evict"


async def test_a_full_redis_loses_nothing_serves_newcomers_and_can_be_emptied(build_stack, channel):
    stack = build_stack(edges=0, redis_flags=["--maxmemory", "6mb"])
    ids = await stack.publish(channel, ["A", "B"])
    ballast, taken = unique(), []
    async with stack.writer.client() as client:
        while (answer := await client.post(f"/v1/publish/{ballast}", json="x" * 100_000)).is_success:
            taken.append(answer.json()["id"])
    assert problem(answer) == (507, "storage_full")
    stack.redis.call("CONFIG", "SET", "maxmemory", "4mb")  # so that no freed buffer makes room

    stack.add_edge()
    stack.writer.restart()
    fresh = unique()
    async with (
        everyone(stack, channel, after=ids[0]) as resumed,
        everyone(stack, fresh) as waiting,
        WebSocket(stack.edge).subscribe(ballast, after="0") as replay,
    ):
        assert [event.id for event in await replay.take(len(taken))] == taken
        assert [each["id"] for each in (await stack.history(channel))["messages"]] == ids
        assert (await stack.info(ballast))["messages"] == len(taken) > 10
        assert (await agreed(resumed, 1))[0].data == "B"
        await stack.retract(channel, ids[0])
        assert (await agreed(resumed, 1))[0].target == ids[0]
        assert problem(await stack.post(fresh, json="refused")) == (507, "storage_full")

        await stack.erase(ballast)
        assert (await replay.next()).type == "deleted"

        async def accepted():
            return (await stack.post(fresh, json="room again")).is_success

        await eventually(accepted, "Redis to have room")
        assert (await agreed(waiting, 1))[0].data == "room again"
    assert WARNING not in stack.edge.log + stack.writer.log


@pytest.mark.slow
async def test_a_shorter_rule_makes_room_in_a_full_redis(build_stack):
    stack = build_stack(edges=0, config='[[channels]]\nmatch = "*"')
    await stack.publish("c", ["x" * 100_000] * 80)
    stack.redis.call("CONFIG", "SET", "maxmemory", "6mb")
    assert problem(await stack.post("c", json="refused")) == (507, "storage_full")
    stack.config_path.write_text('[[channels]]\nmatch = "*"\nkeep_bytes = "1MB"\n[limits]\nundo_seconds = 0')
    stack.writer.restart()

    async def accepted():
        return (await stack.post("other", json="room again")).is_success

    await eventually(accepted, "the sweep to make room")
    assert len(await stack.stored("c")) == 9


async def test_an_evicting_policy_is_warned_of_and_an_evicted_channel_is_a_gap(build_stack, channel):
    stack = build_stack(redis_flags=["--maxmemory-policy", "allkeys-lru"])
    for server in stack.edge, stack.writer:
        await eventually(
            lambda server=server: WARNING in server.log and "allkeys-lru" in server.log, "a warning"
        )
    async with everyone(stack, channel) as live:
        ids = await stack.publish(channel, ["A", "B"])
        await agreed(live, 2)
        stack.redis.call("CONFIG", "SET", "maxmemory", 1)
        await eventually(lambda: not keys(stack, "?", channel), "Redis to evict the channel")
        stack.redis.call("CONFIG", "SET", "maxmemory", 0)
        assert (await stack.history(channel, after=ids[0]))["gap"]["reason"] == "reset"
        await stack.publish(channel, ["C"])
        for events in live:
            first, *_ = seen = [await events.next()]
            while seen[-1].type == "gap":
                seen.append(await events.next())
            assert (first.type, first.reason, seen[-1].data) == ("gap", "reset", "C")
