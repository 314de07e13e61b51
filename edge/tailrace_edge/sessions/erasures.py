"""Erasures, for protocols in which one ends a subscription.

An erasure that is met in a replay must not end it, or a client that came back would be sent away for ever.
"""

from collections.abc import Iterable

from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.model.events import Page


def erased(subscribers: Iterable[Subscriber], page: Page) -> list[Subscriber]:
    """Those for whom `page` holds an erasure that happened while they were subscribed."""
    for event in reversed(page.events):
        if event.type == b"deleted":
            return [
                each for each in subscribers if each.replay_end is not None and event.id > each.replay_end
            ]
    return []
