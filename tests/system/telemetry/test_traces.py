"""One trace, from the publisher through the writer and Redis to each edge."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import pytest

from tests.support import HttpPoster, WebSocket, WebSocketPoster, eventually, problem, route, unique
from tests.support.scraping import reaches

pytestmark = pytest.mark.anyio


class Caller:
    def __init__(self, flags="01"):
        self.trace_id, self.span_id = secrets.token_hex(16), secrets.token_hex(8)
        self.headers = {"traceparent": f"00-{self.trace_id}-{self.span_id}-{flags}"}


async def spans_of(collector, trace_id, count):
    await eventually(lambda: len(collector.spans(trace_id)) >= count, f"{count} spans")
    return sorted(collector.spans(trace_id), key=lambda span: span.name)


async def single(stack, channel, headers):
    return [(await stack.post(channel, json="hi", headers=headers)).json()["id"]]


async def batch(stack, channel, headers):
    items = [{"channel": channel, "data": number} for number in range(3)]
    response = await stack.writer.request("POST", "/v1/publish", json=items, headers=headers)
    return [result["id"] for result in response.json()["results"]]


async def post_on_the_fast_lane(stack, channel, headers):
    return [(await HttpPoster(stack.edges[0]).post(channel, "hi", headers=headers)).id]


async def post_on_quart(stack, channel, headers):
    return [(await HttpPoster(stack.edges[1]).post(channel, "hi", headers=headers)).id]


@pytest.mark.parametrize("send", [single, batch, post_on_the_fast_lane, post_on_quart])
async def test_one_trace_reaches_both_edges_and_every_log(stack, collector, send):
    channel, caller = unique("guest"), Caller()
    async with AsyncExitStack() as connections:
        clients = [
            await connections.enter_async_context(WebSocket(edge).subscribe(channel))
            for edge in stack.edges * 2
        ]
        ids = await send(stack, channel, caller.headers)
        for client in clients:
            events = await client.take(len(ids))
            assert [event.id for event in events] == ids
            assert caller.trace_id not in str(events)
        append, *fan_outs, publish = await spans_of(collector, caller.trace_id, 4)
    assert (publish.name, publish.parent) == ("publish", caller.span_id)
    assert (append.name, append.parent) == ("append", publish.id)
    assert publish.resource["service.name"] == append.resource["service.name"] == "tailrace-writer"
    assert sorted(span.resource["process.pid"] for span in fan_outs) == sorted(e.pid for e in stack.edges)
    for span in fan_outs:
        assert (span.name, span.parent, span.resource["service.name"]) == (
            "fan-out",
            append.id,
            "tailrace-edge",
        )
        assert span.attributes["messaging.destination.name"] == channel
        assert (span.attributes["messaging.message.id"], span.attributes["tailrace.subscribers"]) == (
            ids[0],
            2,
        )
    for server in (stack.writer, *stack.edges):
        logged = [record["event"] for record in server.records() if record.get("trace_id") == caller.trace_id]
        assert logged == ["published" if server is stack.writer else "delivered"]


async def test_a_message_that_only_a_poll_waits_for_is_traced(stack, collector, channel):
    caller, [first] = Caller(), await stack.publish(channel, ["old"])
    await reaches(stack.edge, 0, "connections")
    waiting = asyncio.create_task(stack.edge.request("GET", route("poll", channel, after=first)))
    await reaches(stack.edge, 1, "connections", transport="poll")
    await stack.history(channel)  # Redis has answered this edge since, so the poll's first read is over
    await single(stack, channel, caller.headers)
    await waiting
    _, fan_out, _ = await spans_of(collector, caller.trace_id, 3)
    assert fan_out.attributes["tailrace.subscribers"] == 1


async def test_a_websocket_post_starts_a_trace_at_the_writer(stack, collector):
    channel = unique("guest")
    async with WebSocket(stack.edge).subscribe(channel) as events:
        await WebSocketPoster(stack.edge).post(channel, "hi")
        await events.next()
        [record] = [record for record in stack.writer.records() if record.get("channel") == channel]
        _, fan_out, publish = await spans_of(collector, record["trace_id"], 3)
    assert (fan_out.name, publish.parent) == ("fan-out", "")


async def test_a_trace_that_is_not_sampled_is_neither_stored_nor_sent(stack, collector, channel):
    unsampled, sampled = Caller("00"), Caller()
    async with WebSocket(stack.edge).subscribe(channel) as events:
        for caller in (unsampled, sampled):
            await single(stack, channel, caller.headers)
            await events.next()
        await spans_of(collector, sampled.trace_id, 3)
    assert collector.spans(unsampled.trace_id) == []
    [stream] = stack.redis.call("KEYS", f"*:s:{channel}")
    stored = str(stack.redis.call("XRANGE", stream, "-", "+"))
    assert sampled.trace_id in stored and unsampled.trace_id not in stored


async def test_a_retry_in_another_trace_is_still_a_repeat(stack, channel):
    answers = [
        await stack.post(channel, content=b"a\n\nb", headers=Caller().headers | {"Idempotency-Key": "once"})
        for _ in range(2)
    ]
    assert [answer.status_code for answer in answers] == [201, 200]
    assert await stack.stored(channel) == ["a\n\nb"]


@pytest.mark.parametrize("send", [single, post_on_the_fast_lane, post_on_quart])
@pytest.mark.parametrize("header", [b"", b"nonsense", b"00-\xff\xfe-01", b"00-" + b"0" * 9000], ids=len)
async def test_a_malformed_traceparent_is_ignored(stack, send, header):
    channel = unique("guest")
    await send(stack, channel, {"traceparent": header})
    assert await stack.stored(channel) == ["hi"]


async def test_a_failed_publish_is_an_error_in_its_trace_and_a_warning_with_its_id(
    build_stack, collector, channel
):
    stack, caller = build_stack(lane="quart", edges=0, env=collector.env), Caller()
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    assert problem(await stack.post(channel, json=1, headers=caller.headers)) == (507, "storage_full")
    append, publish = await spans_of(collector, caller.trace_id, 2)
    assert append.failed and publish.failed and publish.attributes["http.response.status_code"] == 507
    [record] = [record for record in stack.writer.records() if record.get("trace_id") == caller.trace_id]
    assert record["level"] == "warning"
