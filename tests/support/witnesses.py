"""Subscribers on every transport and lane at once, and the publishing that these tests share."""

import asyncio
import time
import uuid
from binascii import crc32
from contextlib import AsyncExitStack, asynccontextmanager

from .every_transport import TRANSPORTS
from .stack import unique
from .transports import route
from .waiting import eventually

PARTITIONS = 16
RESET, DELETED, RETRACTED = "gap: reset", "deleted", "retracted"


def partition(channel):
    return crc32(channel.encode()) % PARTITIONS


def channel_in(wanted, kind="open"):
    while partition(channel := unique(kind)) != wanted:
        pass
    return channel


def key(kind, channel):
    """A key in Redis: `meta` or `bell` of the channel's partition, or its `s`, `h` or `n`."""
    return f"tailrace:{{{partition(channel)}}}:{kind}" + (f":{channel}" if len(kind) == 1 else "")


def both_lanes(stack):
    """Add a second edge, on Quart's lane."""
    stack.add_edge("--no-fast-lane")
    return stack


def _summary(event):
    if event.type == "message":
        return event.data
    if event.type == "gap":
        return f"gap: {event.reason}" + (f" {event.missed}" if event.reason == "trimmed" else "")
    return event.type


class Audience:
    def __init__(self):
        self.heard = {}  # each subscriber's events
        self.tasks = []

    async def listen(self, name, events):
        while True:
            self.heard[name].append(await events.next(timeout=None))

    def of(self, channel):
        for task in self.tasks:
            if task.done():
                task.result()  # no connection may end
        return {name: [e for e in events if e.channel == channel] for name, events in self.heard.items()}

    async def expect(self, channel, expected):
        """Everyone has had exactly this since subscribing: messages' data, and words for other events."""

        def summaries():
            return {name: [*map(_summary, events)] for name, events in self.of(channel).items()}

        def decided():
            lists = summaries().values()
            wrong = any(got != expected[: len(got)] for got in lists)
            return wrong or all(len(got) == len(expected) for got in lists)

        try:
            await eventually(decided, f"{expected} to arrive")
        finally:
            assert summaries() == dict.fromkeys(self.heard, expected)

    async def expect_all_of(self, channel, sent):
        """As `expect`, where a primary died. Whoever heard a message that no replica had is told of a reset,
        and hears it again when its publisher repeats it; nothing else may differ."""

        def lists():
            return [[*map(_summary, events)] for events in self.of(channel).values()]

        await eventually(lambda: all(got[-1:] == sent[-1:] for got in lists()), "the last message")
        for got in lists():
            if RESET in got:
                at = got.index(RESET)
                assert got[at - 1] == got[at + 1], got
                del got[at - 1 : at + 1]
            assert got == sent


@asynccontextmanager
async def audience(stack, *channels, **query):
    """One connection for each transport on each edge."""
    everyone = Audience()
    async with AsyncExitStack() as cleanup:
        for number, edge in enumerate(stack.edges):
            for transport in TRANSPORTS:
                events = await cleanup.enter_async_context(transport(edge).subscribe(*channels, **query))
                name = f"{transport.name} on edge {number}"
                everyone.heard[name] = []
                everyone.tasks.append(task := asyncio.create_task(everyone.listen(name, events)))
                cleanup.push_async_callback(_stop, task)
        yield everyone


async def _stop(task):
    while not task.done():  # an HTTP client that is connecting can swallow a cancellation
        task.cancel()
        await asyncio.wait([task], timeout=0.1)


async def post(stack, channel, value, *, key=None, writer=None):
    headers = {"Idempotency-Key": key} if key else {}
    target = route("publish", channel)
    return await (writer or stack.writer).request("POST", target, json=value, headers=headers)


async def insist(stack, channel, value, *, writer=None):
    """Publish as a careful backend does: again under the same key after each 503. Returns the ID."""
    key = uuid.uuid4().hex

    async def acknowledged():
        response = await post(stack, channel, value, key=key, writer=writer)
        assert response.is_success or response.status_code == 503, response.text
        return response.is_success and response.json()["id"]

    return await eventually(acknowledged, "a publish to be acknowledged")


async def unavailable(request):
    """Await a request that must be told to come back, rather than be left hanging."""
    start = time.monotonic()
    response = await request
    assert (response.status_code, response.json()["code"]) == (503, "unavailable"), response.text
    assert int(response.headers["retry-after"]) > 0
    assert time.monotonic() - start < 15  # about four seconds, on a machine that is not busy


class Traffic:
    """Publishes 0, 1, 2, ... on each channel, for as long as its `async with` block lasts."""

    def __init__(self, stack, channels):
        self.sent = {channel: [] for channel in channels}
        self._stack = stack
        self._over = False

    async def __aenter__(self):
        self._tasks = [asyncio.create_task(self._publish(channel)) for channel in self.sent]
        await self.flowing()
        return self

    async def __aexit__(self, *_):
        self._over = True
        await asyncio.gather(*self._tasks)

    async def flowing(self, *channels):
        """Wait for a few more acknowledgements on these channels, or on all."""
        goals = {channel: len(self.sent[channel]) + 3 for channel in channels or self.sent}
        await eventually(lambda: all(len(self.sent[c]) >= goals[c] for c in goals), "publishes to go through")

    async def _publish(self, channel):
        sent = self.sent[channel]
        while not self._over:
            await insist(self._stack, channel, len(sent))
            sent.append(len(sent))
            await asyncio.sleep(0.05)
