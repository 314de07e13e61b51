"""A feed's most recent events: an unbroken run that ends at the feed's head."""

from collections import deque
from collections.abc import Sequence

from tailrace_shared.model import records
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position, parse_position

PAGE_BYTES = 256 * 1024


class Tail:
    __slots__ = ("_after", "_order", "_pages", "large", "size")

    def __init__(self) -> None:
        self._after: dict[Position, Event] = {}
        self._order: deque[Position] = deque()
        self._pages: dict[Position, Page] = {}  # made since the last change, for others at the same position
        self.size = 0
        self.large = 0  # how many of its messages are from blobs

    def __len__(self) -> int:
        return len(self._order)

    def __contains__(self, position: Position) -> bool:
        return position in self._after

    @property
    def oldest(self) -> Event:
        return self._after[self._order[0]]

    def following(self, position: Position) -> Page | None:
        page = self._pages.get(position)
        if page is None and (event := self._after.get(position)) is not None:
            events, size = [event], event.size
            while (later := self._after.get(events[-1].id)) is not None:
                if (size := size + later.size) > PAGE_BYTES:
                    break
                events.append(later)
            if len(self._pages) >= 16:
                del self._pages[next(iter(self._pages))]
            page = self._pages[position] = Page(position, events)
        return page

    def append(self, page: Page) -> None:
        self._pages.clear()
        whole = True
        for event in page.events:
            if event.type != b"message":
                whole = self._amend(event) and whole
            self._after[event.prev] = event
            self._order.append(event.prev)
            self.large += event.large is not None
            self.size += event.size
        if whole:
            self._pages[page.start] = page

    def prepend(self, events: Sequence[Event], head: Position) -> None:
        """Reach further back with events read for one subscriber, if they join on, for the next to use."""
        start = self._order[0] if self._order else head
        joins = next((i for i, event in enumerate(events) if event.id == start), -1)
        for event in reversed(events[: joins + 1]):
            if event.type == b"gap" or event.large or event.prev in self._after or event.prev == head:
                break
            self._after[event.prev] = event
            self._order.appendleft(event.prev)
            self.size += event.size

    def drop_oldest(self) -> None:
        position = self._order.popleft()
        event = self._after.pop(position)
        self.size -= event.size
        self.large -= event.large is not None
        self._pages.pop(position, None)

    def _amend(self, event: Event) -> bool:
        """Take out what `event` makes untrue. Returns whether everything could stay."""
        if event.type == b"retracted":
            target = parse_position(records.unpack(event.record)[1].decode())
            for held in self._after.values():
                if held.id == target and held.type == b"message":  # a gap may end at that ID too
                    silent = self._after[held.prev] = Event(held.prev, held.id)
                    self.size += silent.size - held.size
                    self.large -= held.large is not None
                    return False
        elif event.type and self._order:
            # Before a gap or an erasure, only the log knows what a reader is owed.
            while self._order:
                self.drop_oldest()
            return False
        return True
