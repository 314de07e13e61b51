"""HTTP/1 heads for the fast lane, without I/O: a plain request's in, a response's out."""

from binascii import b2a_base64
from hashlib import sha1
from http import HTTPStatus

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from .http import Request

STATUS_LINES = {int(s): b"HTTP/1.1 %d %b\r\n" % (s, s.phrase.encode()) for s in HTTPStatus}
_WEBSOCKET_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class HeadParser:
    """Parses whole heads, one at a time, so all connections can share one."""

    # httptools looks each of these up for every head, and one that is missing costs it an exception.
    on_message_begin = on_status = on_headers_complete = None
    on_body = on_message_complete = on_chunk_header = on_chunk_complete = None

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._fields: list[tuple[bytes, bytes]] = []
        self.on_url = self._pieces.append

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name.lower(), value.rstrip(b" \t")))

    def parse(self, head: bytes, peer: str) -> Request | None:
        """None for anything that is not plain: Hypercorn is then the judge of it."""
        self._pieces.clear()
        self._fields.clear()
        parser = HttpRequestParser(self)
        try:
            parser.feed_data(head)
        except HttpParserUpgrade:
            pass
        except HttpParserError:
            return None
        method, target, headers = parser.get_method(), b"".join(self._pieces), dict(self._fields)
        if not head.startswith(b"%b %b HTTP/1.1\r\n" % (method, target)):
            if not head.startswith(b"%b %b HTTP/1.0\r\n" % (method, target)) or b"upgrade" in headers:
                return None
            self._fields += () if b"connection" in headers else [(b"connection", b"")]
            headers[b"connection"] = b"close"  # what nginx speaks to its upstreams by default
        if (
            len(headers) != len(self._fields)
            or not (target.startswith(b"/") and target.isascii())
            or b"host" not in headers
            or b"expect" in headers
            or b"transfer-encoding" in headers
            or (b"content-length" in headers and len(headers[b"content-length"]) > 20)  # `int` has a limit
        ):
            return None
        upgrade = headers.get(b"upgrade")
        if upgrade is not None and not (
            upgrade.lower() == b"websocket"
            and method == b"GET"
            and parser.should_upgrade()
            and b"sec-websocket-key" in headers
            and headers.get(b"sec-websocket-version") == b"13"
        ):
            return None
        return Request(method, target, headers, peer, upgrade is not None)


def switching(request: Request) -> bytes:
    digest = sha1(request.headers[b"sec-websocket-key"] + _WEBSOCKET_SALT, usedforsecurity=False).digest()
    return (
        b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n"
        b"sec-websocket-accept: %b\r\n\r\n"
    ) % b2a_base64(digest, newline=False)
