"""When things fall due, to a tenth of a second, without a timer for each."""

from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")

_SLOTS_A_SECOND = 10
_FAR = 1e11


class Expiries(Generic[T]):
    def __init__(self) -> None:
        self._slots: dict[int, dict[T, None]] = {}
        self._next = 0  # every earlier slot is empty

    def add(self, item: T, when: float) -> None:
        self._slots.setdefault(slot := _slot(when), {})[item] = None
        self._next = min(self._next, slot)

    def remove(self, item: T, when: float) -> None:
        if (items := self._slots.get(slot := _slot(when))) is not None:
            items.pop(item, None)
            if not items:
                del self._slots[slot]

    def due(self, now: float) -> list[T]:
        """Take out what is in slots that have wholly passed, so nothing comes early."""
        first, self._next = self._next, _slot(now)
        few = self._next - first < len(self._slots)
        slots = range(first, self._next) if few else [slot for slot in self._slots if slot < self._next]
        return [item for slot in slots for item in self._slots.pop(slot, ())]


def rounded(when: float) -> float:
    """The end of the slot, as one object for all who keep that time. A float each would add 32 bytes."""
    return _end_of(_slot(when))


@lru_cache(maxsize=64)
def _end_of(slot: int) -> float:
    return (slot + 0.99) / _SLOTS_A_SECOND


def _slot(when: float) -> int:
    return int(min(when, _FAR) * _SLOTS_A_SECOND)
