"""Parses any HTTP/1 request with h11, without I/O. What is not valid raises a `Problem`."""

from typing import Any

import h11

from tailrace_shared.http.request import Request, options
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.http.routes import too_large
from tailrace_shared.model.problems import Problem


class H11Parser:
    """For one request. It reads the header block, and the body only if that is chunked."""

    def __init__(self, block: bytes, peer: str, most_header_bytes: int) -> None:
        self._h11 = h11.Connection(h11.SERVER, most_header_bytes)
        self._h11.receive_data(block)
        parsed = self._next_event()
        if not parsed.http_version.startswith(b"1."):
            raise Problem("bad_request", "this server speaks HTTP/1.1, and not HTTP/2")
        self.request = _request(parsed, peer)
        self.expects_continue = self._h11.they_are_waiting_for_100_continue
        self._body = bytearray()

    @property
    def held(self) -> int:
        return len(self._body) + len(self._h11.trailing_data[0])

    def read_chunks(self, data: bytes, most: int) -> bytes | None:
        """None until the body has ended. The request then has it, and the bytes that follow are returned."""
        if data:  # h11 takes no bytes for the end of the input
            self._h11.receive_data(data)
        while isinstance(event := self._next_event(), h11.Data):
            self._body += event.data
            if len(self._body) > most:
                raise too_large(most)
        if event is h11.NEED_DATA:
            return None
        self.request.body = bytes(self._body)
        return self._h11.trailing_data[0]

    def _next_event(self) -> Any:
        try:
            return self._h11.next_event()
        except h11.RemoteProtocolError:
            raise Problem("bad_request", "the request is not valid HTTP/1.1") from None


def _request(parsed: h11.Request, peer: str) -> Request:
    headers: dict[bytes, bytes] = {}
    for name, value in parsed.headers:
        headers[name] = headers[name] + b", " + value if name in headers else value
    method, target, is_1_1 = parsed.method.upper(), parsed.target, parsed.http_version != b"1.0"
    if target.startswith((b"http://", b"https://")):
        target = b"/" + b"".join(target.split(b"/", 3)[3:])
    websocket = (
        method == b"GET"
        and headers.get(b"upgrade", b"").lower() == b"websocket"
        and b"upgrade" in options(headers.get(b"connection", b""))
    )
    if not is_1_1:
        headers[b"connection"] = b"close"
    return Request(method, target, headers, peer, websocket, is_1_1)


def objection(request: Request) -> Response | None:
    """The refusal of a body whose end a proxy may see elsewhere (RFC 9112, 6.1)."""
    if b"transfer-encoding" in request.headers:
        if b"content-length" in request.headers:
            return refusal(Problem("bad_request", "send Content-Length or Transfer-Encoding, not both"))
        if not request.takes_chunks:
            return refusal(Problem("bad_request", "HTTP/1.0 has no Transfer-Encoding"))
    return None
