"""Streams outlast every timeout that Quart, Hypercorn and the fast lane have by default."""

import asyncio

import pytest

from tests.support import LANES, STREAMS, unique

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_a_stream_outlives_sixty_seconds(shared_stack):
    async def hold(stack, kind):
        channel = unique()
        async with kind(stack.edge).subscribe(channel) as events:
            await asyncio.sleep(65)  # the passing of time is what is tested
            await stack.publish(channel, ["still here"])
            first = await events.receive()
            return first.type, (await events.next()).data

    stacks = [shared_stack(lane=lane, edges=2) for lane in LANES]
    results = await asyncio.gather(*(hold(stack, kind) for stack in stacks for kind in STREAMS))
    assert set(results) == {("ping", "still here")}
