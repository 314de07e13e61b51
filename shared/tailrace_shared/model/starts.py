"""Serving many starts from one read, so that a crowd that comes back at once costs Redis little."""

from bisect import bisect_left

from msgspec.structs import replace

from .chain import Stretch, follow, is_known
from .events import Event, Page
from .positions import Position, Since, Start


def sharing_empty(stretch: Stretch, held: Position | None, keep_for: int | None) -> Stretch:
    """Each read of an empty channel gives a new head. The one `held` is as good, and is shared."""
    if held is not None and held.n == stretch.head.n == 0 and is_known(held, stretch, keep_for):
        return replace(stretch, head=held)
    return stretch


def ending_at(held: Position, page: Page) -> Page:
    """Likewise for a page that a position in an empty channel has led to."""
    told = [event for event in page.events if event.json]
    at = told[-1].id if told else page.start
    return Page(page.start, [*told, Event(at, held)] if at < held else told)


class Passed:
    """The starts that a read from `asked` has passed on its way. `page` is what `follow` made of it."""

    def __init__(self, name: bytes, asked: Start, page: Page, stretch: Stretch, keep_for: int | None) -> None:
        self._name, self._asked, self._page, self._stretch = name, asked, page, stretch
        self._keep_for = keep_for
        self._index = {event.prev: index for index, event in enumerate(page.events) if event.type != b"gap"}

    def page_from(self, start: Start) -> Page | None:
        """None if `start` needs a read of its own."""
        if start == self._asked:
            return self._page
        if self._stretch.latest:  # its entries serve any start, but only an empty position's read has `since`
            placed = isinstance(start, Since) or (isinstance(start, Position) and start.n)
            whole = placed and self._stretch.entries
            return follow(self._name, start, self._stretch, self._keep_for) if whole else None
        if isinstance(start, Position):
            return Page(start, self._page.events[self._index[start] :]) if start in self._index else None
        if isinstance(start, Since) and isinstance(self._asked, Since) and start.ms > self._asked.ms:
            return self._page_since(start)
        return None

    def _page_since(self, start: Since) -> Page | None:
        """Only the first entry is followed anew. The events after it are shared."""
        stretch = self._stretch
        at = bisect_left(stretch.entries, start.ms, key=lambda entry: entry.id.ms)
        if at == len(stretch.entries) and self._page.end != stretch.head:
            return None
        first = follow(
            self._name, start, replace(stretch, entries=stretch.entries[at : at + 1]), self._keep_for
        )
        rest = self.page_from(first.end)
        return first if rest is None else Page(first.start, [*first.events, *rest.events])
