"""Every open session of one process: how many there may be, their heartbeats, and sending them away."""

import asyncio
import math
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.hub.hub import Hub
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.telemetry import metrics

from .alarms import Alarms
from .expiries import Expiries
from .holders import Holders
from .memory import SubscriptionMemory
from .opening import Openings
from .presence.seating import Seating

if TYPE_CHECKING:
    from .session import Session, Want

TICK_SECONDS = 0.1
# Each tick checks some buckets, and all within a tenth of the heartbeat, so that pings are spread out.
_BUCKETS = 25


class Registry:
    def __init__(
        self, hub: Hub, most: int | None, heartbeat: float, revocations: Revocations | None = None
    ) -> None:
        self.hub = hub
        self.set_capacity(most)
        # For a while after a reload, it judges each new session again.
        self.screen: Callable[[Session, Sequence[Want]], Sequence[Want] | None] | None = None
        self.heartbeat = heartbeat
        self.now = time.monotonic()  # as of the last tick, so that a delivery reads no clock
        self.draining = False
        self.count = 0
        self.expiries: Expiries[Session] = Expiries()
        revocations = revocations or Revocations()
        self.holders = Holders(revocations)
        self.seating = Seating(revocations)
        self.alarms = Alarms()
        self.openings = Openings(hub.clock)
        self.memory = SubscriptionMemory(self)
        self._buckets: list[dict[Session, None]] = [{} for _ in range(_BUCKETS)]

    def set_capacity(self, most: int | None) -> None:
        """Sessions that are already open stay."""
        self.capacity = min(most or sys.maxsize, _open_files_for_clients())
        metrics.CONNECTION_LIMIT.set(self.capacity)

    def holds(self, session: "Session") -> bool:
        return session in self._buckets[hash(session) % _BUCKETS]

    def everyone(self) -> Iterator["Session"]:
        """Sessions may come and go between two steps."""
        for bucket in self._buckets:
            yield from list(bucket)

    def admit(self, session: "Session") -> tuple[Closing, str] | None:
        """Add the session, or else return why not."""
        if self.draining:
            return Closing.DRAINING, "this edge is shutting down"
        if self.count >= self.capacity:
            return Closing.BUSY, f"this edge is at its limit of {self.capacity} connections"
        self._buckets[hash(session) % _BUCKETS][session] = None
        self.count += 1
        metrics.CONNECTS.add(1, session.transport)
        metrics.CONNECTIONS.add(1, session.transport)
        return None

    def remove(self, session: "Session", reason: str) -> None:
        if self._buckets[hash(session) % _BUCKETS].pop(session, False) is None:
            self.count -= 1
            self.openings.discard(session)
            self.alarms.cancel(session)
            metrics.CONNECTIONS.add(-1, session.transport)
            metrics.CLOSES.add(1, reason)

    def subscribers_of(self, channel: bytes) -> int:
        return len(feed.subscribers) if (feed := self.hub.feeds.get(channel)) else 0

    def has_live_subscriber(self, channel: bytes) -> bool:
        feed = self.hub.feeds.get(channel)
        return feed is not None and any(each.live for each in feed.subscribers)

    async def run(self) -> None:
        tick = min(TICK_SECONDS, self.heartbeat / 5)
        at_once = min(_BUCKETS, math.ceil(_BUCKETS * tick / (self.heartbeat / 10)))
        turn, behind = 0, [0] * _BUCKETS
        while True:
            await asyncio.sleep(tick)
            self.now = time.monotonic()
            self.hub.expire()
            self.openings.expire()
            self.alarms.ring(self.now)
            for session in self.expiries.due(time.time()):
                session.review(b"token_expired")
            for session in self.holders.take_revoked():
                session.review(b"token_revoked")
            quiet_since = self.now - self.heartbeat
            for _ in range(at_once):
                turn = (turn + 1) % _BUCKETS
                behind[turn] = len([each for each in self._buckets[turn] if each.full])
                for session in [each for each in self._buckets[turn] if each.spoke_at <= quiet_since]:
                    session.ping()
            metrics.BEHIND.set(sum(behind))
            metrics.CHANNELS.set(len(self.hub.feeds))

    async def drain(self, seconds: float) -> None:
        """Send everyone away at an even pace, so that the other edges are not hit all at once."""
        self.draining = True
        everyone = list(self.everyone())
        began = time.monotonic()
        for number, session in enumerate(everyone):
            due = began + seconds * (number + 0.5) / len(everyone)
            while self.count and (wait := due - time.monotonic()) > 0.005:
                await asyncio.sleep(min(wait, TICK_SECONDS))
            if number % 256 == 255:
                await asyncio.sleep(0)
            session.dismiss(Closing.DRAINING, "this edge is shutting down")


def _open_files_for_clients() -> int:
    """Some files are kept back for Redis, the writer, probes, and telling the next client to retry."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return files - min(1000, max(files // 10, min(128, files // 2)))
