"""Publishers and subscribers that carry on while servers are replaced, and keep a record of what happened.

Each channel has one publisher, so its entries are known exactly. A publisher stays at most `AHEAD` entries
ahead of the slowest subscriber, so retention never overtakes one, however busy the machine is.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import httpx
from websockets import InvalidMessage

from tests.support import Ended, Refused, Sse, bearer, eventually, route, token

AHEAD = 6
LARGE = 70_000  # bytes, over the threshold for a blob
_PAUSE_SECONDS = 0.05
_LARGE_EVERY, _RETRACT_EVERY, _REPEAT_EVERY, _ERASE_EVERY = 4, 5, 3, 14


@dataclass
class Channel:
    name: str
    keeps: int | None = None  # its rule's `keep_messages`
    posted: bool = False  # by a client, through the edges
    large: bool = False
    retracts: bool = False
    erases: bool = False
    entries: list = field(default_factory=list)  # what every subscriber must get, as `entry` gives it
    messages: dict = field(default_factory=dict)  # data by ID, less what was retracted or erased

    def kept(self):
        return list(self.messages.items())[-(self.keeps or 0) :]


def entry(event):
    """What is compared of an event. Any other type, such as a gap, equals nothing that is expected."""
    if event.type == "message":
        return "message", event.id, event.data
    return (event.type, event.get("target")) if event.type in ("retracted", "deleted") else (event,)


class Subscriber:
    """Holds all of the channels. One that is `restless` moves between the edges without being sent away."""

    def __init__(self, kind, edges, channels, restless):
        self.name = f"a {'restless' if restless else 'settled'} {kind.name} subscriber"
        self.received = {channel.name: [] for channel in channels}
        self._kind, self._edges, self._restless = kind, edges, restless
        self._cursor = dict.fromkeys(self.received, "0")

    async def run(self):
        for turn in count(self._restless):
            try:
                await self._follow(self._kind(self._edges[turn % len(self._edges)]))
            except Refused as refused:
                assert refused.status == 503, refused
            except (Ended, OSError, InvalidMessage, httpx.TransportError):
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _follow(self, transport):
        async with transport.open(transport.target(*self.received, after=self._cursor)) as events:
            for number in count():
                if (event := await events.receive()).type == "ping":
                    continue
                if event.type != "subscribed":
                    self.received[event.channel].append(entry(event))
                if self._kind is Sse:
                    self._cursor = events.cursor  # opaque, and each release must read the other's
                else:
                    self._cursor[event.channel] = event.id
                if self._restless and number > 30:
                    return


class Publisher:
    """Takes the servers in turn, and sends a request again, to the next one, until it has a firm answer."""

    def __init__(self, channel, writers, edges, subscribers):
        self.channel = channel
        self.turns = 0
        self.idle = asyncio.Lock()  # held to stop it between two turns
        self._writers, self._edges, self._subscribers = writers, edges, subscribers
        self._requests = count()
        self._ids = []

    async def run(self):
        while True:
            async with self.idle:
                await self.heard(but=AHEAD)
                await self._turn(self.turns)
                self.turns += 1
            await asyncio.sleep(_PAUSE_SECONDS)

    async def heard(self, but=0):
        """Wait until every subscriber has all `but` the newest entries, and check what each has."""
        name, expected = self.channel.name, self.channel.entries

        def all_have():
            for subscriber in self._subscribers:
                got = subscriber.received[name]
                assert _brief(got) == _brief(expected[: len(got)]), f"{subscriber.name} on {name}"
                assert got == expected[: len(got)], f"{subscriber.name} got other data on {name}"
            return all(len(each.received[name]) >= len(expected) - but for each in self._subscribers)

        await eventually(all_have, f"every subscriber to catch up on {name}")

    async def _turn(self, number):
        channel = self.channel
        id, data = await self._publish(number)
        self._ids.append(id)
        channel.messages[id] = data
        channel.entries.append(("message", id, data))
        if number % _REPEAT_EVERY == 0:
            # A key that another server took just now, and one that another release may have taken.
            for earlier in number, number // 2:
                assert (await self._publish(earlier))[0] == self._ids[earlier], "a repeat was stored"
        if channel.retracts and number % _RETRACT_EVERY == _RETRACT_EVERY - 1:
            await self.heard(but=2)  # or a subscriber could rightly miss the message
            target = self._ids[-3]
            await self._send(self._writers, "DELETE", route("history", channel.name, id=target))
            del channel.messages[target]
            channel.entries.append(("retracted", target))
        if channel.erases and number % _ERASE_EVERY == _ERASE_EVERY - 1:
            await self.heard()
            await self._send(self._writers, "DELETE", route("channels", channel.name))
            channel.messages.clear()
            channel.entries.append(("deleted", None))

    async def _publish(self, number):
        channel, data = self.channel, f"message {number}"
        if channel.large and number % _LARGE_EVERY == 0:
            data = data.ljust(LARGE, ".")
        servers, headers = self._writers, {"Idempotency-Key": f"key {number}"}
        if channel.posted:
            servers, headers = self._edges, headers | bearer(token(publish=[channel.name]))
        response = await self._send(
            servers, "POST", route("publish", channel.name), json=data, headers=headers
        )
        return response.json()["id"], data

    async def _send(self, servers, *request, **options):
        async def attempt():
            with suppress(httpx.TransportError):
                response = await servers[next(self._requests) % len(servers)].request(*request, **options)
                if response.status_code != 503:
                    assert response.is_success, f"{request}: {response.text}"
                    return response
            return None

        return await eventually(attempt, f"an answer to {request}")


def _brief(entries):
    return [each[:2] for each in entries]
