"""Telling Redis which channels have subscribers here, so that those do not go to sleep."""

import asyncio
import time
from collections.abc import Iterable

from tailrace_edge.hub.feed import Feed
from tailrace_edge.hub.hub import Hub
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.streams.hibernation.marks import mark_subscribed, slack_of
from tailrace_shared.streams.log import Log

_TICK_SECONDS = 0.5  # well within the hub's LINGER_SECONDS, so that no poller is missed
_MOST_PASS_SECONDS = 10
_FEEDS_A_TURN = 2000


class Marking:
    """Every subscriber has a feed, whatever its protocol, so a connect does nothing for this."""

    def __init__(self, log: Log, hub: Hub, in_force: InForce) -> None:
        self._log = log
        self._hub = hub
        self._in_force = in_force
        self._marked: dict[bytes, float] = {}  # when; only channels whose rule has `hibernate_after`

    async def run(self) -> None:
        await self._log.opened.wait()
        passed = 0.0
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if not (soonest := self._in_force.settings.soonest_hibernation):
                self._marked.clear()
            elif time.monotonic() - passed < min(slack_of(soonest) / 2000, _MOST_PASS_SECONDS):
                await self._mark(list(self._hub.unused))  # these will be gone by the next pass
            else:
                passed, marked, self._marked = time.monotonic(), self._marked, {}
                feeds = list(self._hub.feeds.values())
                for at in range(0, len(feeds), _FEEDS_A_TURN):
                    some = feeds[at : at + _FEEDS_A_TURN]
                    self._marked.update({feed.key: marked[feed.key] for feed in some if feed.key in marked})
                    await self._mark(some)
                    await asyncio.sleep(0)

    async def _mark(self, feeds: Iterable[Feed]) -> None:
        now, never = time.monotonic(), -float("inf")
        due = {
            feed: after
            for feed in feeds
            if (after := feed.rule.hibernate_after)
            and now - self._marked.get(feed.key, never) >= slack_of(after) / 1000
        }
        for group, some in self._log.grouped(due, lambda feed: feed.key).items():
            with self._log.reporting(Unavailable):
                await mark_subscribed(self._log, group, {feed.key: due[feed] for feed in some})
                self._marked.update({feed.key: now for feed in some})
