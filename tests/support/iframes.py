"""The forever iframe, as a transport of the contract suite."""

import json
import re
from collections import deque
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from urllib.parse import urlencode

import httpx

from .events import Ended, Event, Events, Refused
from .transports import Transport, onward, split_target
from .waiting import PATIENCE


class IframeEvents(Events):
    """Does what the document's script does, reloading included, so that it reads as one stream."""

    _EVENT = re.compile(rb'<script>e\(("[^<]*")\)</script>')

    def __init__(self, client, cleanup, target, headers):
        super().__init__(None)
        self._client, self._cleanup, self._headers = client, cleanup, onward(headers)
        self._query = split_target(target, "channel", "after", "last")[1]
        self._positions = {}
        self.sizes = []  # the bytes of each document so far

    async def load(self, target, headers):
        await self._cleanup.aclose()
        timeout = httpx.Timeout(PATIENCE, read=None)
        request = self._client.stream("GET", target, headers=headers, timeout=timeout)
        response = await self._cleanup.enter_async_context(request)
        if response.status_code != 200:
            raise Refused(response.status_code, response.headers, await response.aread())
        self.headers = response.headers
        self._chunks = await self._cleanup.enter_async_context(aclosing(response.aiter_bytes()))
        self._lines, self._rest = deque(), bytearray()
        self.sizes.append(0)

    async def line(self):
        """The document's next line."""
        while not self._lines:
            try:
                chunk = await anext(self._chunks)
            except (StopAsyncIteration, httpx.TransportError):
                if not self._rest:
                    raise Ended from None
                chunk = b"\n"
            self.sizes[-1] += len(chunk)
            self._rest += chunk
            if b"\n" in chunk:  # or a line of many megabytes would be searched again for each chunk
                *lines, self._rest = self._rest.split(b"\n")
                self._lines += map(bytes, lines)
        return self._lines.popleft()

    async def receive(self):
        while True:
            line = await self.line()
            if line == b"<script>again(0)</script>":
                pairs = [urlencode({"channel": c, "after": id}) for c, id in self._positions.items()]
                await self.load(f"/v1/iframe?{'&'.join([*pairs, *self._query])}", self._headers)
            elif found := self._EVENT.fullmatch(line):
                event = Event(json.loads(json.loads(found[1])))
                repeated = event.type == "subscribed" and event.channel in self._positions
                if "id" in event:
                    self._positions[event.channel] = event.id
                elif event.type == "unsubscribed":
                    del self._positions[event.channel]
                if not repeated:
                    return event


class Iframe(Transport):
    name = "iframe"

    @asynccontextmanager
    async def open(self, target, headers=None):
        async with self.edge.client() as client, AsyncExitStack() as cleanup:
            events = IframeEvents(client, cleanup, target, headers)
            await events.load(target, headers)
            yield events
