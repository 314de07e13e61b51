"""What lets channels be counted in millions: nothing is kept for a name, and no request looks at them all."""

import pytest

from tests.support import HttpPoster, WebSocket, eventually, unique
from tests.support.scraping import metered, reaches

from .watching import everyone, sweeps

pytestmark = pytest.mark.anyio


async def test_subscribing_stores_nothing_and_an_edge_forgets_the_channels(build_stack):
    stack = build_stack(edges=0, writers=0)
    edge = metered(stack.add_edge)
    await eventually(lambda: len(stack.redis.call("KEYS", "*:bell")) == 16, "the partitions to be opened")
    before = set(stack.redis.call("KEYS", "*"))
    channels = [unique() for _ in range(50)]
    async with WebSocket(edge).subscribe(channels[0]):
        async with everyone(stack, *channels, last=3):
            await stack.history(unique())
            await reaches(edge, 50, "channels")
        await reaches(edge, 1, "channels")
    await reaches(edge, 0, "channels")
    assert set(stack.redis.call("KEYS", "*")) == before


async def test_no_request_scans_the_keyspace(on_folder, watch):
    stack, channel = watch(on_folder), unique("guest")
    await eventually(lambda: any(map(sweeps, stack.writers)), "the hourly sweep to be over")
    stack.redis.call("CONFIG", "RESETSTAT")
    async with everyone(stack, channel, last=1) as live:
        ids = await stack.publish(channel, ["small", "x" * 70_000])
        await HttpPoster(stack.edge).post(unique("fleeting"), "posted", key="once")
        await live[0].take(2)
    await stack.history(channel)
    await stack.history(channel, after=ids[0])
    await stack.info(channel)
    await stack.retract(channel, ids[0])
    await stack.erase(channel)
    called = {name.removeprefix("cmdstat_") for name in stack.redis.call("INFO", "commandstats")}
    assert {"xadd", "xrange", "xdel"} <= called
    assert not called & {"scan", "keys", "randomkey", "sort"}


@pytest.mark.slow
async def test_a_quiet_channel_takes_at_most_1200_bytes(build_stack):
    config = '[[channels]]\nmatch = "*"\nkeep_for = "30d"'
    stack = build_stack(config=config, edges=0, redis_flags=["--stream-node-max-bytes", "512"])
    before, count = stack.redis.call("INFO", "memory")["used_memory"], 100_000
    for start in range(0, count, 5000):
        items = [{"channel": f"comments:page-{n}", "data": "x" * 198} for n in range(start, start + 5000)]
        assert "error" not in (await stack.writer.request("POST", "/v1/publish", json=items)).text
    each = (stack.redis.call("INFO", "memory")["used_memory"] - before) / count
    assert 200 < each <= 1200
