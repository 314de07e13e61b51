"""JSON answers that a cache may store, and must revalidate by their ETag."""

from collections.abc import Sequence

from tailrace_shared.model.digests import digest

from . import compression
from .request import Request
from .response import Pending, Response

# Some CDNs ignore no-cache, and some serve a stale answer while the origin is down unless told not to.
_PUBLIC = b"cache-control: public, no-cache, max-age=0, must-revalidate\r\nvary: accept-encoding\r\n"
_PRIVATE = b"cache-control: private, no-cache\r\nvary: accept-encoding, authorization\r\n"
_JSON = b"content-type: application/json\r\nx-content-type-options: nosniff\r\n"


class Document:
    """Its tag comes from its content, so all servers agree. The tag is weak, since it covers gzip too."""

    __slots__ = ("_etag", "_tag", "body")

    def __init__(self, pieces: Sequence[bytes], tag: bytes | None = None) -> None:
        self.body = compression.Body(pieces)
        self._tag = b'"%b"' % (tag or digest(*pieces))
        self._etag = b"etag: W/%b\r\naccess-control-expose-headers: etag\r\n" % self._tag

    def answer(self, request: Request, public: bool = False) -> Response | Pending:
        """`public` says that anyone may read it, so that a shared cache may store it."""
        headers = self._etag + (_PUBLIC if public else _PRIVATE)
        if (known := request.headers.get(b"if-none-match")) and (self._tag in known or known == b"*"):
            return Response(304, b"", headers)
        gzip = compression.accepts_gzip(request.headers.get(compression.HEADER))
        return self.body.answer(_JSON + headers, gzip)
