"""Where a request goes, with which credential, and the shape of a request that has one answer."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import httpx
import msgspec

from tailrace.client.errors import TailraceError, error_for, origin

T = TypeVar("T")
Query = Sequence[tuple[str, str | int | None]]  # a parameter that is None is left out

HTTP_OPTIONS: dict[str, Any] = {
    # A proxy named in the environment cannot reach our loopback, and should not see its keys.
    "mounts": dict.fromkeys(["all://127.0.0.1", "all://localhost", "all://[::1]"]),
    # Each subscription holds a connection, so under a cap they would starve publishes.
    "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
}


def header_value(what: str, value: str) -> bytes:
    """Checked here because httpx's own error would quote the value, which may be a secret."""
    if not value or value != value.strip() or not value.isprintable():
        raise ValueError(f"{what} must be printable text, not empty, with no space at either end")
    return value.encode()


def key_or_new(key: str | None) -> str:
    """A call keeps one idempotency key over all its retries."""
    return secrets.token_urlsafe(16) if key is None else key


def encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


class Server:
    """An edge or a writer, perhaps under a path of a proxy. Only a writer is given the API key."""

    def __init__(self, address: str, api_key: str | None = None) -> None:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError(f"an address looks like http://127.0.0.1:8080, unlike {address!r}")
        if url.userinfo or url.query or url.fragment:
            raise ValueError(f"the address of {origin(url)} must have no password, query or fragment")
        self.base = str(url).rstrip("/")
        self.api_key = None if api_key is None else header_value("the API key", api_key)


class Servers:
    """The servers that a client was given, and which of them does what."""

    def __init__(self, edge: str | None, writer: str | None, api_key: str | None) -> None:
        if (writer is None) != (api_key is None):
            raise ValueError("writer and api_key go together: give both or neither")
        self._edge = None if edge is None else Server(edge)
        self._writer = None if writer is None else Server(writer, api_key)
        if not (either := self._writer or self._edge):
            raise ValueError("give the address of an edge, of a writer, or both")
        self.either: Server = either

    @property
    def edge(self) -> Server:
        if self._edge is None:
            raise ValueError("subscribing needs the address of an edge: pass edge=... to the client")
        return self._edge

    @property
    def writer(self) -> Server:
        if self._writer is None:
            raise ValueError("this call needs a writer: pass writer=... and api_key=... to the client")
        return self._writer


@dataclass(frozen=True)
class Request:
    """A request that is safe to send again. Each attempt builds it anew, since the token may change."""

    server: Server
    method: str
    route: str
    query: Query = ()
    headers: Mapping[str, bytes] = field(default_factory=dict)
    body: bytes | None = None

    def build(self, token: str | None, timeout: httpx.Timeout) -> httpx.Request:
        headers = {name.encode(): value for name, value in self.headers.items()}
        if credential := self.server.api_key or (token and header_value("the token", token)):
            headers[b"Authorization"] = b"Bearer " + credential
        # Channels go in the query, all escaped: proxies rewrite "a//b" in a path, and a bare ";" here.
        query = [(name, value) for name, value in self.query if value is not None]
        try:
            url = httpx.URL(f"{self.server.base}/v1/{self.route}", params=query)
        except httpx.InvalidURL as error:
            raise ValueError(f"the request does not fit in a URL: {error}") from error
        extensions = {"timeout": timeout.as_dict()}
        return httpx.Request(self.method, url, headers=headers, content=self.body, extensions=extensions)


class Answer(NamedTuple):
    status: int
    body: bytes
    resent: bool  # an earlier attempt of the same call may have taken effect


@dataclass(frozen=True, kw_only=True)
class Call(Request, Generic[T]):
    """A request that has one answer, and how to read that answer."""

    read: Callable[[Answer], T]

    def result(self, response: httpx.Response, resent: bool) -> T:
        if not response.is_success:
            raise error_for(response)
        try:
            return self.read(Answer(response.status_code, response.content, resent))
        except (msgspec.DecodeError, ValueError) as error:
            raise TailraceError(f"{origin(response.url)} answered, but not as Tailrace would") from error
