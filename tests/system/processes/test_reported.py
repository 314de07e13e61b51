"""Faults that users of similar servers have reported, where the contract suite has no such test."""

import asyncio
import base64

import pytest

from tests.support import TRANSPORTS, Sse, route

pytestmark = pytest.mark.anyio


async def test_two_bursts_within_a_millisecond_arrive_whole(stack, transport, channel):
    async with transport.subscribe(channel) as events:
        received, *bursts = await asyncio.gather(
            events.take(20), stack.publish(channel, range(10)), stack.publish(channel, range(10, 20))
        )
        await stack.publish(channel, ["end"])
        assert await events.data(1) == ["end"]
    assert [event.id for event in received] == sorted(bursts[0] + bursts[1], key=lambda id: parts(id)[1])


async def test_bytes_labelled_as_text_break_no_stream(stack, transport, channel):
    async with transport.subscribe(channel) as events:
        for body in (b"\xff\xfe\x00", b"ok"):
            await stack.post(channel, content=body, headers={"Content-Type": "text/plain"})
        broken, ok = await events.take(2)
    assert (broken.encoding, base64.b64decode(broken.data), ok.data) == ("base64", b"\xff\xfe\x00", "ok")


async def test_bytes_labelled_as_text_break_no_raw_event_stream(stack, channel):
    for body in (b"\xff\xfe\x00", b"ok"):
        await stack.post(channel, content=body, headers={"Content-Type": "text/plain"})
    async with Sse(stack.edge).open(route("sse", channel, after="0", format="raw")) as events:
        assert [(await events.frame()).data for _ in range(3)][1:] == ["//4A", "ok"]


def parts(id):
    return tuple(map(int, id.split("-")))


def move_ahead(redis, channel, ms):
    """Restamp a channel's one entry as if Redis's clock had been `ms` ahead, and had stepped back since."""
    (stream,), (head,) = (redis.call("KEYS", f"*:{kind}:{channel}") for kind in "sh")
    ((old, fields),) = redis.call("XRANGE", stream, "-", "+")
    stamp = parts(old.decode())[0]
    redis.call("DEL", stream)
    redis.call("XADD", stream, f"{stamp + ms}-1", *(word for pair in fields.items() for word in pair))
    redis.call("SET", head, redis.call("GET", head).replace(b"%d" % stamp, b"%d" % (stamp + ms)))
    return f"{stamp + ms}-1"


SLOW_CLOCK = """
import time
seconds, nanoseconds = time.time, time.time_ns
time.time, time.time_ns = lambda: seconds() - 10, lambda: nanoseconds() - 10**10
"""


async def test_writers_clocks_differ_and_redis_clock_steps_back(build_stack, channel, tmp_path):
    stack = build_stack()
    (tmp_path / "sitecustomize.py").write_text(SLOW_CLOCK)
    stack.add_writer(env={"PYTHONPATH": str(tmp_path)})
    await stack.publish(channel, ["before the step"])
    ids = [move_ahead(stack.redis, channel, 3_600_000)]
    for n, writer in enumerate(stack.writers * 5):
        ids.append((await writer.request("POST", route("publish", channel), json=n)).json()["id"])
    assert ids == sorted(set(ids), key=parts)
    for kind in TRANSPORTS:
        async with kind(stack.edge).subscribe(channel, after=ids[0]) as events:
            assert [(event.id, event.data) for event in await events.take(10)] == [
                (id, n) for n, id in enumerate(ids[1:])
            ]
