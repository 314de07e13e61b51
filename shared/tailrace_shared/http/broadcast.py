"""Writing to many sinks at once."""

import socket
from collections.abc import Iterable, Sequence
from itertools import repeat

from .serving.sockets import NO_WAIT, Socket
from .stream import Sink


def write_all(sinks: Sequence[Sink], data: bytes) -> set[Sink]:
    """Like `Sink.write` for each of these different sinks. Returns those that are now full.

    Python runs several times slower just after a system call, so the sends are made from one loop in C.
    """
    if len(sinks) == 1:  # setting up the loop would add a twentieth to a lone delivery
        return set() if sinks[0].write(data) else {*sinks}
    full: set[Sink] = set()
    idle, raws = [], []
    for sink in sinks:
        if type(sink) is Socket and sink.backlog is None and not (sink.ending or sink.preface):
            idle.append(sink)
            raws.append(sink.raw)
        elif not sink.write(data):
            full.add(sink)
    counts = _send(raws, repeat(data))
    if counts.count(len(data)) < len(counts):
        short = ((each, sent) for each, sent in zip(idle, counts, strict=True) if sent != len(data))
        full.update(each for each, sent in short if not each.send(data, sent))
    return full


def write_pairs(sinks: Sequence[Sink], datas: Sequence[bytes]) -> set[Sink]:
    """Likewise, where each sink has bytes of its own."""
    full: set[Sink] = set()
    idle, raws, due = [], [], []
    for sink, data in zip(sinks, datas, strict=True):
        if type(sink) is Socket and sink.backlog is None and not (sink.ending or sink.preface):
            idle.append(sink)
            raws.append(sink.raw)
            due.append(data)
        elif not sink.write(data):
            full.add(sink)
    if (counts := _send(raws, due)) != list(map(len, due)):
        sent = zip(idle, due, counts, strict=True)
        full.update(each for each, data, count in sent if count != len(data) and not each.send(data, count))
    return full


def _send(raws: Sequence[socket.SocketType], datas: Iterable[bytes]) -> list[int | None]:
    sends = map(socket.SocketType.send, raws, datas, repeat(NO_WAIT))
    counts: list[int | None] = []
    while len(counts) < len(raws):
        try:
            counts.extend(sends)
        except OSError:
            counts.append(None)  # `Socket.send` tries again, and handles the error
    return counts
