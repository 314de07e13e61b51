"""A burst over keep_messages or keep_bytes reaches subscribers with a cursor, and nobody else."""

import asyncio

import pytest

from tests.support import Sse, WebSocket, eventually, unique

from .watching import aged, agreed, everyone, held, keys, rules

pytestmark = pytest.mark.anyio

LIMITS = {"count": "keep_messages = 3", "size": "keep_bytes = 1000"}
VALUES = [f"{n}".ljust(300) for n in range(10)]


@pytest.fixture
def lasting(shared_stack, watch):
    """No burst ends during a test."""
    return watch(shared_stack(config=rules(**LIMITS) + "[limits]\nburst_seconds = 3600"))


@pytest.mark.parametrize("kind", LIMITS)
async def test_a_cursor_reads_a_burst_and_all_else_obeys_the_rule_at_once(lasting, kind):
    stack, channel = lasting, unique(kind)
    async with everyone(stack, channel) as live:
        ids = await stack.publish(channel, VALUES)
        assert [event.id for event in await agreed(live, 10)] == ids
    async with everyone(stack, channel, after=ids[0]) as resumed:
        assert [event.id for event in await agreed(resumed, 9)] == ids[1:]
    for start in {"after": "0"}, {"last": 10}:
        async with everyone(stack, channel, **start) as newcomers:
            assert [event.id for event in await agreed(newcomers, 3)] == ids[-3:]
    for server in stack.edge, stack.writer:
        for query in {}, {"after": "0"}, {"after": ids[0]}:
            page = await stack.history(channel, server=server, **query)
            assert ([each["id"] for each in page["messages"]], page["more"]) == (ids[-3:], False)
        assert page["gap"]["missed"] == 6
        assert (await stack.history(channel, server=server, before=ids[-3]))["messages"] == []
    assert (await stack.info(channel))["messages"] == 3


@pytest.mark.parametrize("kind", LIMITS)
async def test_a_retraction_reaches_the_surplus_and_brings_none_of_it_back(lasting, kind):
    stack, channel = lasting, unique(kind)
    ids = await stack.publish(channel, VALUES)
    await stack.retract(channel, ids[2], ids[-1])
    assert await stack.stored(channel) == VALUES[-3:-1]
    async with Sse(stack.edge).subscribe(channel, after=ids[0]) as resumed:
        assert [event.id for event in await resumed.take(7)] == [ids[1], *ids[3:-1]]


async def test_four_batches_at_once_give_a_connected_subscriber_no_gap(build_stack):
    stack, channel = build_stack(config=rules(c="keep_messages = 100")), unique("c")
    batch = [{"channel": channel, "data": n} for n in range(1500)]
    async with WebSocket(stack.edge).subscribe(channel) as live:
        await asyncio.gather(*(stack.writer.request("POST", "/v1/publish", json=batch) for _ in range(4)))
        assert [event.id.split("-")[1] for event in await live.take(6000)] == [f"{n}" for n in range(1, 6001)]


async def test_a_quiet_channels_surplus_is_freed_once_the_burst_is_over(build_stack):
    stack = build_stack(config=rules(**LIMITS) + "[limits]\nburst_seconds = 1")
    ids = {kind: await stack.publish(f"{kind}:c", VALUES) for kind in LIMITS}
    await aged(stack, ids["size"][-1], 1000)
    for kind in LIMITS:
        async with everyone(stack, f"{kind}:c", after=ids[kind][0]) as resumed:
            gap, *messages = await agreed(resumed, 4)
        assert (gap.reason, gap.missed, [each.id for each in messages]) == ("trimmed", 6, ids[kind][-3:])
        await eventually(lambda kind=kind: held(stack, f"{kind}:c") == 3, "the surplus to go")
    assert not stack.redis.call("KEYS", "*:surplus")
    assert len(keys(stack, "s")) == 2


async def test_a_burst_holds_at_most_64_mib(lasting):
    channel = unique("count")
    for _ in range(7):
        await lasting.publish(channel, ["x" * (2**20 - 3)] * 10)  # a record has three bytes more
    assert held(lasting, channel) == 64
    await lasting.erase(channel)
