"""Finding a request's location as nginx would, and filling the location's templates from the request."""

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import unquote_to_bytes

from msgspec import Struct
from werkzeug.http import parse_cookie

from tailrace_shared.config.locations.location import Addresses, Location
from tailrace_shared.config.locations.templates import Template, Variable
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.names import matches
from tailrace_shared.model.problems import Problem

from .proxies import Proxies
from .request import Request
from .response import Response
from .routes import Route

L = TypeVar("L", bound=Location)


class Located(Struct, Generic[L]):
    """A request at its location."""

    location: L
    request: Request
    match: re.Match[str]  # of the location's path
    client: str  # the address, looking through trusted proxies
    own: Mapping[str, str] = {}  # the protocol's own variables
    addresses: Addresses = ()  # that an edge has judged by the location's `allow`, if it has one

    def fill(self, template: Template) -> str:
        return "".join([part if isinstance(part, str) else self.value(part) for part in template])

    def channels(self, separator: str = "", templates: tuple[Template, ...] = ()) -> list[str]:
        """The channels that the request names, which may be none, repeated or not valid.

        A separator in a variable's value repeats the whole template, so "site:{channel}" makes "site:a" and
        "site:b" of "a,b". Splitting the filled text, as nginx does, would let a client drop the prefix.
        """
        names = []
        for template in templates or self.location.channel:
            choices = [[part] if isinstance(part, str) else self._split(part, separator) for part in template]
            if sum([len(each) > 1 for each in choices]) > 1:
                raise Problem("bad_channel", f"only one part of a channel's name may hold {separator!r}")
            for index in range(max(map(len, choices))):
                if name := "".join([each[index % len(each)] for each in choices]):
                    names.append(name)
        return names

    def _split(self, variable: Variable, separator: str) -> list[str]:
        value = self.value(variable)
        return [*filter(None, value.split(separator))] or [""] if separator else [value]

    def value(self, variable: Variable) -> str:
        """Empty if the request lacks it."""
        request, name = self.request, variable.name
        match variable.source:
            case "channel":
                return self.match.groupdict().get("channel") or ""
            case "path":
                return self.match[int(name) if name.isdigit() else name] or ""
            case "arg":
                return _text(unquote_to_bytes(_argument(request, name.encode())))
            case "header":
                return _text(request.headers.get(name.encode(), b""))
            case "cookie":
                cookies = parse_cookie(request.headers.get(b"cookie", b"").decode("latin-1"))
                return next((value for key, value in cookies.items() if key.lower() == name), "")
            case "uri":
                return self.match.string
            case "request_uri":
                return _text(request.target)
            case "query":
                return _text(request.target[len(request.path) + 1 :])
            case "host":
                return _host(request)
            case "method":
                return request.method.decode()
            case "own":
                return self.own.get(name, "")
            case _:
                return self.client


# Admits a request to a location of its protocol: returns the route that answers it, or the answer.
Protocol = Callable[[Located[Any]], Route | Response]


class Locations(Struct):
    _in_force: InForce
    _proxies: Proxies
    _protocols: Mapping[str, Protocol]
    _on_edge: bool

    def find(self, request: Request) -> Route | Response | None:
        """The first location that matches decides, even if the other kind of server has it."""
        if not (locations := self._in_force.settings.locations):
            return None
        if b"#" in request.target:  # nginx stops reading there, so its guards would not see what follows
            raise Problem("bad_request", "a request's URL cannot hold #; write it as %23")
        path = _normal_path(request.path)
        for location in locations:
            if (match := location.path.search(path)) and _has_host(location, request):
                located = Located(location, request, match, self._proxies.client(request))
                if any(located.value(variable) != text for variable, text in location.when):
                    continue
                if location.on_edge != self._on_edge:
                    server = "the edges" if location.on_edge else "the writer"
                    raise Problem("not_found", f"this is a {location.role} location, served by {server}")
                request.cors = b""
                if self._on_edge and location.allow is not None:
                    located.addresses = self._proxies.claimed(request)
                    if not location.covers(located.addresses):
                        raise Problem("forbidden", "this location does not allow the client's address")
                return self._protocols[location.protocol](located)
        return None


def _normal_path(raw: bytes) -> str:
    """Decoded, with no doubled slashes or dot segments, so that an nginx in front means the same location."""
    path = _text(unquote_to_bytes(raw) if b"%" in raw else raw)
    if "//" not in path and "/." not in path:
        return path
    normal = posixpath.normpath("/" + path.lstrip("/"))
    return normal.rstrip("/") + "/" if path.endswith(("/", "/.", "/..")) else normal


def _argument(request: Request, name: bytes) -> bytes:
    """The first, as in nginx. A "+" stays, so that a name is the same in a query as in a path."""
    query = b"&" + request.target[len(request.path) + 1 :]
    start = query.lower().find(b"&%b=" % name)
    return b"" if start < 0 else query[start + len(name) + 2 :].partition(b"&")[0]


def _has_host(location: Location, request: Request) -> bool:
    return not location.host or any(matches(pattern, _host(request)) for pattern in location.host)


def _host(request: Request) -> str:
    return re.sub(r"\.?(:[0-9]*)?\Z", "", _text(request.headers.get(b"host", b"")).lower())


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Problem("bad_request", "the URL or a header is not UTF-8") from None
