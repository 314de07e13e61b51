"""Serves the browser client."""

from hashlib import blake2b

from tailrace_edge.browser.bundle import bundle
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response


class ClientScript:
    def __init__(self) -> None:
        self._text = bundle()
        self._tag = b'"%b"' % blake2b(self._text, digest_size=12).hexdigest().encode()
        self._caching = b"etag: %b\r\ncache-control: public, max-age=300\r\n" % self._tag

    def __call__(self, request: Request) -> Response:
        if self._tag in request.headers.get(b"if-none-match", b""):
            return Response(304, b"", self._caching)
        return Response(200, self._text, b"content-type: text/javascript; charset=utf-8\r\n" + self._caching)
