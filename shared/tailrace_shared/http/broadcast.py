"""The same bytes to many sinks."""

import socket
from collections.abc import Sequence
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
    sends = map(socket.SocketType.send, raws, repeat(data), repeat(NO_WAIT))
    counts: list[int | None] = []
    while len(counts) < len(idle):
        try:
            counts.extend(sends)
        except OSError:
            counts.append(None)  # `Socket.send` tries again, and handles the error
    if counts.count(len(data)) < len(counts):
        short = ((each, sent) for each, sent in zip(idle, counts, strict=True) if sent != len(data))
        full.update(each for each, sent in short if not each.send(data, sent))
    return full
