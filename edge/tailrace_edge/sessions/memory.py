"""What subscriptions take of the budget. A connection's first is part of its fixed cost instead."""

import asyncio
from typing import TYPE_CHECKING

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.telemetry import metrics

if TYPE_CHECKING:
    from .registry import Registry
    from .session import Session

SUBSCRIPTION_BYTES = 400
FEED_BYTES = 1100
SHARE = 2 / 3  # of the budget; subscriptions never end by themselves, so they must leave room for all else


class SubscriptionMemory:
    def __init__(self, registry: "Registry") -> None:
        self._registry = registry
        self._extras: dict[Session, int] = {}  # subscriptions beyond the first
        self._total = self._bytes = 0
        self._shedding = False

    def count(self, session: "Session") -> None:
        """Call when a session's channels have changed, if it has or had several."""
        hub, extra = self._registry.hub, max(0, len(session.subscribers) - 1)
        self._total += extra - self._extras.pop(session, 0)
        if extra:
            self._extras[session] = extra
        feeds = min(self._total, max(0, len(hub.feeds) - len(hub.unused) - self._registry.count))
        size = self._total * SUBSCRIPTION_BYTES + feeds * FEED_BYTES
        BUDGET.add(size - self._bytes)
        self._bytes = size
        if size > BUDGET.most * SHARE and not self._shedding:
            self._shedding = True
            asyncio.get_running_loop().call_soon(self._shed)

    def _shed(self) -> None:
        """Evict the sessions with the most channels, newest first, so that the rest stay undisturbed."""
        widest = sorted(self._extras, key=self._extras.__getitem__)
        try:
            while widest and self._bytes > BUDGET.most * SHARE * 15 / 16:
                metrics.EVICTIONS.add()
                widest.pop().evict()
        finally:
            self._shedding = False
