"""Parses a plain request's header block, without I/O.

Only a strict subset of HTTP/1 counts as plain, so there is nothing here that a proxy could read differently.
"""

import re

from tailrace_shared.http.request import Request, options
from tailrace_shared.http.websocket.handshake import KEY, is_key

KNOWN_LINES = 1024
KNOWN_LINE_BYTES = 512
_START = re.compile(rb"(GET|POST|HEAD|OPTIONS|DELETE|PUT|PATCH) (/[!-~]*+) HTTP/1\.([01])").fullmatch
_FIELD = re.compile(rb"([-!#$%&'*+.^_`|~0-9A-Za-z]++):[ \t]*+([\t -~\x80-\xff]*+)").fullmatch
_USUAL_KEY = re.compile(rb"(?:Sec-WebSocket-Key|sec-websocket-key): " + KEY).fullmatch
_NOT_PLAIN = {b"expect", b"transfer-encoding"}


class _KnownLines(dict[bytes, tuple[bytes, bytes]]):
    def __missing__(self, line: bytes) -> tuple[bytes, bytes]:
        """Raises KeyError for a line that is not plain."""
        if _USUAL_KEY(line):  # a key never repeats, and would evict the lines that do
            return b"sec-websocket-key", line[-24:]
        if (match := _FIELD(line)) is None:
            raise KeyError(line)
        name, value = field = match[1].lower(), match[2].rstrip(b" \t")
        if name in _NOT_PLAIN or (name == b"content-length" and not (value.isdigit() and len(value) < 20)):
            raise KeyError(line)
        if name == b"sec-websocket-key" and not is_key(value):
            raise KeyError(line)
        if len(line) <= KNOWN_LINE_BYTES:
            if len(self) >= KNOWN_LINES:
                self.clear()
            self[line] = field
        return field


class RequestParser:
    """Keeps no state of a connection, so all connections share one.

    Most header lines are the same from one request to the next, so recent ones are not parsed again.
    That costs less than httptools, which calls Python for every header.
    """

    def __init__(self) -> None:
        self.known = _KnownLines()

    def parse(self, block: bytes, peer: str) -> Request | None:
        """None for anything that is not plain: the ASGI lane then judges it."""
        lines = block.split(b"\r\n")
        if (start := _START(lines[0])) is None:
            return None
        method, target, minor = start.groups()
        try:
            headers = dict(map(self.known.__getitem__, lines[1:-2]))
        except KeyError:
            return None
        if len(headers) != len(lines) - 3 or b"host" not in headers:
            return None
        if websocket := b"upgrade" in headers:
            if minor == b"0" or method != b"GET" or not _is_handshake(headers):
                return None
        elif minor == b"0":  # what nginx speaks to its upstreams by default
            headers[b"connection"] = b"close"
        return Request(method, target, headers, peer, websocket, minor == b"1")


def _is_handshake(headers: dict[bytes, bytes]) -> bool:
    return (
        headers[b"upgrade"].lower() == b"websocket"
        and ((asked := headers.get(b"connection", b"")) == b"Upgrade" or b"upgrade" in options(asked))
        and b"sec-websocket-key" in headers
        and headers.get(b"sec-websocket-version") == b"13"
    )
