"""Several channels on one connection: the order of their events, and the IDs that cover them all."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import count, repeat

from tailrace_shared.model import nchan_ids
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position

Step = tuple[int, Page, int, Event]  # a channel's number, its page, an index there, and the event at it


def in_time_order(pages: Iterable[tuple[int, Page]]) -> Iterator[Step]:
    """As Nchan replays them. Each channel keeps its own order."""
    runs = [zip(repeat(number), repeat(page), count(), page.events) for number, page in pages if page.events]
    return runs[0] if len(runs) == 1 else merge(*runs, key=lambda step: step[3].id.ms)


class Cursor:
    """How far a client has been taken in each of its channels."""

    __slots__ = ("_active", "_at", "_slots")

    def __init__(self, positions: list[Position]) -> None:
        self._slots = list(map(nchan_ids.slot, positions))
        self._active, self._at = 0, positions[0]

    def move(self, number: int, to: Position) -> None:
        self._slots[number], self._active, self._at = nchan_ids.slot(to), number, to

    def id(self) -> bytes:
        """The channel that moved last is in brackets."""
        return nchan_ids.multiplexed(self._slots, self._active, self._at)
