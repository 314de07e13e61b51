"""Whether channels exist, as Nchan means it: each has a message or a subscriber."""

import asyncio
from collections.abc import Mapping, Sequence

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Session, Want
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Last
from tailrace_shared.model.problems import Problem, quoted


async def require_existing(registry: Registry, wants: Sequence[Want]) -> None:
    probe = _Probe(registry)
    try:
        probe.subscribe([(channel, rule, Last(1)) for channel, rule, _ in wants])
        missing = await probe.missing
    finally:
        registry.openings.discard(probe)
        probe.closed()
    if missing:
        raise Problem("forbidden", f"the channel {quoted(missing[0])} does not exist")


class _Probe(Session):
    """It asks for each channel's newest message, and is never started."""

    __slots__ = ("missing",)

    def __init__(self, registry: Registry) -> None:
        super().__init__(registry, None)
        self.missing: asyncio.Future[list[str]] = asyncio.get_running_loop().create_future()

    def opened(self, pages: Mapping[Subscriber, Page]) -> None:
        if not self.missing.done():
            self.missing.set_result([each.feed.channel for each in pages if not _exists(each, pages[each])])

    def dismiss(self, code: Closing, reason: str) -> None:
        if not self.missing.done():
            self.missing.set_exception(Problem("unavailable", reason))

    def ping(self) -> None:
        """It has no client."""

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        """It has no token."""


def _exists(subscriber: Subscriber, page: Page) -> bool:
    feed = subscriber.feed
    # An opening that is short of room leaves a page's events out.
    unread = not page.events and feed.head is not None and page.start.number < feed.head.number
    has_message = unread or any(event.type == b"message" for event in page.events)
    return has_message or any(each.live for each in feed.subscribers)
