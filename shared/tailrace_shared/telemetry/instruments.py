"""Counters, gauges and histograms, as slots in memory that all of a server's workers share.

Every label's values are known in advance, so recording is one addition, and any worker can report for all.
"""

import mmap
import secrets
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["counter", "gauge", "histogram"]


class Values:
    """A row of slots for each worker."""

    def __init__(self) -> None:
        self.instruments: list[Instrument] = []
        self.width = 0
        self.rows: list[memoryview[float]] = []
        self.own: list[float] | memoryview[float] = []
        self.inherited: list[float] = []  # what this worker found in its row
        self.id, self.started = "", 0.0  # of the rows, whose counters only grow

    def share(self, workers: int) -> None:
        """Call before forking."""
        self.id, self.started = secrets.token_hex(8), time.time()
        slots = memoryview(mmap.mmap(-1, 8 * self.width * workers)).cast("d")
        self.rows = [slots[at : at + self.width] for at in range(0, len(slots), self.width)]

    def claim(self, worker: int) -> None:
        """A worker that replaces another goes on from its counts, so that totals never fall."""
        self.own = self.rows[worker]
        for instrument in self.instruments:
            if instrument.kind == "gauge":
                for slot in instrument.span:
                    self.own[slot] = 0
        self.inherited = list(self.own)


VALUES = Values()


@dataclass
class Instrument:
    kind: Kind
    name: str
    meaning: str
    label: str = ""
    values: Iterable[str] = ("",)  # of the label
    role: str = ""  # "edge" or "writer", if only one has it
    across_workers: Callable[[Iterable[float]], float] = sum
    spare: int = 0  # slots for `label_with`

    def __post_init__(self) -> None:
        self.name = f"tailrace_{self.name}"
        VALUES.instruments.append(self)
        self.slots = {value: VALUES.width + index for index, value in enumerate(self.values)}
        self.span = range(VALUES.width, VALUES.width + len(self.slots) + self.spare)
        VALUES.width = self.span.stop
        VALUES.own = [0.0] * VALUES.width

    def label_with(self, places: Mapping[str, int]) -> None:
        """For values from the config. Every worker must give a value the same place among the spare slots."""
        self.slots = {value: self.span[place] for value, place in places.items()}

    def add(self, amount: float = 1, value: str = "") -> None:
        VALUES.own[self.slots[value]] += amount

    def set(self, amount: float, value: str = "") -> None:
        VALUES.own[self.slots[value]] = amount

    def total(self, value: str = "") -> float:
        return self.across_workers(row[self.slots[value]] for row in VALUES.rows)


class Histogram(Instrument):
    def __init__(self, name: str, meaning: str, bounds: Sequence[float], *, role: str = "") -> None:
        super().__init__("histogram", name, meaning, "le", [*map(str, bounds), "+Inf", "sum"], role=role)
        self.bounds = bounds
        self.also: Callable[[float], None] | None = None  # OpenTelemetry cannot be given finished buckets
        self._first = min(self.slots.values())
        self._sum = self.slots["sum"]

    def observe(self, amount: float) -> None:
        VALUES.own[self._first + bisect_left(self.bounds, amount)] += 1
        VALUES.own[self._sum] += amount
        if self.also is not None:
            self.also(amount)


def of_role(role: str) -> list[Instrument]:
    return [instrument for instrument in VALUES.instruments if instrument.role in ("", role)]
