"""What subscriptions take of the budget. A connection's first is part of its fixed cost instead."""

import asyncio
from typing import TYPE_CHECKING

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.telemetry import metrics

if TYPE_CHECKING:
    from .registry import Sessions
    from .session import Session

SUBSCRIPTION_BYTES = 400
FEED_BYTES = 1100
SHARE = 2 / 3  # of the budget. Subscriptions never go by themselves, so they must leave room for all else.


class Breadth:
    """The sessions that have several channels."""

    def __init__(self, sessions: "Sessions") -> None:
        self._sessions = sessions
        self._wide: dict[Session, int] = {}  # with how many they have beyond the first
        self._further = 0
        self._counted = 0
        self._shedding = False

    def count(self, session: "Session") -> None:
        """Call when a session's channels have changed, if it has or had several."""
        further = max(0, len(session.subscribers) - 1)
        self._further += further - self._wide.pop(session, 0)
        if further:
            self._wide[session] = further
        sessions = self._sessions
        feeds = min(self._further, max(0, sessions.hub.feeds_in_use - sessions.count))
        size = self._further * SUBSCRIPTION_BYTES + feeds * FEED_BYTES
        BUDGET.add(size - self._counted)
        self._counted = size
        if size > BUDGET.most * SHARE and not self._shedding:
            self._shedding = True
            asyncio.get_running_loop().call_soon(self._shed)

    def _shed(self) -> None:
        """Those with the most channels go, and of those the newest, so that the rest stay undisturbed."""
        widest = sorted(self._wide, key=self._wide.__getitem__)
        try:
            while widest and self._counted > BUDGET.most * SHARE * 15 / 16:
                metrics.EVICTIONS.add()
                widest.pop().evict()
        finally:
            self._shedding = False
