"""Which web pages may use an edge, and the CORS headers that tell a browser so."""

import re
from collections.abc import Iterable

from tailrace_shared.model.names import matches
from tailrace_shared.model.problems import Problem, SetupError, quoted

from .request import Request

_EXPOSE = b"access-control-expose-headers: retry-after\r\n"
_ANY = b"access-control-allow-origin: *\r\n" + _EXPOSE
_VARY = b"vary: origin\r\n"
_CREDENTIALS = b"access-control-allow-credentials: true\r\n"
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?")
_HEADER_NAMES = re.compile(rb"[\w, -]{1,1000}")
_USUAL_HEADERS = b"authorization, content-type, idempotency-key, last-event-id, cache-control, traceparent"


class Origins:
    """No route uses cookies, so with no list, or with `*` on it, every origin is served.

    Only an origin that the list names may send credentials, since a proxy in front may act on cookies.
    """

    def __init__(self, allowed: Iterable[str]) -> None:
        patterns = [_pattern(text) for text in allowed]
        if "null" in patterns and "*" not in patterns:
            raise SetupError(
                "any site can make a page whose origin is null, so --allow-origin null needs '*'"
            )
        self.patterns = [] if "*" in patterns else patterns
        self._named = [pattern for pattern in patterns if pattern != "*"]

    def names(self, origin: str) -> bool:
        return (is_origin(origin) or origin == "null") and any(matches(each, origin) for each in self._named)

    def check(self, request: Request) -> None:
        """Browsers apply no CORS to WebSockets or simple POSTs, so the server must refuse."""
        if self.patterns and (origin := request.headers.get(b"origin")) is not None:
            self.require(origin.decode("latin-1"))

    def require(self, origin: str) -> None:
        if self.patterns and not self.names(origin):
            raise Problem("forbidden", f"the origin {quoted(origin)} is not on this edge's allow-list")

    def headers(self, request: Request) -> bytes:
        if not self._named:
            return _ANY
        origin = request.headers.get(b"origin", b"")
        if self.names(origin.decode("latin-1")):
            return _VARY + b"access-control-allow-origin: %b\r\n" % origin + _CREDENTIALS + _EXPOSE
        return _VARY if self.patterns else _VARY + _ANY

    def preflight(self, request: Request, methods: bytes) -> bytes:
        asked = request.headers.get(b"access-control-request-headers", b"")
        return (
            b"access-control-allow-methods: %b\r\naccess-control-allow-headers: %b\r\n"
            b"access-control-max-age: 7200\r\n"
        ) % (methods, _USUAL_HEADERS + b", " + asked if _HEADER_NAMES.fullmatch(asked) else _USUAL_HEADERS)


def is_origin(text: str) -> bool:
    return _ORIGIN.fullmatch(text) is not None


def _pattern(text: str) -> str:
    """An origin as a browser sends it: in lower case, with no slash and no default port."""
    origin = text.strip().lower().removesuffix("/")
    origin = origin.removesuffix(":443" if origin.startswith("https:") else ":80")
    if origin not in ("*", "null") and not is_origin(re.sub(r":\*$", ":1", origin.replace("://*.", "://a."))):
        raise SetupError(
            f"--allow-origin {text!r} must look like https://example.com, https://*.example.com "
            "or http://localhost:*"
        )
    return origin
