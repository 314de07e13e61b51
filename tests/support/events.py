"""What a subscriber receives, on any transport."""

import asyncio
import json
from collections import deque

from .waiting import PATIENCE


class Event(dict):
    """An event as it arrived, whose fields can be read as attributes."""

    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(f"no {name!r} in {self}")
        return self[name]


class Refused(Exception):
    """The server answered with an error in place of a subscription."""

    def __init__(self, status, headers, body):
        super().__init__(status, body)
        self.status, self.headers, self.body = status, headers, body

    @property
    def problem(self):
        return Event(json.loads(self.body))


class Ended(Exception):
    """The connection is over. `code` is a WebSocket's close code, if the server sent one."""

    def __init__(self, code=None):
        super().__init__(code)
        self.code = code


class Events:
    """What one connection receives."""

    def __init__(self, headers):
        self.headers = headers
        self.subscribed = {}  # by channel; filled by `Transport.subscribe`
        self._early = deque()

    async def receive(self):
        """The next event from the wire, pings included, with no deadline. Raises `Ended`."""
        raise NotImplementedError

    async def next(self, timeout=PATIENCE):
        """The next event that is not a ping."""
        if self._early:
            return self._early.popleft()
        return await self._receive_news(timeout)

    async def take(self, count):
        return [await self.next() for _ in range(count)]

    async def data(self, count):
        """The data of the next `count` events, all of which must be messages."""
        return [event.data for event in await self.take(count)]

    async def expect_subscribed(self, channels):
        while self.subscribed.keys() != set(channels):
            event = await self._receive_news(PATIENCE)
            if event.type == "subscribed":
                self.subscribed[event.channel] = event
            else:
                assert event.get("channel") in self.subscribed, f"{event} came before `subscribed`"
                self._early.append(event)

    async def _receive_news(self, timeout):
        async with asyncio.timeout(timeout):
            while (event := await self.receive()).type == "ping":
                pass
        return event
