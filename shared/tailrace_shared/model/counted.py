"""Bytes that are counted for as long as anything holds them, be it a cache or a slow client's socket."""

from itertools import groupby
from typing import Self


class Meter:
    def __init__(self) -> None:
        self.used = 0


class Counted(bytes):
    _meter: Meter

    def __new__(cls, data: bytes, meter: Meter) -> Self:
        self = super().__new__(cls, data)
        self._meter = meter
        meter.used += len(self)
        return self

    def __del__(self) -> None:
        self._meter.used -= len(self)


def joined(pieces: list[bytes]) -> list[bytes]:
    """Join neighbouring pieces, but leave the counted ones apart, since a copy would not be counted."""
    if len(pieces) < 2:
        return pieces
    runs: list[bytes] = []
    for kind, run in groupby(pieces, type):
        some = list(run)
        runs += some if kind is Counted else (b"".join(some),)
    return runs
