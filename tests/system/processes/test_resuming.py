"""The promise under churn: clients come and go, on both lanes, while an edge is killed."""

import asyncio
import random

import httpx
import pytest
import websockets

from tests.support import TRANSPORTS, Ended, eventually
from tests.support.witnesses import both_lanes

pytestmark = pytest.mark.anyio

MESSAGES = 5000
SEED = 2


class Client:
    """Reads a little from a random edge, hangs up, and resumes from its last ID."""

    def __init__(self, kind, channel, seed, *, restless=True):
        self.kind, self.channel, self.restless = kind, channel, restless
        self.random = random.Random(seed)
        self.received, self.cursor = [], None
        self.connections = self.cut_off = 0

    async def run(self, edges):
        edge = edges[0]
        while len(self.received) < MESSAGES:
            try:
                await self.visit(edge)
            except (Ended, ConnectionError, httpx.TransportError, websockets.InvalidMessage):
                self.cut_off += 1
            edge = self.random.choice(edges)

    async def visit(self, edge):
        async with self.kind(edge).subscribe(self.channel, after=self.cursor) as events:
            self.connections += 1
            self.cursor = self.cursor or events.subscribed[self.channel].id
            wanted = self.random.randrange(400) if self.restless else MESSAGES
            for _ in range(min(wanted, MESSAGES - len(self.received))):
                event = await events.next()
                assert event.type == "message", event
                self.received.append(event.data)
                self.cursor = event.id


async def test_every_client_gets_every_message_once_and_in_order(build_stack, channel):
    stack = both_lanes(build_stack())
    restless = [Client(kind, channel, f"{SEED}{kind.name}{n}") for kind in TRANSPORTS for n in range(2)]
    # These stay on the first edge until it dies, so the kill is sure to cut somebody off.
    settled = [Client(kind, channel, SEED, restless=False) for kind in TRANSPORTS]
    clients = restless + settled
    sizes = random.Random(SEED)

    async def publish(start, end):
        while start < end:
            stop = min(end, start + sizes.randint(1, 40))
            await stack.publish(channel, range(start, stop))
            start = stop

    async with asyncio.TaskGroup() as tasks:
        for client in clients:
            tasks.create_task(client.run(stack.edges))
        await eventually(lambda: all(client.cursor for client in clients), "every client to subscribe")
        await publish(0, 2000)
        stack.edge.kill()
        await publish(2000, 3500)
        await asyncio.to_thread(stack.edge.start)
        await publish(3500, MESSAGES)

    for client in clients:
        assert client.received == list(range(MESSAGES))
    assert all(client.cut_off for client in settled)
    assert all(client.connections > 10 for client in restless)
