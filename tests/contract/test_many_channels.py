"""Several channels on one connection, and the cursors that cover them."""

import pytest

from tests.support import problem, unique

pytestmark = pytest.mark.anyio


async def by_channel(events, count):
    received = {}
    for event in await events.take(count):
        received.setdefault(event.channel, []).append(event.data)
    return received


async def test_each_channel_keeps_its_own_order(stack, transport):
    a, b = unique(), unique()
    async with transport.subscribe(a, b) as events:
        for n in range(3):
            await stack.publish(a, [n])
            await stack.publish(b, [-n])
        assert await by_channel(events, 6) == {a: [0, 1, 2], b: [0, -1, -2]}


async def test_channel_and_after_come_in_pairs(stack, transport):
    a, b, c = unique(), unique(), unique()
    ids = {channel: await stack.publish(channel, range(3)) for channel in (a, b, c)}
    async with transport.subscribe(a, b, c, after={a: ids[a][0], b: ids[b][1], c: "0"}) as events:
        assert await by_channel(events, 6) == {a: [1, 2], b: [2], c: [0, 1, 2]}


async def test_last_applies_to_each_channel(stack, transport):
    a, b = unique(), unique()
    await stack.publish(a, range(5))
    await stack.publish(b, range(1))
    async with transport.subscribe(a, b, last=2) as events:
        assert await by_channel(events, 3) == {a: [3, 4], b: [0]}


@pytest.mark.parametrize("returning", ["abc", "cab", "ca", "b", "dabc"])
async def test_the_opaque_cursor_survives_reordering_adding_and_dropping(stack, sse, transport, returning):
    names = {letter: unique() for letter in "abcd"}
    async with sse.subscribe(names["a"], names["b"], names["c"]) as events:
        await stack.publish(names["a"], ["seen", "seen"])
        await stack.publish(names["b"], ["seen"])
        await events.take(3)
    for channel in names.values():
        await stack.publish(channel, ["while away"])

    channels = [names[letter] for letter in returning]
    async with transport.on(stack.edges[1]).subscribe(*channels, after=events.cursor) as events:
        for channel in channels:
            await stack.publish(channel, ["live"])
        expected = {c: ["live"] if c == names["d"] else ["while away", "live"] for c in channels}
        assert await by_channel(events, sum(map(len, expected.values()))) == expected


async def test_the_very_first_sse_id_covers_every_channel(stack, sse):
    channels = [unique() for _ in range(3)]
    async with sse.open(sse.target(*channels)) as events:
        await events.next()
    for channel in channels:
        await stack.publish(channel, ["while away"])
    async with sse.subscribe(*channels, headers={"Last-Event-ID": events.cursor}) as events:
        assert await by_channel(events, 3) == {channel: ["while away"] for channel in channels}


async def test_every_sse_id_resumes_exactly_after_its_event(stack, sse):
    a, b = unique(), unique()
    await stack.publish(a, ["a1", "a2"])
    await stack.publish(b, ["b1", "b2"])
    async with sse.subscribe(a, b, last=2) as events:
        seen = [((await events.next()).data, events.cursor) for _ in range(4)]
    await stack.publish(a, ["a3"])
    for index, (_, cursor) in enumerate(seen):
        rest = sorted([data for data, _ in seen[index + 1 :]] + ["a3"])
        async with sse.subscribe(a, b, last=2, headers={"Last-Event-ID": cursor}) as events:
            assert sorted(await events.data(len(rest))) == rest


async def test_a_hundred_channels_fit_and_one_more_does_not(stack, sse, transport):
    channels = [unique() for _ in range(100)]
    async with sse.subscribe(*channels) as events:
        cursor = events.cursor
    await stack.publish(channels[-1], ["while away"])
    async with transport.subscribe(*channels, headers={"Last-Event-ID": cursor}) as events:
        assert await events.data(1) == ["while away"]
    assert problem(await transport.refusal(transport.target(*channels, unique()))) == (
        400,
        "too_many_channels",
    )


async def test_a_gap_belongs_to_one_channel(stack, transport):
    short, long = unique("keep3"), unique()
    after = {channel: (await stack.publish(channel, range(5)))[0] for channel in (short, long)}
    async with transport.subscribe(short, long, after=after) as events:
        received = await events.take(8)
    assert [e.get("data", e.type) for e in received if e.channel == short] == ["gap", 2, 3, 4]
    assert [e.get("data", e.type) for e in received if e.channel == long] == [1, 2, 3, 4]


async def test_one_forbidden_channel_refuses_the_whole_url(transport, channel):
    for other, expected in [(unique("private"), (401, "unauthorized")), ("unruled", (404, "no_rule"))]:
        assert problem(await transport.refusal(transport.target(channel, other))) == expected
