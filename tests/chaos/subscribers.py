"""Subscribers that resume as the protocol says and write down every event. They filter nothing out."""

import asyncio
from contextlib import aclosing
from sys import intern
from urllib.parse import urlencode

from msgspec.json import decode, encode
from websockets.asyncio.client import connect as connect_websocket
from websockets.exceptions import ConnectionClosed, InvalidMessage

from tests.support import LANES, bearer

from .http import SILENCE_SECONDS, Surprise, connect
from .records import Seen, Subscription, now, parse_id

PASSING = (OSError, TimeoutError, EOFError, ConnectionClosed, InvalidMessage)
TRANSPORTS = ("ws", "sse", "poll", "iframe")


def websocket(port, target, compression=None, **options):
    url = f"ws://127.0.0.1:{port}{target}"
    return connect_websocket(
        url,
        proxy=None,
        compression=compression,
        ping_interval=None,
        open_timeout=SILENCE_SECONDS,
        close_timeout=0.1,
        **options,
    )


class Roamer:
    """Moves between `edges`, which maps a port to its lane. The method named after `transport` connects.

    With a `home`, it returns to that port nine times in ten.
    """

    def __init__(self, run, name, transport, edges, home=None):
        self._run, self._transport, self._edges, self._home = run, transport, edges, home
        self._random = run.random(name)
        self._records = []

    async def visit(self):
        """Stay for a moment, and leave for good."""
        await self._connect(mean_ms=500)
        for record in self._records:
            record.left = now()

    async def listen(self):
        while True:
            await self._connect(mean_ms=15_000)
            self._run.counts["reconnects"] += 1
            await asyncio.sleep(self._random.uniform(0, 3 if self._leaving() else 0.5))

    async def _connect(self, mean_ms):
        random = self._random
        lane = random.choice(list(LANES))
        port = random.choice([port for port in self._edges if self._edges[port] == lane])
        if self._home and random.random() < 0.9:
            port, lane = self._home, self._edges[self._home]
        self._counter = f"{self._transport} on the {lane} lane"
        self._leave_at = now() + random.expovariate(1 / mean_ms)
        try:
            await getattr(self, f"_{self._transport}")(port)
        except PASSING:
            pass
        except Surprise as surprise:
            self._run.records.surprises.append(str(surprise))

    def _leaving(self):
        # Never during a calm: a reconnect would rescue a subscriber that its edge had forgotten.
        return self._run.stormy.is_set() and now() > self._leave_at

    async def _pieces(self, port, target, headers, separator):
        async with connect(port) as http, aclosing(http.stream("GET", target, headers)) as chunks:
            rest = b""
            async for chunk in chunks:
                *pieces, rest = (rest + chunk).split(separator)
                for piece in pieces:
                    yield piece
                    if self._leaving():  # also half way through a page
                        return


class Subscriber(Roamer):
    """`start` is the query that its first connection begins with."""

    _token = None

    def __init__(self, run, name, transport, channels, start, edges, home=None):
        super().__init__(run, name, transport, edges, home)
        self._start = start
        self._cursor = None  # the one that SSE and polls hand out
        self._positions = {}
        last = None if "after" in start else start.get("last", 0)
        greeted = transport != "poll" or last is not None
        self._subscriptions = {each: Subscription(name, each, last, greeted, now()) for each in channels}
        self._enrol(name)

    def _enrol(self, name):
        self._records = list(self._subscriptions.values())
        self._run.records.subscriptions += self._records

    def _note(self, event):
        kind = event["type"]
        if kind in ("ping", "ok"):
            return
        if "id" not in event or event.get("channel") not in self._subscriptions:
            raise Surprise(f"{self._counter}: {event}")
        self._positions[event["channel"]] = event["id"]
        text = intern(event.get("data", event.get("reason", "")).rstrip())
        seen = Seen(now(), intern(kind), parse_id(event["id"]), text, event.get("missed"))
        self._subscriptions[event["channel"]].events.append(seen)
        if kind == "message":
            self._run.deliveries[self._counter] += 1

    def _headers(self):
        return bearer(self._token)

    def _target(self, route, **more):
        return f"/v1/{route}?{urlencode([*(('channel', c) for c in self._subscriptions), *more.items()])}"

    def _paired_target(self, route):
        if not self._positions:
            return self._target(route, **self._start)
        for channel in self._subscriptions.keys() - self._positions.keys():
            self._positions[channel], self._subscriptions[channel].last = "0", None  # a pair needs an `after`
        pairs = (urlencode({"channel": c, "after": self._positions[c]}) for c in self._subscriptions)
        return f"/v1/{route}?{'&'.join(pairs)}"

    async def _ws(self, port):
        by_command = self._random.random() < 0.5
        target = "/v1/ws" if by_command else self._paired_target("ws")
        compression = self._random.choice([None, "deflate"])
        async with websocket(port, target, compression, additional_headers=self._headers()) as socket:
            for channel in self._subscriptions if by_command else ():
                start = {"after": self._positions[channel]} if channel in self._positions else self._start
                await socket.send(
                    encode({"op": "subscribe", "ref": 1, "channel": channel, **start}), text=True
                )
            while not self._leaving():
                async with asyncio.timeout(SILENCE_SECONDS):
                    event = decode(await socket.recv(decode=False))
                if event.get("status") == 503:
                    return
                self._note(event)

    async def _sse(self, port):
        headers = self._headers() | ({"Last-Event-ID": self._cursor} if self._cursor else {})
        async with aclosing(
            self._pieces(port, self._target("sse", **self._start), headers, b"\n\n")
        ) as blocks:
            async for block in blocks:
                fields = dict(line.partition(": ")[::2] for line in block.decode().split("\n"))
                self._cursor = fields.get("id", self._cursor)
                if "data" in fields:
                    self._note(decode(fields["data"]))

    async def _iframe(self, port):
        async with aclosing(
            self._pieces(port, self._paired_target("iframe"), self._headers(), b"\n")
        ) as lines:
            async for line in lines:
                if line.startswith(b'<script>e("'):
                    self._note(decode(decode(line.removeprefix(b"<script>e(").removesuffix(b")</script>"))))

    async def _poll(self, port):
        async with connect(port) as http:
            while not self._leaving():
                start = {"after": self._cursor} if self._cursor else self._start
                # With no `subscribed`, only an answer that comes at once shows where the subscription starts.
                unplaced = start == {"after": "0"}
                target = self._target("poll", timeout=0 if unplaced else 2, **start)
                answer = decode(await http.request("GET", target, self._headers()))
                if unplaced and not answer["events"]:
                    [channel] = self._subscriptions  # a cursor for several is opaque
                    self._note({"type": "cursor", "channel": channel, "id": answer["cursor"]})
                for event in answer["events"]:
                    self._note(event)
                self._cursor = answer["cursor"]
                await asyncio.sleep(self._random.uniform(0, 0.3))
