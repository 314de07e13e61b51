"""A feed's most recent events: an unbroken run that ends at the feed's position."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

from tailrace_shared.model import records
from tailrace_shared.model.events import Event, Page, cached
from tailrace_shared.model.positions import Position

PAGE_BYTES = 256 * 1024


class Tail:
    __slots__ = ("_order", "_pages", "after", "large", "size")

    def __init__(self) -> None:
        self.after: dict[Position, Event] = {}  # each event, by the position before it
        self.size = self.large = 0  # its bytes, and how many of its messages are from blobs
        self._order: deque[Position] = deque()
        self._pages: dict[Position, Page] = {}  # made since the last change, so that encodings are shared

    def following(self, position: Position) -> Page | None:
        page = self._pages.get(position)
        if page is None and (event := self.after.get(position)) is not None:
            events, size = [event], event.size
            while (later := self.after.get(events[-1].id)) and (size := size + later.size) <= PAGE_BYTES:
                events.append(later)
            page = cached(self._pages, Page(position, events))
        return page

    def before(self, ms: int) -> Position | None:
        """The last position before a time, if the tail leads on from there with no gap."""
        at = bisect_left(self._order, Position(ms, 0)) - 1
        return self._order[at] if at >= 0 and self.after[self._order[at]].type != b"gap" else None

    def append(self, page: Page) -> None:
        self._pages = {page.start: page}
        for event in page.events:
            if event.type in (b"retracted", b"edited"):
                self._silence(target := records.target(event.record), page.start)
                if event.type == b"edited":  # only the log has an earlier message with its new body
                    self.shrink(self.size, min(target.n, page.start.number))
            elif event.type and event.type != b"message":
                self.shrink(0)  # before a gap or an erasure, only the log knows what a reader is owed
            self.after[event.prev] = event
            self._order.append(event.prev)
            self._count(event, 1)

    def prepend(self, events: Sequence[Event], end: Position) -> None:
        """Reach further back with events that were read for a subscriber, if they join on."""
        start = self._order[0] if self._order else end
        joins = next((index for index, event in enumerate(events) if event.id == start), -1)
        for event in reversed(events[: joins + 1]):
            if event.type == b"gap" or event.large or event.prev in self.after or event.prev == end:
                break
            self.after[event.prev] = event
            self._order.appendleft(event.prev)
            self._count(event, 1)

    def shrink(self, most_bytes: int, up_to: int = -1, blobs: bool = False) -> None:
        """Drop the oldest events: those over `most_bytes`, `up_to` an entry's number, and all `blobs`."""
        while self._order:
            oldest = self.after[self._order[0]]
            if self.size <= most_bytes and oldest.id.number > up_to and not (blobs and self.large):
                return
            del self.after[self._order.popleft()]
            self._pages.pop(oldest.prev, None)
            self._count(oldest, -1)

    def _silence(self, target: Position, before: Position) -> None:
        for event in self.after.values():  # those after `before` were read with the change, and show it
            about = records.target(event.record) if event.type == b"edited" else event.id
            if about == target and event.id <= before and event.type in (b"message", b"edited"):
                self.after[event.prev] = silent = Event(event.prev, event.id)
                self._count(event, -1)
                self._count(silent, 1)

    def _count(self, event: Event, sign: int) -> None:
        self.size += sign * event.size
        self.large += sign * (event.large is not None)
