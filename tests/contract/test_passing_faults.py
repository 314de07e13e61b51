"""While Redis is away or an edge stops, clients are told to come back, in a way that browsers obey."""

import asyncio
import signal

import pytest

from tests.support import Ended, WebSocket, problem, route

pytestmark = pytest.mark.anyio


async def test_clients_are_told_to_retry_while_redis_is_away(build_stack, lane, channel):
    stack = build_stack(lane=lane)
    stack.redis.kill()

    async def close_code():
        async with WebSocket(stack.edge).open(route("ws", channel)) as events:
            with pytest.raises(Ended) as ended:
                await events.next()
        return ended.value.code

    # Together, because each waits a few seconds for Redis to return.
    code, stream, *responses = await asyncio.gather(
        close_code(),
        stack.edge.request("GET", route("sse", channel)),
        stack.edge.request("GET", route("poll", channel)),
        stack.edge.request("GET", route("history", channel)),
        stack.post(channel, json=1),
        stack.writer.request("POST", route("publish"), json=[{"channel": channel, "data": 1}]),
    )
    assert code == 1013
    assert stream.status_code == 200
    assert {line.partition(":")[0] for line in stream.text.splitlines()} - {""} == {"retry"}
    for response in responses:
        assert problem(response) == (503, "unavailable")
        assert int(response.headers["retry-after"]) > 0
    assert (await stack.edge.request("GET", "/readyz")).status_code == 200


async def test_a_stopping_edge_closes_with_1012(build_stack, lane, channel):
    edge = build_stack(lane=lane, writers=0).edge
    async with WebSocket(edge).subscribe(channel) as events:
        edge.send_signal(signal.SIGTERM)
        with pytest.raises(Ended) as ended:
            await events.next()
    assert ended.value.code == 1012
    assert edge.wait() == 0
