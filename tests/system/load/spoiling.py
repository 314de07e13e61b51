"""The proxy in front of an edge, spoiling one message of each SSE stream."""

import json

from tests.support.proxy import Proxy

VICTIM = 3
# Given a stream's messages so far, what to send for the newest.
FAULTS = {
    "none": lambda seen: seen[-1:],
    "drop": lambda seen: [] if len(seen) == VICTIM else seen[-1:],
    "repeat": lambda seen: seen[-1:] * (2 if len(seen) == VICTIM else 1),
    "swap": lambda seen: {VICTIM: [], VICTIM + 1: seen[:-3:-1]}.get(len(seen), seen[-1:]),
    # Always one behind, so the only message that never comes is the last of the run.
    "drop_last": lambda seen: seen[-2:-1],
}


class Spoiling(Proxy):
    def __init__(self, edge, fault):
        self._spoil = FAULTS[fault]
        super().__init__(edge)

    def on_request(self, connection, data):
        connection.seen, connection.unfinished = [], b""
        return data.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)  # so that the stream is not chunked

    def on_reply(self, connection, data):
        *lines, connection.unfinished = (connection.unfinished + data).split(b"\n")
        return b"".join(self._in_place_of(line + b"\n", connection.seen) for line in lines)

    def _in_place_of(self, line, seen):
        if line.endswith(b"\r\n"):  # the header block
            return line
        if not line.startswith(b"data:"):
            return b""
        if json.loads(line[5:])["type"] != "message":
            return line + b"\n"
        seen.append(line + b"\n")
        return b"".join(self._spoil(seen))
