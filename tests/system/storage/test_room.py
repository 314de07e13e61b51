"""A Redis that is nearly full: clients stop first, a burst's surplus goes, and our writes evict nothing."""

import pytest

from tests.support import POSTERS, RedisServer, Sse, eventually, problem, run, tailrace

from .watching import held, keys, rules

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

OPEN = 'publish = "anyone"\nrate_limit = "none"'


def fill_to(stack, share):
    used = stack.redis.call("INFO", "memory")["used_memory"]
    stack.redis.call("CONFIG", "SET", "maxmemory", int(used / share))


async def test_above_nine_tenths_clients_are_refused_and_the_backend_goes_on(build_stack):
    stack = build_stack(config=rules(c='publish = "anyone"\nrate_limit = "1000/1h"'))
    posters = [kind(stack.edge) for kind in POSTERS]
    for _ in range(3):  # so that a twentieth is far more than Redis's buffers and scripts vary by
        await stack.publish("c:ballast", ["x" * 500_000] * 20)
    first = await posters[0].post("c:1", "early", key="k")
    await eventually(  # or the memory in use would fall back below nine tenths
        lambda: stack.redis.call("INFO", "memory")["mem_clients_normal"] < 250_000,
        "Redis to free the buffer that brought the ballast",
    )
    fill_to(stack, 0.95)

    async def refused():
        return (await posters[0].post("c:probe", "x")).get("status") == 507

    await eventually(refused, "the writer to see that Redis is nearly full")
    for poster in posters:
        assert (await poster.post("c:1", "late")).code == "storage_full"
        assert (await poster.post("c:1", "early", key="k")).id == first.id
    assert (await stack.post("c:1", json="backend")).status_code == 201
    fill_to(stack, 0.8)
    assert (await posters[1].post("c:1", "room again")).type == "ok"
    assert await stack.stored("c:1") == ["early", "backend", "room again"]


@pytest.mark.parametrize(("size", "count"), [(200, 500), (50_000, 1), (900_000, 1), (100_000, 30)])
async def test_under_an_evicting_policy_our_own_writes_evict_nothing(build_stack, size, count):
    flags = ["--maxmemory", "16mb", "--maxmemory-policy", "volatile-lru"]
    stack = build_stack(config=rules(c='keep_for = "1d"'), edges=0, redis_flags=flags)
    once = {"json": "once", "headers": {"Idempotency-Key": "k"}}
    first = await stack.post("c:1", **once)
    async with stack.writer.client() as client:
        for turn in range(1000):
            batch = [{"channel": f"c:{turn}", "data": "x" * size, "key": f"{n}"} for n in range(count)]
            if not (answer := await client.post("/v1/publish", json=batch)).is_success:
                break
    assert problem(answer) == (507, "storage_full")
    assert stack.redis.call("INFO", "memory")["used_memory"] > 8 * 2**20
    again = await stack.post("c:1", **once)
    assert (again.status_code, again.json()) == (200, first.json())
    assert stack.redis.call("INFO", "stats")["evicted_keys"] == 0


async def test_an_import_stops_before_it_would_evict(build_stack, tmp_path):
    source, file = build_stack(config=rules(c='keep_for = "1d"'), edges=0), tmp_path / "all.ndjson"
    for n in range(20):
        await source.publish(f"c:{n}", ["x" * 100_000] * 5)
    run(tailrace("export", file, "--redis", source.redis.url)).check_returncode()
    with RedisServer(tmp_path, flags=["--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru"]) as small:
        command = tailrace("import", file, "--redis", small.url)
        done = run(command)
        assert (done.returncode, "Redis is out of memory" in done.stderr) == (1, True)
        assert small.call("KEYS", "*:s:*")
        assert small.call("INFO", "stats")["evicted_keys"] == 0


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
async def test_a_bursts_surplus_goes_before_a_publish_is_refused(build_stack, policy):
    config = rules(burst="keep_messages = 2", other=OPEN) + "[limits]\nburst_seconds = 3600"
    stack = build_stack(
        config=config, edges=0, redis_flags=["--maxmemory", "8mb", "--maxmemory-policy", policy]
    )
    await stack.publish("burst:quiet", ["x" * 100_000] * 20)
    assert held(stack, "burst:quiet") == 20
    for _ in range(40):
        await stack.publish("burst:busy", ["x" * 100_000] * 4)
    assert held(stack, "burst:quiet") == 2


@pytest.mark.parametrize("policy", ["in its config", "set while it ran"])
async def test_an_eviction_is_still_a_gap_after_redis_has_restarted(build_stack, policy):
    flags = ["--maxmemory-policy", "volatile-lru"] if policy == "in its config" else []
    stack = build_stack(config=rules(c='keep_for = "1d"'), persist=True, redis_flags=flags)
    stack.redis.call("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    empty = (await stack.history("c:1"))["cursor"]
    await stack.publish("c:1", ["evicted"])
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    await eventually(lambda: not keys(stack, "?", "c:1"), "Redis to evict the channel")
    stack.redis.restart()
    async with Sse(stack.edge).subscribe("c:1", after=empty) as events:
        assert (await events.next()).reason == "reset"


async def test_a_restart_under_noeviction_costs_an_empty_channel_no_gap(build_stack):
    stack = build_stack(config=rules(c=""), persist=True)
    empty = (await stack.history("c:1"))["cursor"]
    stack.redis.restart()
    await stack.publish("c:1", ["first"])
    async with Sse(stack.edge).subscribe("c:1", after=empty) as events:
        assert (await events.next()).data == "first"
