"""Rules with signals and latest channels, and ways to use them."""

import asyncio

from .stack import RULES
from .transports import route
from .waiting import PATIENCE

CONFIG = f"""
[[locations]]
path = "/nchan/{{channel}}"
protocol = "nchan"
role = "subscriber"

[[locations]]
path = "/push/{{channel}}"
protocol = "push-stream"
role = "subscriber"
transports = "long-polling"

[[channels]]
match = "typing:*"
publish = "token"
signals = ["typing"]
signal_rate = "none"

[[channels]]
match = "rated:*"
subscribe = "anyone"
publish = "anyone"
signals = ["typing"]
signal_rate = "2/1h"

[[channels]]
match = "score:*"
subscribe = "anyone"
mode = "latest"
firehose = true

{RULES}
[limits]
burst_seconds = 60
"""


async def signal(server, channel, event="typing", *, query=None, **options):
    return await server.request("POST", route("signal", channel, event=event, **(query or {})), **options)


async def heard(events, send):
    """The next event. `send` is repeated until then, since a poller misses what falls between its polls."""
    waiting = asyncio.ensure_future(events.next())
    async with asyncio.timeout(PATIENCE):
        while not waiting.done():
            assert (response := await send()).status_code == 202, response.text
            await asyncio.wait([waiting], timeout=0.2)
    return waiting.result()


async def until(events, id):
    """The events up to the one with this ID."""
    found = [await events.next()]
    while found[-1].get("id") != id:
        found.append(await events.next())
    return found
