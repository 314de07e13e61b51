"""A native EventSource gives up for good at the first answer that it dislikes. None of ours may be one."""

import signal

import pytest

from tests.support import RULES, WebSocket, eventually

from .event_source import listen, sees, turned_away

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


async def test_it_survives_reconnecting_during_a_redis_outage(build_stack, lane, page, channel):
    stack = build_stack(lane=lane, persist=True)
    await stack.publish(channel, ["before"])
    await listen(page, stack.edge, channel)
    await sees(page, ["before"])
    stack.redis.kill()
    stack.edge.kill()
    async with page.expect_response(lambda response: "/v1/sse" in response.url) as answered:
        stack.edge.launch()
    assert (await answered.value).status == 200
    await turned_away(page, 2)
    stack.redis.start()

    async def is_stored():
        return (await stack.post(channel, json="after", headers={"Idempotency-Key": "k"})).is_success

    await eventually(is_stored, "the writer to reconnect")
    await sees(page, ["before", "after"])


async def test_it_survives_a_drain(build_stack, lane, page, channel):
    stack = build_stack(lane=lane, edge_flags=["--drain", 1])
    await stack.publish(channel, ["before"])
    await listen(page, stack.edge, channel)
    await sees(page, ["before"])
    assert stack.edge.terminate() == 0
    await turned_away(page, 1)
    await stack.publish(channel, ["meanwhile"])
    stack.edge.start()
    await sees(page, ["before", "meanwhile"])


async def test_it_survives_arriving_at_a_draining_edge(build_stack, lane, page, channel):
    stack = build_stack(lane=lane, edge_flags=["--drain", 600])
    async with WebSocket(stack.edge).subscribe(channel):
        stack.edge.send_signal(signal.SIGTERM)
        await eventually(lambda: not stack.edge.is_ready(), "the drain to begin")
        await listen(page, stack.edge, channel)
        await turned_away(page, 2)
    assert stack.edge.wait() == 0
    await stack.publish(channel, ["meanwhile"])
    stack.edge.start()
    await sees(page, ["meanwhile"])


async def test_it_survives_an_edge_at_capacity(build_stack, lane, page, channel):
    stack = build_stack(lane=lane, config=RULES + "[limits]\nconnections = 1")
    await stack.publish(channel, ["waiting"])
    async with WebSocket(stack.edge).subscribe(channel):
        await listen(page, stack.edge, channel)
        await turned_away(page, 2)
        assert await page.evaluate("seen") == []
    await sees(page, ["waiting"])
