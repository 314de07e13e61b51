"""Rules with presence, and a subscriber that keeps a room's list as a page would."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from .events import Ended
from .tokens import token
from .transports import route
from .waiting import eventually

ROOM_RULES = """
[[channels]]
match = "lobby:*"
subscribe = "anyone"
presence = "members"

[[channels]]
match = "club:*"
presence = "members"

[[channels]]
match = "tally:*"
subscribe = "anyone"
presence = "count"

[[channels]]
match = "open:*"
subscribe = "anyone"
"""


def member(sender, **claims):
    return token(sub=sender, subscribe=["lobby:*", "club:*", "tally:*"], **claims)


def applied(members, event):
    """The list after a presence event, or None if the event has none."""
    if "joined" not in event:
        return event.get("members")
    senders = {each["sender"] for each in members}
    assert senders >= set(event["left"]) and not senders & {each["sender"] for each in event["joined"]}
    return [each for each in members if each["sender"] not in event["left"]] + event["joined"]


class View:
    def __init__(self, events):
        self.events = events
        self.seen, self.others = [], []
        self.count = self.members = None

    @property
    def senders(self):
        return None if self.members is None else sorted(each["sender"] for each in self.members)

    async def follow(self):
        with suppress(Ended):
            while True:
                event = await self.events.receive()
                if event.type != "presence":
                    self.others.append(event)
                    continue
                assert "id" not in event
                self.seen.append(event)
                self.count, self.members = event["count"], applied(self.members, event)

    async def shows(self, count, senders=None, timeout=45):
        with suppress(TimeoutError):
            await eventually(lambda: (self.count, self.senders) == (count, senders), "presence", timeout)
        assert (self.count, self.senders) == (count, senders), self.seen[-5:]


@asynccontextmanager
async def viewing(transport, channel, credential=None):
    async with transport.subscribe(channel, **({"token": credential} if credential else {})) as events:
        task = asyncio.create_task((view := View(events)).follow())
        try:
            yield view
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


class Crowd(AsyncExitStack):
    """Subscribers that leave together, or one by one."""

    async def add(self, transport, channel, credential=None):
        own = await self.enter_async_context(AsyncExitStack())
        view = await own.enter_async_context(viewing(transport, channel, credential))
        view.leave = own.aclose
        return view


async def present(server, channel, credential=None):
    response = await server.request("GET", route("presence", channel, token=credential))
    assert response.status_code == 200, response.text
    return response.json()
