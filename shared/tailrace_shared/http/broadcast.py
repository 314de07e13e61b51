"""Writing to many sinks at once."""

import socket
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter

from .serving.aio import AT_ONCE, batcher
from .serving.sockets import NO_WAIT, Socket
from .stream import Sink

LEAST_BATCH = 32  # sockets; for fewer, `io_submit` costs more than it saves
_RAW = attrgetter("raw")


def write_all(sinks: Sequence[Sink], data: bytes) -> set[Sink]:
    """Like `Sink.write` for each of these different sinks. Returns those that are now full.

    Python runs several times slower just after a system call, so none runs between the sends.
    """
    if len(sinks) == 1 < LEAST_BATCH:  # setting up the loop would add a twentieth to a lone delivery
        return set() if sinks[0].write(data) else {*sinks}
    idle, full = _idle(sinks), set[Sink]()
    if len(idle) < len(sinks):
        full.update(each for each in {*sinks}.difference(idle) if not each.write(data))
    if len(idle) >= LEAST_BATCH and (batch := batcher()):
        files, counts = [each.batch_fd or each.for_batches() for each in idle], []
        for at in range(0, len(files), AT_ONCE):
            counts += batch.send(files[at : at + AT_ONCE], data)
    else:
        counts = _send(idle, repeat(data))
    if counts.count(len(data)) < len(counts):
        full.update(_finish(idle, repeat(data), counts))
    return full


def write_pairs(sinks: Sequence[Sink], datas: Sequence[bytes]) -> set[Sink]:
    """Likewise, where each sink has bytes of its own."""
    idle, own = _idle(sinks), dict(zip(sinks, datas, strict=True))
    due = list(map(own.pop, idle))
    full = {each for each, data in own.items() if not each.write(data)}
    if (counts := _send(idle, due)) != list(map(len, due)):
        full.update(_finish(idle, due, counts))
    return full


def _idle(sinks: Sequence[Sink]) -> list[Socket]:
    """The sockets that have nothing ahead of a new write."""
    return [
        each for each in sinks if type(each) is Socket and not (each.backlog or each.ending or each.preface)
    ]


def _finish(idle: Sequence[Socket], datas: Iterable[bytes], counts: Sequence[int]) -> Iterator[Socket]:
    """Keep what each socket has not taken, and yield the full ones. After an error, `send` tries again."""
    for each, data, count in zip(idle, datas, counts, strict=False):
        if count != len(data) and not each.send(data, count if count >= 0 else None):
            yield each


def _send(idle: Sequence[Socket], datas: Iterable[bytes]) -> list[int]:
    sends = map(socket.SocketType.send, map(_RAW, idle), datas, repeat(NO_WAIT))
    counts: list[int] = []
    while len(counts) < len(idle):
        try:
            counts.extend(sends)
        except OSError:
            counts.append(-1)
    return counts
