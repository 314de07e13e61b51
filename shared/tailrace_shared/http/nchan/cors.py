"""Which pages may use an Nchan location, and the CORS lines that tell a browser so."""

from tailrace_shared.config.locations.nchan import SUBSCRIBER_TRANSPORTS, Headers, NchanLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.http.locations import Located
from tailrace_shared.http.origins import Origins, is_origin
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.model.names import matches
from tailrace_shared.model.problems import Problem, quoted

_NO_LIST = Origins(())
_CREDENTIALS = b"access-control-allow-credentials: true\r\n"
_SUBSCRIBER_HEADERS = b"If-None-Match, If-Modified-Since, Content-Type, Cache-Control, X-EventSource-Event"
# NchanSubscriber.js sends a saved ID as Etag, and EventSource polyfills send Last-Event-ID.
_IF_ASKED = (b"Etag", b"Last-Event-ID")


def admit_origin(located: Located[NchanLocation], origins: Origins = _NO_LIST) -> None:
    """Refuse the request's page, or set the CORS lines of every answer. `origins` is the edge's list."""
    location, request = located.location, located.request
    allowed = location.access_control_allow_origin
    if (sent := request.headers.get(b"origin")) is None:
        # A script element or a frame sends cookies too, but no Origin.
        if request.headers.get(b"sec-fetch-site") == b"cross-site" and _acts_on_cookies(located):
            _forget_credentials(request)
        return
    origin = sent.decode("latin-1")
    if allowed:
        plausible = is_origin(origin) or origin == "null"
        listed = plausible and any(each != "*" and matches(each, origin) for each in allowed)
        if not listed and "*" not in allowed:
            raise Problem("forbidden", f"the origin {quoted(origin)} is not in access_control_allow_origin")
    else:
        origins.require(origin)
        listed = origins.names(origin)
    if not listed and _acts_on_cookies(located) and not _is_own(origin, request):
        if not allowed:
            detail = f"this location uses cookies, so access_control_allow_origin must list {quoted(origin)}"
            raise Problem("forbidden", detail)
        _forget_credentials(request)  # "*" lets any page in, but not as the browser's user
    request.cors = b"%baccess-control-allow-origin: %b\r\n" % (
        _CREDENTIALS if location.access_control_allow_credentials else b"",
        b"*" if allowed == ("*",) else sent,
    )


def options(located: Located[NchanLocation]) -> Response:
    """The answer to OPTIONS."""
    location, headers = located.location, located.request.headers
    methods = b"GET, POST, PUT, DELETE" if location.publishes_by("http") else b"GET"
    lines = b"allow: %b\r\n" % methods
    if b"origin" in headers:
        names = [b"Content-Type"]
        if any(map(location.subscribes_by, SUBSCRIBER_TRANSPORTS)):
            asked = headers.get(b"access-control-request-headers", b"").lower()
            names = [_SUBSCRIBER_HEADERS, *[name for name in _IF_ASKED if name.lower() in asked]]
        lines += b"access-control-allow-headers: %b\r\n" % b", ".join(names)
        lines += b"access-control-allow-methods: %b\r\n" % methods
    return Response(200, b"", lines)


def _acts_on_cookies(located: Located[NchanLocation]) -> bool:
    """Whether the request can act as the browser's user: with the application, or in naming a channel."""
    location = located.location
    if _sends_cookies(location.authorize_url, location.authorize_headers):
        return True
    return b"cookie" in located.request.headers and (
        _names_a_cookie(*location.channel, *location.publisher_channel_id, location.channel_group)
        or _sends_cookies(location.publisher_upstream_url, location.publisher_upstream_headers)
    )


def _sends_cookies(url: Template, headers: Headers) -> bool:
    return bool(url) and ("cookie" not in dict(headers) or _names_a_cookie(url, *dict(headers).values()))


def _names_a_cookie(*templates: Template) -> bool:
    parts = [part for template in templates for part in template if not isinstance(part, str)]
    return any("cookie" in (part.source, part.name) for part in parts)


def _forget_credentials(request: Request) -> None:
    request.headers.pop(b"cookie", None)
    if request.bearer() is None:  # a browser adds the other schemes by itself
        request.headers.pop(b"authorization", None)


def _is_own(origin: str, request: Request) -> bool:
    """A proxy in front often drops the port from Host, and cookies do not tell ports apart either."""
    if request.headers.get(b"sec-fetch-site") == b"same-origin":
        return True
    site, host = origin.partition("://")[2], request.headers.get(b"host", b"").decode("latin-1").lower()
    return is_origin(origin) and host in (site, site.rpartition(":")[0] or site)
