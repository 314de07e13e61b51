"""Blobs: clients see no difference, and a fault of their store costs only the channels that need it."""

import asyncio
import base64
import json
import random
import re

import pytest

from tests.support import POSTERS, TRANSPORTS, Sse, WebSocket, eventually, problem, route, unique
from tests.support.blob_stores import Bucket
from tests.support.deflating import Wire, prose
from tests.support.scraping import Scrape, metered

from .watching import agreed, everyone, key

pytestmark = pytest.mark.anyio

KIB, MIB = 1024, 1024 * 1024
TEXT = {"content-type": "text/plain"}
BODIES = {
    "application/json": b'{"n": 123456789012345678901234567890,\r\n "text": "%b"}'
    % ("é</script>\\n".encode() * 6000),
    "text/plain": 'one\r\n"two" \u2028 </script> 🙂\n'.encode() * 3000,
    "application/octet-stream": random.Random(1).randbytes(70_000),
}


def large(mark):
    return f"{mark} ".ljust(70_000, "x")


def marks(events):
    return [event["data"].split()[0] if event["type"] == "message" else event["type"] for event in events]


def placeless(text):
    return re.sub(r"\d{13}-\d+", "ID", text)


async def test_only_a_body_over_the_threshold_leaves_redis(stack, channel):
    at, over = f"at-{channel}".ljust(64 * KIB), f"over-{channel}".ljust(64 * KIB + 1)
    for body in at, over:
        assert (await stack.post(channel, content=body, headers=TEXT, params={"event": "e"})).is_success
    inline, referring = (
        each[b"r"] for _, each in stack.redis.call("XRANGE", key(stack, "s", channel), "-", "+")
    )
    assert inline.endswith(at.encode()) and len(referring) < 100
    [path] = stack.place.holding(channel)
    assert bytes(stack.place.objects.get(path).bytes()) == over.encode()


async def test_clients_cannot_tell_a_blob_from_an_inline_body(stack, channel):
    async def publish(writer, name):
        for kind, body in BODIES.items():
            target = route("publish", name, event="post", sender="u17")
            response = await writer.request("POST", target, content=body, headers={"content-type": kind})
            assert response.status_code == 201

    async def as_served(name, writer):
        async with everyone(stack, name) as live:
            await publish(writer, name)
            events = await agreed(live, 3)
        async with everyone(stack, name, last=3) as late:
            assert await agreed(late, 3) == events
        for server in *stack.edges, stack.writer:
            for query in {}, {"after": "0"}:
                assert (await stack.history(name, server=server, **query))["messages"] == events
        raw = []
        for edge in stack.edges:
            async with Sse(edge).open(route("sse", name, after="0", format="raw")) as stream:
                raw += [(frame.event, frame.data) for frame in [await stream.frame() for _ in range(4)][1:]]
        return placeless(json.dumps([events, raw]).replace(name, "CHANNEL"))

    before = stack.place.paths()
    inline_writer = stack.add_writer("--blob-threshold", "1MiB")
    inline = await as_served(unique(), inline_writer)
    assert stack.place.paths() <= before
    from_blobs = await as_served(channel, stack.writer)
    assert len(stack.place.paths() - before) == 3
    assert [from_blobs] == [inline]


async def test_large_and_small_keep_their_order_on_several_channels(stack):
    one, other = unique(), unique()
    values = [large(n) if n % 3 else f"{n}" for n in range(7)]
    async with everyone(stack, one, other) as live:
        await asyncio.gather(stack.publish(one, values), stack.publish(other, values))
        for subscriber in live:
            events = await subscriber.take(14)
            for name in one, other:
                assert [event.data for event in events if event.channel == name] == values


async def test_a_message_may_have_16_mib_and_no_more(stack, channel):
    body = random.Random(2).randbytes(16 * MIB)
    assert problem(await stack.post(channel, content=body + b"x")) == (413, "too_large")
    async with WebSocket(stack.edge).subscribe(channel) as events:
        assert (await stack.post(channel, content=body)).status_code == 201
        assert [base64.b64decode((await events.next()).data)] == [body]


@pytest.mark.slow
async def test_16_mib_pass_through_every_way_in_and_out(stack):
    channel, text = unique("guest"), "x" * (16 * MIB - 2)
    for edge in stack.edges:
        for poster in POSTERS:
            async with WebSocket(edge).subscribe(channel) as events:
                await poster(edge).post(channel, text)
                assert len((await events.next()).data) == len(text)
    [id] = await stack.publish(channel, [text])
    for edge in stack.edges:
        for kind in TRANSPORTS:  # in turn, as one process reads for all, and each read has a time limit
            async with kind(edge).subscribe(channel, last=1) as late:
                event = await late.next()
            assert (event.id, event.data == text) == (id, True)
    for server in *stack.edges, stack.writer:
        page = await stack.history(channel, server=server)
        assert ([len(each["data"]) for each in page["messages"]], page["more"]) == ([len(text)], True)


async def test_history_pages_through_more_than_one_page_may_hold(stack, channel):
    ids = await stack.publish(channel, [f"{n} ".ljust(MIB + MIB // 2, "x") for n in range(5)])
    for way, cursor in ("after", "0"), ("before", None):
        pages, more = [], True
        while more:
            page = await stack.history(channel, **{way: cursor})
            pages.append([each["id"] for each in page["messages"]])
            cursor, more = page["cursor"] if way == "after" else pages[-1][0], page["more"]
            assert "gap" not in page
        assert len(pages) > 1
        assert [id for page in sorted(pages) for id in page] == ids


async def test_the_newest_page_is_served_while_large_messages_keep_coming(stack):
    channel = unique("all")
    await stack.publish(channel, [large("first")])

    async def keep_publishing():
        async with stack.writer.client() as client:
            while True:
                await client.post(route("publish", channel), content=large("more"), headers=TEXT)

    publishers = [asyncio.create_task(keep_publishing()) for _ in range(6)]
    try:
        async with stack.edge.client() as client:
            for _ in range(25):
                page = (await client.get(route("history", channel, limit=1))).raise_for_status().json()
                assert [each["id"] for each in page["messages"]] == [page["cursor"]]
    finally:
        for task in publishers:
            task.cancel()
        await asyncio.wait(publishers)
        await stack.erase(channel)


async def test_a_blob_that_is_gone_or_cut_short_is_a_gap(stack, channel):
    ids = await stack.publish(channel, [large(f"{n} {channel}-{n}") for n in range(5)])
    [gone], [cut] = (stack.place.holding(f"{channel}-{n}") for n in (1, 3))
    stack.place.objects.delete(gone)
    stack.place.objects.put(cut, b'"3')
    async with everyone(stack, channel, after="0") as late:
        events = await agreed(late, 5)
    assert marks(events) == ["0", "gap", "2", "gap", "4"]
    assert [(gap.id, gap.reason, gap.missed) for gap in events[1::2]] == [
        (id, "reset", 1) for id in ids[1::2]
    ]
    newest = await stack.history(channel)
    assert (marks(newest["messages"]), newest["gap"]["id"], newest["gap"]["missed"]) == (
        ["0", "2", "4"],
        ids[3],
        2,
    )
    onward = await stack.history(channel, after=ids[0])
    assert (marks(onward["messages"]), onward["gap"], onward["more"]) == (["2"], events[1], True)


async def test_a_blob_with_one_byte_changed_is_a_gap(stack, channel):
    ids = await stack.publish(channel, [large(f"{n} {channel}-{n}") for n in range(3)])
    [path] = stack.place.holding(f"{channel}-1")
    stack.place.objects.put(path, bytes(stack.place.objects.get(path).bytes()).replace(b"xx", b"xy", 1))
    async with everyone(stack, channel, after="0") as late:
        assert marks(await agreed(late, 3)) == ["0", "gap", "2"]
    for server in *stack.edges, stack.writer:
        page = await stack.history(channel, server=server)
        assert (marks(page["messages"]), page["gap"]["id"]) == (["0", "2"], ids[1])


async def test_an_unreachable_store_delays_one_channel_and_then_delivers(stack, channel):
    other, busy = unique(), unique()
    [first, *_] = await stack.publish(channel, ["before", large("large"), "after"])
    with stack.place.unreachable():
        async with everyone(stack, channel, other, after={channel: first}) as waiting:
            await stack.publish(other, ["elsewhere"])
            assert marks(await agreed(waiting, 1)) == ["elsewhere"]
            batch = [(busy, "one"), (busy, large("two")), (busy, "three"), (other, "still")]
            *refusals, mixed = await asyncio.gather(
                stack.post(busy, json=large("refused")),
                stack.edge.request("GET", route("history", channel)),
                stack.edge.request("GET", route("history", channel, after=first)),
                stack.writer.request(
                    "POST", "/v1/publish", json=[{"channel": c, "data": d} for c, d in batch]
                ),
            )
            assert [problem(each) for each in refusals] == [(503, "unavailable")] * 3
            statuses = [each.get("error", {}).get("status") for each in mixed.json()["results"]]
            assert statuses == [None, 503, 503, None]
            assert marks(await agreed(waiting, 1)) == ["still"]
            stack.place.bring_back()
            assert marks(await agreed(waiting, 2)) == ["large", "after"]
    assert await stack.stored(busy) == ["one"]


async def test_a_poll_that_cannot_wait_for_a_blob_is_not_told_that_there_is_nothing(stack, channel):
    [first, _] = await stack.publish(channel, ["before", large("large")])
    target = route("poll", channel, after=first, timeout=0)
    with stack.place.unreachable():
        polls = await asyncio.gather(*(edge.request("GET", target) for edge in stack.edges))
        assert {problem(each) for each in polls} == {(503, "unavailable")}


async def test_what_is_retracted_while_it_is_waited_for_is_not_delivered(stack, channel):
    ids = await stack.publish(channel, [large("large"), "small"])
    with stack.place.unreachable():
        async with WebSocket(stack.edge).subscribe(channel, after="0") as waiting:
            await stack.retract(channel, ids[0])
            assert marks(await waiting.take(2)) == ["small", "retracted"]


async def test_a_publish_that_the_store_fails_is_counted(on_folder, channel):
    writer = metered(on_folder.add_writer)
    with on_folder.place.unreachable():
        response = await writer.request("POST", route("publish", channel), json=large("refused"))
    assert (response.status_code, Scrape(writer)("publishes_total", result="failed")) == (503, 1)


@pytest.mark.slow
async def test_a_batch_of_many_blobs_may_take_longer_than_one_call_may(build_stack, new_place, channel):
    stack = build_stack(writer_flags=["--blob-threshold", "1KiB"], **new_place("s3").options)
    items = [{"channel": channel, "data": f"{n}".ljust(1100)} for n in range(10_000)]
    response = await stack.writer.request("POST", "/v1/publish", json=items, timeout=150)
    assert sum("id" in each for each in response.json().get("results", [])) == len(items)


@pytest.mark.slow
async def test_an_edge_fetches_a_body_once_for_all_subscribers(on_s3, seaweed, channel):
    before = seaweed.gets()
    async with everyone(on_s3, channel) as live, everyone(on_s3, channel) as more:
        await on_s3.publish(channel, [large(n) for n in range(3)])
        await agreed(live + more, 3)
    async with everyone(on_s3, channel, last=2) as late:
        await agreed(late, 2)
    await on_s3.history(channel)
    assert seaweed.gets() - before == 3 * len(on_s3.edges)


@pytest.mark.slow
async def test_a_missing_bucket_or_a_wrong_key_is_no_gap(on_s3, build_stack, seaweed, channel):
    await on_s3.publish(channel, [large("large")])
    options = on_s3.place.options
    for wrong in (
        Bucket(seaweed, "missing").options,
        options | {"env": options["env"] | {"AWS_SECRET_ACCESS_KEY": "wrong"}},
        {},
    ):
        edge = build_stack(redis=on_s3.redis, writers=0, **wrong).edge
        assert problem(await edge.request("GET", route("history", channel))) == (503, "unavailable")
        await eventually(lambda edge=edge: "store for blobs" in edge.log, "a warning")


async def test_a_blob_is_compressed_for_those_who_ask_live_and_in_a_replay(stack, channel):
    text = prose(3 * MIB).encode()
    with Wire(stack.edge, channel, format="raw") as raw, Wire(stack.edge, channel, None) as plain:
        assert (await stack.post(channel, content=text, headers=TEXT)).is_success
        live, envelope = raw.next(), plain.next()
    assert live.compressed and live.payload == text and not envelope.compressed
    with Wire(stack.edges[1], channel, last=1) as late:
        assert (replayed := late.next()).compressed and replayed.payload == envelope.wire
