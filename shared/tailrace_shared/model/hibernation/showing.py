"""Which of a sleeping channel's entries a rule shows. This follows lua/retention.lua."""

from msgspec import Struct

from tailrace_shared.model import records
from tailrace_shared.model.positions import Position

from .header import Mark
from .view import View

_RETRACTIONS_KEPT = 1000
_BURST_BYTES = 64 * 2**20
_ERASURE = records.pack(records.ERASURE, b"")


class Keeps(Struct):
    """A rule's limits, in which 0 is none."""

    messages: int
    bytes: int
    ms: int
    burst: int  # 0 for history, which shows none


class Showing:
    def __init__(self, view: View, keeps: Keeps, now: int) -> None:
        self.view = view
        self._keeps = keeps
        head = view.head
        self.cutoff = head.id.ms + 1 if head.expired else max(0, now - keeps.ms) if keeps.ms else 0
        self._burst_start = now - keeps.burst if keeps.burst else head.id.ms + 1
        # The floor, and the limit on retractions, hide all below a number.
        self._least = head.floor if head.floor_limits == b"%d/%d" % (keeps.messages, keeps.bytes) else 0
        most = keeps.messages + 2 * max(keeps.messages, _RETRACTIONS_KEPT)
        if keeps.messages and head.id.n - head.edit > most:
            self._least = max(self._least, head.id.n - most + 1)

    @property
    def is_empty(self) -> bool:
        return self.cutoff > self.view.head.id.ms

    def fits(self, entry: Mark) -> bool:
        view, keeps = self.view, self._keeps
        if entry.n < self._least or (keeps.messages and view.has_more(keeps.messages, entry.n)):
            return False
        return (
            not keeps.bytes
            or view.head.total - entry.offset <= keeps.bytes
            or not view.has_more(0, entry.n + 1)
        )

    def is_shown(self, entry: Mark) -> bool:
        return entry.ms >= self.cutoff and self.fits(entry)

    def is_offered(self, entry: Mark) -> bool:
        """Unlike history, a subscriber may be shown a burst."""
        in_burst = entry.ms >= self._burst_start and self.view.head.total - entry.offset <= _BURST_BYTES
        return entry.ms >= self.cutoff and (in_burst or self.fits(entry))

    def oldest_shown(self, above: int = 0) -> Mark | None:
        """Of those that are numbered above `above`."""
        if self.is_empty or above >= self.view.head.id.n:
            return None
        return self.view.oldest(lambda entry: entry.n > above and self.is_shown(entry))

    def oldest_offered(self, start: Position) -> Mark | None:
        if self.is_empty or start > self.view.head.id:
            return None
        return self.view.oldest(lambda entry: entry.id >= start and self.is_offered(entry))

    def count(self, above: int = 0) -> int:
        view, most = self.view, self._keeps.messages
        head, first = view.head.id.n, view.first
        # With no notes and nothing expired, each number is a message's, and only `keep_bytes` needs a search.
        if (
            view.head.asleep.messages == head - first.n + 1
            and first.ms >= self.cutoff
            and not self._keeps.bytes
        ):
            return max(0, head - max(first.n - 1, above, self._least - 1, most and head - most))
        shown = self.oldest_shown(above)
        return view.messages_between(shown.n, head) if shown else 0

    def is_erased(self) -> bool:
        head = self.view.head
        if head.expired or head.largest > len(_ERASURE):
            return False
        return any(entry.record == _ERASURE for entry in self.view.forward(head.id))
