"""Up to what time a subscriber has been given everything, for clients that keep one time for all channels.

A quiet channel proves nothing by itself. So Redis is asked for its time and its last rings, and once the
doorbells have brought those rings, every feed that is not due for a read is whole up to that time.

Such a time holds only for the servers that it was heard from. Their successors may store messages before it,
so a `Mark` names the servers too.
"""

import asyncio
import math
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio
from msgspec import Struct

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.hub.hub import Hub
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.topology import Topology
from tailrace_shared.model.chain import CLOCK_SLACK_MS, ID_LAG_MS
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.read.doorbell import Doorbell

from .schedule import recheck, whole_until

IDLE_SECONDS = 1  # between askings, while nobody waits
BUSY_SECONDS = 0.005  # and while somebody does
PATIENCE_SECONDS = 0.25
# How far before a primary's time its successor may store: by a slower clock, and while both answer.
OVERLAP_MS = CLOCK_SLACK_MS + 10_000
DIGESTS = 50_000


class Mark(Struct, frozen=True, gc=False):
    """Everything that these servers stored before `ms` has been handed over."""

    ms: int
    servers: int  # `Watermarks.servers`


def given_until(subscriber: Subscriber, heard: int) -> int:
    """No message up to this time lies beyond the subscriber's position."""
    feed, at = subscriber.feed, subscriber.position
    if not isinstance(at, Position):
        return 0
    if feed.is_level(at):
        return max(at.ms - 1, whole_until(feed, heard))
    following = None if feed.tail is None else feed.tail.after.get(at)
    return (at.ms if following is None or following.type == b"gap" else following.id.ms) - 1


class Watermarks:
    def __init__(self, hub: Hub, topology: Topology, needed: Callable[[], bool]) -> None:
        """Redis is asked nothing unless `needed` says so."""
        self._hub = hub
        self._topology = topology
        self._needed = needed
        self._known: dict[int, bytes] = {}
        self._digest = 0
        self._settled = math.inf  # any later time is from the present servers
        self._heard: dict[Doorbell, int] = {}
        self._waiting: list[tuple[int, float, Callable[[], None]]] = []  # a time, a deadline and a callback
        self._wakes: list[asyncio.Event] = []
        self._timer: asyncio.TimerHandle | None = None

    def servers(self) -> int:
        """A digest of the present primaries, below DIGESTS and alike on all edges. 0 until one is reached."""
        if (known := self._topology.servers) is not self._known and known and self._heard:
            if any(self._known.get(partition, server) != server for partition, server in known.items()):
                self._forget()
            names = b" ".join([doorbell.server for doorbell in self._heard])
            self._known, self._digest = known, 1 + zlib.crc32(names) % (DIGESTS - 1)
        return self._digest

    def _forget(self) -> None:
        """Nothing that the former servers said may go into a mark of the present ones."""
        hub = self._hub
        self._heard, self._settled, hub.heard = dict.fromkeys(self._heard, 0), math.inf, 0
        for feed in list(hub.tails.kept):
            hub.tails.drop(feed)
        for feed in hub.feeds.values():
            feed.whole_at = 0
        recheck(hub, hub.feeds)

    def advance(self, mark: Mark, ms: int) -> Mark:
        """A client that outlasts its servers keeps their name, until `ms` cannot be a time of theirs."""
        servers = self.servers()
        return mark if ms <= mark.ms else Mark(ms, servers if ms > self._settled else mark.servers)

    def of(self, subscribers: Iterable[Subscriber]) -> int:
        """A time by Redis's clock, in ms, such that `Since(time + 1)` loses nothing in any channel."""
        return min([given_until(each, self._hub.heard) for each in subscribers], default=0)

    def after(self, ms: int, callback: Callable[[], None]) -> None:
        """Call back, never at once, when quiet channels have passed `ms` or PATIENCE_SECONDS are over."""
        self._waiting.append((ms, self._hub.clock() + PATIENCE_SECONDS, callback))
        if self._timer is None:
            self._release_later()

    async def follow(self, doorbell: Doorbell) -> None:
        """Start this for all doorbells at once, since `Hub.heard` is the least of their times."""
        self._heard[doorbell] = 0
        self._wakes.append(wake := asyncio.Event())
        while True:
            wake.clear()
            if self._needed():
                with suppress(Unavailable), anyio.move_on_after(IDLE_SECONDS):  # the doorbell reports faults
                    await self._catch_up(doorbell)
            with anyio.move_on_after(IDLE_SECONDS):
                await wake.wait()

    async def _catch_up(self, doorbell: Doorbell) -> None:
        server = doorbell.server
        now, rings = await doorbell.last_rings()
        while not doorbell.has_heard(rings):
            await asyncio.sleep(BUSY_SECONDS)
        self.servers()
        if server in (doorbell.server, b""):  # or the time may be its predecessor's
            self._heard[doorbell] = now - ID_LAG_MS
            self._hub.heard = min(self._heard.values())
            if self._hub.heard and self._settled == math.inf:
                self._settled = max(self._heard.values()) + OVERLAP_MS

    def _release_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(BUSY_SECONDS, self._release)
        for wake in self._wakes:
            wake.set()

    def _release(self) -> None:
        waiting, self._waiting, self._timer = self._waiting, [], None
        now, loop = self._hub.clock(), asyncio.get_running_loop()
        for ms, deadline, callback in waiting:
            if ms <= self._hub.heard or deadline <= now:
                loop.call_soon(callback)
            else:
                self._waiting.append((ms, deadline, callback))
        if self._waiting:
            self._release_later()
