"""Up to what time a subscriber has been given everything, for clients that keep one time for all channels.

A quiet channel proves nothing by itself. So Redis is asked for its time and its last rings, and once the
doorbells have brought those rings, every feed that is not due for a read is whole up to that time.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.hub.hub import Hub
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.chain import ID_LAG_MS
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.read.doorbell import Doorbell

from .schedule import whole_until

IDLE_SECONDS = 1  # between askings, while nobody waits
BUSY_SECONDS = 0.005  # and while somebody does
PATIENCE_SECONDS = 0.25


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
    def __init__(self, hub: Hub, needed: Callable[[], bool]) -> None:
        """Redis is asked nothing unless `needed` says so."""
        self._hub = hub
        self._needed = needed
        self._heard: dict[Doorbell, int] = {}
        self._waiting: list[tuple[int, float, Callable[[], None]]] = []  # a time, a deadline and a callback
        self._wakes: list[asyncio.Event] = []
        self._timer: asyncio.TimerHandle | None = None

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
        now, rings = await doorbell.last_rings()
        while not doorbell.has_heard(rings):
            await asyncio.sleep(BUSY_SECONDS)
        self._heard[doorbell] = now - ID_LAG_MS
        self._hub.heard = min(self._heard.values())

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
