"""Redis forgets, or its clock misleads: a `gap` wherever something was lost, and nowhere else."""

import asyncio
from contextlib import ExitStack

import pytest

from tailrace_shared.streams.append.call import NOTICE_CHANNELS
from tests.support import WebSocket, eventually, problem, route, unique
from tests.support.witnesses import RESET, audience, both_lanes, channel_in, insist, key, post, unavailable

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

HOUR = 3_600_000


def as_numbers(id):
    return tuple(map(int, id.split("-")))


def step_clock_back(redis, channel):
    """Leave the channel as Redis finds it after its clock stepped back an hour: with its last ID ahead."""
    [(old, fields)] = redis.call("XREVRANGE", key("s", channel), "+", "-", "COUNT", 1)
    ms, n = as_numbers(old.decode())
    new = f"{ms + HOUR}-{n}"
    redis.call("XADD", key("s", channel), new, *(word for pair in fields.items() for word in pair))
    redis.call("XDEL", key("s", channel), old)
    redis.call("SET", key("h", channel), redis.call("GET", key("h", channel)).replace(old, new.encode()))
    return new


async def test_a_flush_reaches_subscribers_with_no_publish_to_wake_them(stack, redis, channel):
    async with audience(stack, channel) as everyone:
        await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])
        redis.call("FLUSHALL")
        await everyone.expect(channel, ["A", RESET])
        await stack.publish(channel, ["B"])
        await everyone.expect(channel, ["A", RESET, "B"])


async def test_resuming_across_a_flush_is_a_reset_and_then_all_that_is_there(stack, redis, channel):
    async with audience(stack, channel) as everyone:
        [first] = await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])
    with ExitStack() as away:  # or an edge may still hold B, and rightly deliver it
        for edge in stack.edges:
            away.enter_context(edge.paused())
        # A call for so many channels sends no notice, which would carry B to a paused edge.
        names = [channel, *(unique() for _ in range(NOTICE_CHANNELS))]
        batch = [{"channel": name, "data": "B"} for name in names]
        answer = await stack.writer.request("POST", "/v1/publish", json=batch)
        assert "id" in answer.json()["results"][0]
        redis.call("FLUSHALL")
        await stack.publish(channel, ["C", "D"])
    async with audience(stack, channel, after=first) as everyone:
        await everyone.expect(channel, [RESET, "C", "D"])


async def test_expiry_is_a_gap_only_for_those_who_missed_something(stack, redis):
    quiet, busy = unique("brief"), unique("brief")
    [only] = await stack.publish(quiet, ["A"])
    first, _ = await stack.publish(busy, ["A", "B"])
    await eventually(
        lambda: not redis.call("EXISTS", key("s", quiet), key("s", busy)), "the streams to expire"
    )
    async with audience(stack, quiet, busy, after={quiet: only, busy: first}) as everyone:
        await everyone.expect(busy, ["gap: trimmed 1"])
        await everyone.expect(quiet, [])


async def test_rings_trimmed_from_the_doorbell_lose_no_message(stack, redis):
    channel, noisy = channel_in(9), channel_in(9)
    async with audience(stack, channel) as everyone:
        with stack.edges[0].paused(), stack.edges[1].paused():
            await stack.publish(noisy, ["answers the reads that are blocked"])
            await stack.publish(channel, ["A"])
            await stack.publish(noisy, ["the one ring that is left"])
            redis.call("XTRIM", key("bell", channel), "MAXLEN", 1)
        await everyone.expect(channel, ["A"])


async def test_rings_numbered_below_the_last_one_seen_are_heard(stack, redis):
    channel = channel_in(10)
    bell = key("bell", channel)
    async with audience(stack, channel) as everyone:
        redis.call("XADD", bell, f"{redis.call('TIME')[0] * 1000 + HOUR}-0", "p", "0-0", "c", "")
        await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])
        redis.call("DEL", bell)
        await stack.publish(channel, ["B"])
        await everyone.expect(channel, ["A", "B"])


async def test_an_evicted_head_is_rebuilt_from_its_stream(stack, redis, channel):
    async with audience(stack, channel) as everyone:
        ids = await stack.publish(channel, ["A", "B"])
        redis.call("DEL", key("h", channel))
        async with audience(stack, channel, after=ids[0]) as latecomers:
            [id] = await stack.publish(channel, ["C"])
            await latecomers.expect(channel, ["B", "C"])
        await everyone.expect(channel, ["A", "B", "C"])
    assert id.endswith("-3")


async def test_an_evicted_stream_is_counted_by_its_head(stack, redis, channel):
    ids = await stack.publish(channel, ["A", "B", "C"])
    redis.call("DEL", key("s", channel))
    await stack.publish(channel, ["D"])
    async with audience(stack, channel, after=ids[0]) as everyone:
        await everyone.expect(channel, ["gap: trimmed 2", "D"])


async def test_a_position_from_before_a_partitions_first_publish_is_no_gap(stack, redis, channel):
    redis.call("FLUSHALL")
    async with WebSocket(stack.edge).subscribe(channel) as events:
        position = events.subscribed[channel].id
    await stack.publish(channel, ["A"])
    async with audience(stack, channel, after=position) as everyone:
        await everyone.expect(channel, ["A"])


async def test_an_empty_channels_position_cannot_vouch_once_redis_has_evicted(build_stack, channel):
    stack = build_stack(redis_flags=["--maxmemory-policy", "allkeys-random"])
    async with WebSocket(stack.edge).subscribe(channel) as events:
        position = events.subscribed[channel].id
    stack.edge.kill()
    await stack.publish(channel, ["evicted"])
    kept = {name: stack.redis.call("DUMP", name) for name in stack.redis.call("KEYS", "*:meta")}
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    await eventually(lambda: stack.redis.call("DBSIZE") == 0, "Redis to evict")
    stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    for name, value in kept.items():  # the hard case: only the channel's own keys went
        stack.redis.call("RESTORE", name, 0, value)
    await stack.publish(channel, ["B"])
    stack.edge.start()
    async with audience(stack, channel, after=position) as everyone:
        await everyone.expect(channel, [RESET, "B"])


async def test_clocks_that_differ_or_step_back_leave_one_rising_order(build_stack, tmp_path, channel):
    (tmp_path / "sitecustomize.py").write_text(
        "import time\nreal = time.time_ns\n"
        "time.time_ns = lambda: real() - 10**10\ntime.time = lambda: time.time_ns() / 1e9\n"
    )
    stack = both_lanes(build_stack())
    stack.add_writer(env={"PYTHONPATH": str(tmp_path)})
    ids = [await insist(stack, channel, n, writer=stack.writers[n % 2]) for n in range(4)]
    ids[-1] = step_clock_back(stack.redis, channel)
    async with audience(stack, channel, after=ids[0]) as everyone:
        ids += [await insist(stack, channel, n, writer=stack.writers[n % 2]) for n in range(4, 8)]
        await everyone.expect(channel, [*range(1, 8)])
    assert [n for _, n in map(as_numbers, ids)] == [*range(1, 9)]
    assert ids == sorted(ids, key=as_numbers)


async def test_a_new_primary_with_a_slow_clock_does_not_reuse_a_lost_id(stack, redis, channel):
    await stack.publish(channel, ["A"])
    first = step_clock_back(redis, channel)
    redis.call("SAVE")  # all that the next primary will have
    [lost] = await stack.publish(channel, ["lost"])
    redis.restart()
    other = await insist(stack, channel, "B")
    assert as_numbers(other)[1] == as_numbers(lost)[1]
    assert other != lost
    async with audience(stack, channel, after=lost) as everyone:
        await everyone.expect(channel, [RESET, "B"])
    async with audience(stack, channel, after=first) as everyone:
        await everyone.expect(channel, ["B"])


async def test_a_full_redis_refuses_appends_but_reads_retracts_and_erases(stack, redis):
    channel = unique("keep3")
    ids = await stack.publish(channel, ["A", "B", "C"])
    redis.call("CONFIG", "SET", "maxmemory", 1)
    try:
        assert (await post(stack, channel, "D")).status_code == 507
        assert await stack.stored(channel) == ["A", "B", "C"]
        await stack.retract(channel, ids[1])
        assert await stack.stored(channel) == ["A", "C"]
        await stack.erase(channel)
        assert await stack.stored(channel) == []
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)


async def test_edges_reconnect_to_a_full_redis(stack, redis, channel):
    def subscribes():
        counts = redis.call("INFO", "commandstats").get("cmdstat_subscribe", {})
        return counts.get("calls", 0) + counts.get("rejected_calls", 0)

    async with audience(stack, channel) as everyone:
        redis.call("CONFIG", "SET", "maxmemory", 1)
        try:
            before = subscribes()
            redis.call("CLIENT", "KILL", "TYPE", "pubsub")
            await eventually(
                lambda: subscribes() >= before + 2 * len(stack.edges) + len(stack.writers),
                "the edges to subscribe to both topics again, and the writers to theirs",
            )
        finally:
            redis.call("CONFIG", "SET", "maxmemory", 0)
        await insist(stack, channel, "A")
        await everyone.expect(channel, ["A"])


async def test_an_edge_that_has_lost_redis_replays_nothing_that_redis_may_have_lost(stack, redis, channel):
    """Another edge may already have sent the client back to before those messages, with a reset."""
    async with audience(stack, channel) as everyone:
        [kept] = await stack.publish(channel, ["A"])
        redis.call("SAVE")
        await stack.publish(channel, ["lost"])
        await everyone.expect(channel, ["A", "lost"])
        redis.kill()
        for target in (route("history", channel), route("poll", channel, after=kept)):
            await asyncio.gather(*(unavailable(edge.request("GET", target)) for edge in stack.edges))
        redis.start()
        await everyone.expect(channel, ["A", "lost", RESET])


async def test_a_full_redis_still_answers_a_repeat_with_the_first_id(stack, redis, channel):
    first = (await post(stack, channel, "A", key="a")).json()["id"]
    redis.call("CONFIG", "SET", "maxmemory", 1)
    try:
        for writer in stack.writers:
            repeat = await post(stack, channel, "A", key="a", writer=writer)
            assert (repeat.status_code, repeat.json()["id"]) == (200, first)
            assert problem(await post(stack, channel, "other", key="a", writer=writer)) == (422, "key_reused")
            for new in "b", None:
                refused = await post(stack, channel, "B", key=new, writer=writer)
                assert problem(refused) == (507, "storage_full")
        batch = [{"channel": channel, "data": data, "key": data.lower()} for data in "BAC"]
        results = (await stack.writer.request("POST", "/v1/publish", json=batch)).json()["results"]
        assert [each.get("id") or each["error"]["status"] for each in results] == [507, first, 507]
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)
    assert (await post(stack, channel, "B", key="b")).status_code == 201  # a refusal does not use a key up
    assert await stack.stored(channel) == ["A", "B"]


async def test_publishes_without_a_key_leave_no_key_each(stack, redis, channel):
    await stack.publish(channel, [0])
    before = set(redis.call("KEYS", "*"))
    async with stack.writer.client() as client:
        await asyncio.gather(*(client.post(route("publish", channel), json=n) for n in range(1, 20)))
    assert sorted(await stack.stored(channel)) == [*range(20)]
    assert {
        name for name in set(redis.call("KEYS", "*")) - before if not name.endswith((b"meta", b"bell"))
    } == set()
