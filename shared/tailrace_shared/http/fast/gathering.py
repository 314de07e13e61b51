"""A fan-out's writes, held back and then sent in one run.

Python runs several times slower just after a system call, so the calls are made from one loop in C.
"""

import socket
from collections.abc import Iterable
from itertools import repeat
from typing import Protocol

NO_WAIT = int(socket.MSG_DONTWAIT)


class Gathered(Protocol):
    raw: socket.SocketType

    def send(self, data: bytes, sent: int | None = None) -> bool:
        """Send `data` now. `sent` is how much of it has already gone."""


def send_each(raws: list[socket.SocketType], pieces: Iterable[bytes]) -> list[int | None]:
    """How much each socket took of its piece. After None it meets the error again, and knows what to do."""
    calls = map(socket.SocketType.send, raws, pieces, repeat(NO_WAIT))
    counts: list[int | None] = []
    while len(counts) < len(raws):
        try:
            counts.extend(calls)
        except OSError:
            counts.append(None)
    return counts


class Gathering:
    """Inside its `with` block, a socket that has nothing waiting puts one write in `writes`."""

    __slots__ = ("writes",)

    def __init__(self) -> None:
        self.writes: dict[Gathered, bytes] | None = None

    def __enter__(self) -> None:
        self.writes = {}

    def __exit__(self, *_: object) -> None:
        writes, self.writes = self.writes, None
        if not writes:
            return
        counts = send_each([each.raw for each in writes], writes.values())
        for (each, data), sent in zip(writes.items(), counts, strict=True):
            if sent != len(data):
                each.send(data, sent)


GATHERING = Gathering()  # a process has one event loop, and a block never awaits
