"""Retracting a message, erasing a channel, and asking about one."""

import asyncio
import random
from contextlib import AsyncExitStack

import pytest

from tests.support import STREAMS, TRANSPORTS, WebSocket, eventually, problem, route, unique

pytestmark = pytest.mark.anyio


def outline(events):
    """A message as its data, and any other event as its type."""
    return [event.get("data", event.type) for event in events]


async def until_end(stack, events, channel):
    """Everything that a subscriber gets up to a message published now."""
    (end,) = await stack.publish(channel, ["end"])
    received = []
    while (event := await events.next()).get("id") != end:
        received.append(event)
    return received


async def test_subscribers_are_told_live_and_when_they_resume(stack, transport, channel):
    ids = await stack.publish(channel, range(3))
    async with transport.subscribe(channel) as events:
        await stack.retract(channel, ids[1])
        live = await events.next()
    assert live == {"type": "retracted", "channel": channel, "id": live.id, "target": ids[1]}
    assert live.id.endswith("-4")
    async with transport.on(stack.edges[1]).subscribe(channel, after=ids[2]) as events:
        assert await events.next() == live


async def test_a_retracted_message_is_skipped_without_a_gap_from_any_position(stack, transport, channel):
    ids = await stack.publish(channel, range(6))
    await stack.retract(channel, ids[0], ids[3], ids[2], ids[5])
    for after, left in zip(["0", *ids], [[1, 4], [1, 4], [4], [4], [4], [], []], strict=True):
        async with transport.subscribe(channel, after=after) as events:
            assert outline(await events.take(len(left) + 4)) == left + ["retracted"] * 4, after


async def test_a_retracted_message_leaves_every_edges_tail(stack, transport, channel):
    async with AsyncExitStack() as connections:
        # These keep the channel's messages in each edge's memory.
        holders = [
            await connections.enter_async_context(WebSocket(e).subscribe(channel)) for e in stack.edges
        ]
        ids = await stack.publish(channel, ["first", "spam", "last"])
        for holder in holders:
            await holder.take(3)
        await stack.retract(channel, ids[1])
        for edge, holder in zip(stack.edges, holders, strict=True):
            assert (await holder.next()).target == ids[1]
            for start in ({"after": holder.subscribed[channel].id}, {"after": "0"}, {"last": 2}):
                async with transport.on(edge).subscribe(channel, **start) as events:
                    assert outline(await events.take(3)) == ["first", "last", "retracted"], start
            async with transport.on(edge).subscribe(channel, after=ids[0]) as events:
                assert outline(await events.take(2)) == ["last", "retracted"]


@pytest.mark.redis_server
async def test_a_retracted_or_erased_message_leaves_redis(stack):
    retracted, erased, kept = unique(), unique(), unique()
    secrets = {channel: unique("secret") for channel in (retracted, erased, kept)}
    for channel, secret in secrets.items():
        id = (await stack.post(channel, json=secret, headers={"Idempotency-Key": "k"})).json()["id"]
        if channel == retracted:
            await stack.retract(channel, id)
    await stack.erase(erased)

    reads = {
        b"stream": ["XRANGE", "-", "+"],
        b"hash": ["HGETALL"],
        b"string": ["GET"],
        b"zset": ["ZRANGE", 0, -1],
    }
    for channel, secret in secrets.items():
        contents = []
        for key in stack.redis.call("KEYS", f"*{channel}*"):
            command, *arguments = reads[stack.redis.call("TYPE", key)]
            contents.append(stack.redis.call(command, key, *arguments))
        assert (secret in repr(contents)) == (channel == kept)


async def test_a_retry_does_not_bring_a_retracted_message_back(stack, channel):
    options = {"json": "spam", "headers": {"Idempotency-Key": "k"}}
    first = (await stack.post(channel, **options)).json()
    await stack.retract(channel, first["id"])
    assert (await stack.post(channel, **options)).json() == first
    assert await stack.stored(channel) == []


async def test_retracting_twice_tells_subscribers_once(stack, ws, channel):
    (id,) = await stack.publish(channel, [1])
    async with ws.subscribe(channel) as events:
        await asyncio.gather(*(stack.retract(channel, id) for _ in range(5)))
        assert outline(await until_end(stack, events, channel)) == ["retracted"]


@pytest.mark.redis_server
async def test_only_a_message_that_is_there_can_be_retracted(stack):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(5))
    await stack.retract(channel, ids[4])
    notice = (await stack.info(channel))["last_id"]
    for name, id, expected in [
        (channel, ids[0], (404, "not_found")),
        (channel, notice, (404, "not_found")),
        (channel, "9999999999999-4", (404, "not_found")),
        (unique(), ids[3], (404, "not_found")),
        ("unruled", ids[3], (404, "no_rule")),
    ]:
        assert problem(await stack.writer.request("DELETE", route("history", name, id=id))) == expected, id
    for id in (None, "", "+", "1-2-3"):
        assert problem(await stack.writer.request("DELETE", route("history", channel, id=id)))[0] == 400, id
    assert (await stack.info(channel))["last_id"] == notice


async def test_moderation_needs_the_writer_and_its_key(stack, channel):
    (id,) = await stack.publish(channel, ["kept"])
    for method, name in [("DELETE", "history"), ("DELETE", "channels"), ("GET", "channels")]:
        target = route(name, channel, id=id)
        assert problem(await stack.writer.request(method, target, authorized=False)) == (401, "unauthorized")
        on_edge = problem(await stack.edge.request(method, target, headers=stack.writer.headers))
        assert on_edge == ((401, "unauthorized") if name == "history" else (404, "not_found"))
    assert await stack.stored(channel) == ["kept"]


async def test_retracting_the_oldest_kept_message_neither_makes_nor_hides_a_gap(stack, transport):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(6))
    await stack.retract(channel, ids[3])
    async with transport.subscribe(channel, after=ids[2]) as events:
        assert outline(await events.take(3)) == [4, 5, "retracted"]
    async with transport.subscribe(channel, after=ids[0]) as events:
        assert outline(await events.take(4)) == ["gap", 4, 5, "retracted"]


async def test_a_retraction_does_not_push_other_messages_out(stack):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(3))
    await stack.retract(channel, ids[2])
    assert await stack.stored(channel) == [0, 1]


@pytest.mark.parametrize("seed", range(3))
async def test_pages_and_last_agree_with_a_list(stack, channel, seed):
    chance, model, every = random.Random(seed), {}, []

    async def check_page(expected, more, **query):
        page = await stack.history(channel, server=chance.choice([stack.writer, *stack.edges]), **query)
        assert ([m["id"] for m in page["messages"]], page["more"]) == (expected, more), query
        assert not page.get("gap")
        return page

    async with WebSocket(stack.edge).subscribe(channel):  # so that one edge answers from its tail
        for _ in range(5):
            ids = await stack.publish(channel, range(chance.randint(1, 60)))
            every += ids
            model |= dict.fromkeys(ids)
            start = chance.randrange(len(model))
            run = list(model)[start : start + chance.randint(0, 40)]
            doomed = list(dict.fromkeys(run + chance.sample(list(model), len(model) // 4)))
            chance.shuffle(doomed)
            await stack.retract(channel, *doomed)
            model = {id: None for id in model if id not in doomed}

            left = list(model)
            assert (await stack.info(channel))["messages"] == len(left)
            await stack.heard(channel)
            for limit in (1, chance.randint(2, 20), len(left) or 1, 1000):
                await check_page(left[-limit:], len(left) > limit, limit=limit)
                at = chance.randrange(len(every))
                older, newer = ([id for id in part if id in model] for part in (every[:at], every[at + 1 :]))
                await check_page(older[-limit:], len(older) > limit, limit=limit, before=every[at])
                await check_page(newer[:limit], len(newer) > limit, limit=limit, after=every[at])

            last, transport = chance.randint(1, 30), chance.choice(TRANSPORTS)(chance.choice(stack.edges))
            async with transport.subscribe(channel, last=last) as events:
                received = await until_end(stack, events, channel)
            assert [e.id for e in received if e.type != "retracted"] == left[-last:]
            every.append((await stack.info(channel))["last_id"])
            model[every[-1]] = None


async def test_a_reader_sees_no_gap_while_a_moderator_works_ahead_of_it(stack, transport, channel):
    ids = await stack.publish(channel, [[n, "x" * 20_000] for n in range(100)])
    doomed = random.Random(1).sample(ids, 40)

    async def read():
        shown, notices = [], 0
        async with transport.subscribe(channel, after="0") as events:
            while notices < len(doomed):
                event = await events.next()
                if event.type == "retracted":
                    shown, notices = [id for id in shown if id != event.target], notices + 1
                else:
                    assert event.type == "message"
                    shown.append(event.id)
        return shown

    shown, _ = await asyncio.gather(read(), stack.retract(channel, *doomed))
    assert shown == [id for id in ids if id not in doomed]


async def test_erasing_empties_the_history_and_subscriptions_go_on(stack, transport, channel):
    async with WebSocket(stack.edge).subscribe(channel) as holder:
        ids = await stack.publish(channel, range(3))
        await holder.take(3)
        async with transport.subscribe(channel) as live:
            await stack.erase(channel)
            deleted = await live.next()
            assert deleted == await holder.next() == {"type": "deleted", "channel": channel, "id": deleted.id}
            assert (await stack.stored(channel), (await stack.info(channel))["messages"]) == ([], 0)
            (new,) = await stack.publish(channel, ["new"])
            assert await live.data(1) == ["new"]
        assert new.endswith("-5")
        for edge in stack.edges:
            for after in ids:
                async with transport.on(edge).subscribe(channel, after=after) as events:
                    assert outline(await events.take(2)) == ["deleted", "new"]
            async with transport.on(edge).subscribe(channel, last=5) as events:
                assert (await events.next()).get("data") == "new" or await events.data(1) == ["new"]


async def test_erasing_is_for_one_channel_and_may_be_repeated(stack, channel):
    await stack.publish(f"{channel}/reply", ["kept"])
    await stack.erase(channel)
    await stack.publish(channel, [1])
    await stack.erase(channel)
    await stack.erase(channel)
    assert (await stack.stored(channel), await stack.stored(f"{channel}/reply")) == ([], ["kept"])


@pytest.mark.redis_server
async def test_info_counts_what_is_retained(stack):
    channel = unique("keep3")
    assert await stack.info(channel) == {"channel": channel, "messages": 0, "last_id": None, "subscribers": 0}
    ids = await stack.publish(channel, range(5))
    assert await stack.info(channel) == {
        "channel": channel,
        "messages": 3,
        "last_id": ids[4],
        "subscribers": 0,
    }


@pytest.mark.redis_server
async def test_info_counts_subscribers_across_edges_and_forgets_a_dead_edges(build_stack, lane, channel):
    stack = build_stack(lane=lane, edges=2)

    async def count_is(expected):
        return (await stack.info(channel))["subscribers"] == expected

    async with AsyncExitStack() as connections:
        for edge in stack.edges:
            for kind in STREAMS:
                await connections.enter_async_context(kind(edge).subscribe(channel, unique()))
        assert await count_is(6)
        with stack.edges[1].paused():
            assert await count_is(3)
        await eventually(lambda: count_is(6), "the edge to answer again")
        stack.edges[1].kill()
        assert await count_is(3)
    await eventually(lambda: count_is(0), "the subscribers to leave")


async def test_a_route_that_deletes_refuses_a_parameter_that_it_does_not_know(stack, channel):
    (id,) = await stack.publish(channel, ["kept"])
    erase, retract = route("channels", channel), route("history", channel, id=id)
    for target in (f"{erase}?id={id}", f"{erase}?id=", f"{erase}?{id}", f"{retract}&dry_run=1"):
        assert problem(await stack.writer.request("DELETE", target)) == (400, "bad_parameter"), target
    assert await stack.stored(channel) == ["kept"]
    assert (await stack.writer.request("DELETE", f"/v1/channels?channel={channel}&")).status_code == 204
