"""A latest channel's tail: the one event that brings a subscriber up to date, however far behind it is."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec.structs import replace

from .events import Event, Page, Perishable, cached
from .positions import Position

_WHOLE = (b"message", b"retracted", b"deleted")  # each says all that the channel holds


class Newest:
    """It has the methods of the hub's `Tail`."""

    __slots__ = ("_event", "_floor", "_pages", "size")
    after: ClassVar[Mapping[Position, Event]] = {}  # it keeps no run of events

    def __init__(self) -> None:
        self.size = 0
        self._event: Event | None = None
        self._floor = Position(0, 0)  # the event is all that any position from here on lacks
        self._pages: dict[Position, Page] = {}

    def following(self, position: Position) -> Page | None:
        if (event := self._event) is None or not self._floor <= position < event.id:
            return None
        if (page := self._pages.get(position)) is None:
            if position != event.prev and event.type not in _WHOLE:
                return None
            page = cached(self._pages, Perishable(position, [replace(event, prev=position)]))
        return page

    def before(self, ms: int) -> None:
        """Only the log can place a time."""

    def append(self, page: Page) -> None:
        for event in page.events:
            if self._event is None or self._event.type == b"gap":  # which nobody may skip
                self._floor = event.prev
            self._event, self.size = event, event.size
        self._pages = {}

    def prepend(self, events: Sequence[Event], end: Position) -> None:
        if self._event is None and events[-1].id == end and events[-1].type != b"gap":
            self.append(Page(events[0].prev, events))

    def shrink(self, most_bytes: int, up_to: int = -1, blobs: bool = False) -> None:
        if self._event is not None and (self.size > most_bytes or (blobs and self._event.large)):
            self._event, self.size, self._pages = None, 0, {}
