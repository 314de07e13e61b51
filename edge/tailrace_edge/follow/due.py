"""The feeds that wait for a read. New messages go first, so that no crowd of newcomers holds them up."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain

from tailrace_edge.hub.feed import Feed

_LEAST_OTHERS = 20  # in each call, so that new messages cannot starve them


class Due:
    def __init__(self) -> None:
        self._live: OrderedDict[Feed, None] = OrderedDict()
        self.others: OrderedDict[Feed, None] = OrderedDict()  # first reads and replays

    def __bool__(self) -> bool:
        return bool(self._live or self.others)

    def __iter__(self) -> Iterator[Feed]:
        return chain(self._live, self.others)

    def add(self, feed: Feed) -> None:
        if feed.stale and feed.head is not None:
            self._live[feed] = None
            self.others.pop(feed, None)
        else:
            self.others[feed] = None

    def take(self, most: int, only_live: bool) -> list[Feed]:
        taken = _first(self._live, most)
        if self.others and not only_live:
            taken += _first(self.others, max(_LEAST_OTHERS, most - len(taken)))
        return taken


def _first(queue: OrderedDict[Feed, None], most: int) -> list[Feed]:
    return [queue.popitem(last=False)[0] for _ in range(min(most, len(queue)))]
