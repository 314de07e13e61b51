"""Subscribers built on third-party clients, one class for each transport.

To put a new transport through the contract suite, subclass `Transport` and list it in `every_transport.py`.
"""

import asyncio
import json
from collections import deque
from contextlib import aclosing, asynccontextmanager
from urllib.parse import quote, unquote, urlencode

import httpx
import httpx_sse
import websockets

from .events import Ended, Event, Events, Refused
from .waiting import PATIENCE


def route(name, channel=None, /, **query):
    """A request target such as `/v1/sse/news?last=3`. None is left out of the query."""
    path = f"/v1/{name}" if channel is None else f"/v1/{name}/{quote(channel, safe=':/')}"
    query = urlencode({key: value for key, value in query.items() if value is not None}, quote_via=quote)
    return f"{path}?{query}" if query else path


class Transport:
    name: str  # as in the route

    def __init__(self, edge):
        self.edge = edge

    def on(self, edge):
        """The same transport to another edge."""
        return type(self)(edge)

    def open(self, target, headers=None):
        """An async context manager that yields `Events` for a request target, or raises `Refused`."""
        raise NotImplementedError

    @asynccontextmanager
    async def subscribe(self, *channels, headers=None, **query):
        """Subscribe, and wait for each `subscribed`. `after` is a cursor, or a dict of IDs by channel."""
        async with self.open(self.target(*channels, **query), headers) as events:
            await events.expect_subscribed(channels)
            yield events

    def target(self, *channels, after=None, **query):
        if len(channels) == 1 and not isinstance(after, dict):
            return route(self.name, channels[0], after=after, **query)
        pairs = []
        for channel in channels:
            pairs.append(("channel", channel))
            if isinstance(after, dict) and channel in after:
                pairs.append(("after", after[channel]))
        if isinstance(after, str):
            pairs.append(("after", after))
        return f"/v1/{self.name}?{urlencode([*pairs, *query.items()], quote_via=quote)}"

    async def refusal(self, target, headers=None):
        """The `Refused` that opening `target` must raise."""
        try:
            async with self.open(target, headers) as events:
                raise AssertionError(f"{target} was accepted: {await events.next()}")
        except Refused as refused:
            return refused


class WebSocketEvents(Events):
    def __init__(self, socket):
        super().__init__(socket.response.headers)
        self.socket = socket

    async def receive(self):
        try:
            frame = await self.socket.recv()
        except websockets.ConnectionClosed as closed:
            raise Ended(closed.rcvd and closed.rcvd.code) from None
        assert isinstance(frame, str), "an event is a text frame"
        return Event(json.loads(frame))

    async def command(self, op, **fields):
        """Send a command and return its reply. Events that come first are kept for `next`."""
        await self.socket.send(json.dumps({"op": op, **fields}))
        return await self.reply()

    async def reply(self):
        while (event := await self._receive_news(PATIENCE)).type not in ("ok", "error"):
            self._early.append(event)
        return event


class WebSocket(Transport):
    """Offers compression on the ASGI lane only, so that each test of both lanes runs with it and without."""

    name = "ws"

    @property
    def compression(self):
        return "deflate" if "--no-fast-lane" in getattr(self.edge, "command", ()) else None

    @asynccontextmanager
    async def open(self, target="/v1/ws", headers=None):
        try:
            socket = await websockets.connect(
                self.edge.ws_url + target,
                additional_headers=headers,
                compression=self.compression,
                proxy=None,
                max_size=None,
                ping_interval=None,
                open_timeout=PATIENCE,
                close_timeout=0.2,  # a test may leave events unread, and the closing reply is behind them
            )
        except websockets.InvalidStatus as error:
            response = error.response
            raise Refused(response.status_code, response.headers, bytes(response.body)) from None
        async with socket:
            yield WebSocketEvents(socket)


class SseEvents(Events):
    def __init__(self, headers, frames):
        super().__init__(headers)
        self.cursor = None  # what a browser would send as Last-Event-ID
        self._frames = frames

    async def frame(self):
        """The next server-sent event that has data, undecoded."""
        try:
            async for frame in self._frames:
                self.cursor = frame.id or self.cursor
                if frame.data:
                    return frame
        except httpx.TransportError:
            pass
        raise Ended

    async def receive(self):
        frame = await self.frame()
        event = Event(json.loads(frame.data))
        assert frame.event == event.type, "`event:` is the event's type"
        return event


class Sse(Transport):
    name = "sse"

    @asynccontextmanager
    async def open(self, target, headers=None):
        timeout = httpx.Timeout(PATIENCE, read=None)
        async with (
            self.edge.client() as client,
            httpx_sse.aconnect_sse(
                client, "GET", target, headers={**(headers or {})}, timeout=timeout
            ) as sse,
        ):
            response = sse.response
            if response.status_code != 200:
                raise Refused(response.status_code, response.headers, await response.aread())
            async with aclosing(sse.aiter_sse()) as frames:
                yield SseEvents(response.headers, frames)


def split_target(target, *without):
    """A target's path, and its query's `name=value` items less those named."""
    path, _, query = target.partition("?")
    return path, [item for item in query.split("&") if item and item.partition("=")[0] not in without]


def onward(headers):
    """The headers for a later request, in which the first one's cursor must not win."""
    return {name: value for name, value in (headers or {}).items() if name.lower() != "last-event-id"}


class PollEvents(Events):
    """Polls again whenever it has run out of events."""

    def __init__(self, client, target, headers, first):
        super().__init__(first.headers)
        self._client, self._headers = client, onward(headers)
        self._path, self._query = split_target(target, "after", "last", "timeout")
        names = {item.partition("=")[0] for item in split_target(target)[1]}
        self._resumed = "after" in names or self._headers != (headers or {})
        self._over = False
        self._unread = deque()
        self._accept(first)

    def _accept(self, response):
        if response.status_code != 200:
            raise Refused(response.status_code, response.headers, response.content)
        assert "no-store" in response.headers["cache-control"]
        answer = response.json()
        self.cursor = answer["cursor"]
        self._unread += map(Event, answer["events"])

    async def expect_subscribed(self, channels):
        """A poll that brings a cursor is not told its position again, so `subscribed` may stay empty."""
        if self._resumed:
            channels = [event.channel for event in self._unread if event.type == "subscribed"]
        await super().expect_subscribed(channels)

    async def receive(self):
        while not self._unread:
            if self._over:
                raise Ended
            query = "&".join([*self._query, f"after={quote(self.cursor)}"])
            try:
                response = await self._client.get(f"{self._path}?{query}", headers=self._headers)
            except httpx.TransportError:
                raise Ended from None
            if response.status_code == 503:
                await asyncio.sleep(int(response.headers["retry-after"]))
            else:
                self._accept(response)
        event = self._unread.popleft()
        if event.type == "unsubscribed":
            self._query = [item for item in self._query if unquote(item) != f"channel={event.channel}"]
            self._over = not any(item.startswith("channel=") for item in self._query)
        return event


class Poll(Transport):
    name = "poll"

    @asynccontextmanager
    async def open(self, target, headers=None):
        path, query = split_target(target, "timeout")
        async with self.edge.client() as client:
            first = await client.get(f"{path}?{'&'.join([*query, 'timeout=0'])}", headers=headers)
            yield PollEvents(client, target, headers, first)
