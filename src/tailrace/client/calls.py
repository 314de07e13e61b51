"""Where a request goes, with which credential, and the shapes of a request and its answer."""

import json
import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from tailrace.client.errors import Refused, TailraceError, error_for, origin

P = ParamSpec("P")
T = TypeVar("T")
Query = Sequence[tuple[str, str | int | None]]  # a parameter that is None is left out
Headers = dict[bytes, bytes]
Duration = str | float | timedelta  # "7d", or seconds
JSON = {b"Content-Type": b"application/json"}


def header_value(what: str, value: str) -> bytes:
    """Checked here because httpx's own error would quote the value, which may be a secret."""
    if not value or value != value.strip() or not value.isprintable():
        raise ValueError(f"{what} must be printable text, not empty, with no space at either end")
    return value.encode()


def bearer(what: str, credential: str) -> Headers:
    return {b"Authorization": b"Bearer " + header_value(what, credential)}


def set_token(request: httpx.Request, token: str | None) -> None:
    """Called before each attempt, since the token may change."""
    request.headers.pop("Authorization", None)
    request.headers.update(bearer("the token", token) if token else {})


def key_or_new(key: str | None) -> str:
    """A call keeps one idempotency key over all its retries."""
    return secrets.token_urlsafe(16) if key is None else key


def encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def channel_names(method: str, channels: Sequence[str]) -> list[str]:
    if not all(isinstance(channel, str) for channel in channels):
        raise TypeError(
            f'give each channel as an argument of its own: {method}("a", "b") or {method}(*names)'
        )
    return list(dict.fromkeys(channels))


def segment(name: str) -> str:
    """`name` as one part of a path, whatever it holds. Bare, ".." would name the part before."""
    if not name:
        raise ValueError("the name is empty")
    return quote(name, safe="").replace(".", "%2E")


def duration_text(what: str, duration: Duration | None) -> str | None:
    if duration is None or isinstance(duration, str):
        return duration
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(duration, date):
        raise TypeError(f'{what} must be a length of time, such as "7d" or a timedelta, and not a date')
    if not 0 < seconds < math.inf:
        raise ValueError(f'{what} must be a time above 0, in seconds or as text such as "7d"')
    return f"{math.ceil(seconds * 1000)}ms"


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
        self._base = str(url).rstrip("/")
        self._headers = {} if api_key is None else bearer("the API key", api_key)

    def request(
        self, method: str, route: str, query: Query, headers: Headers | None = None, body: bytes | None = None
    ) -> httpx.Request:
        # Channels go in the query, all escaped: proxies rewrite "a//b" in a path, and a bare ";" here.
        given = [(name, value) for name, value in query if value is not None]
        try:
            url = httpx.URL(f"{self._base}/v1/{route}", params=given)
        except httpx.InvalidURL as error:
            raise ValueError(f"the request does not fit in a URL: {error}") from error
        return httpx.Request(method, url, headers=self._headers | (headers or {}), content=body)


class Servers:
    """The servers that a client was given. Calls go to the writer if there is one, and else to the edge."""

    def __init__(self, edge: str | None, writer: str | None, api_key: str | None, timeout: float) -> None:
        if (writer is None) != (api_key is None):
            raise ValueError("writer and api_key go together: give both or neither")
        self.edge = None if edge is None else Server(edge)
        self.writer = None if writer is None else Server(writer, api_key)
        if not (either := self.writer or self.edge):
            raise ValueError("give the address of an edge, of a writer, or both")
        self.either: Server = either
        self._timeouts = httpx.Timeout(timeout).as_dict()

    def allow_silence(self, request: httpx.Request, seconds: float) -> None:
        """For a request that the server holds: wait so much longer than usual for its answer."""
        if usual := self._timeouts["read"]:
            request.extensions = {"timeout": self._timeouts | {"read": usual + seconds}}

    def require_writer(self) -> Server:
        if self.writer is None:
            raise ValueError("this call needs a writer: pass writer=... and api_key=... to the client")
        return self.writer


class Answer(NamedTuple):
    status: int
    body: bytes
    resent: bool  # an earlier attempt of the same call may have taken effect


@dataclass(frozen=True)
class Call(Generic[T]):
    """A request, and how to read its answer: a result, or the next call."""

    request: httpx.Request
    read: "Callable[[Answer], T | Call[T]]"
    expected: str | None = None  # the code of a refusal that is an answer to read
    once: bool = False  # every other request is safe to send again

    def result(self, response: httpx.Response, resent: bool) -> "T | Call[T]":
        if not response.is_success:
            error = error_for(response)
            if not (isinstance(error, Refused) and error.code == self.expected):
                raise error
        with from_tailrace(response.url):
            return self.read(Answer(response.status_code, response.content, resent))


@contextmanager
def from_tailrace(url: httpx.URL) -> Iterator[None]:
    """Around the reading of an answer, which some other server may have given."""
    try:
        yield
    except (msgspec.DecodeError, ValueError) as error:
        raise TailraceError(f"{origin(url)} answered, but not as Tailrace would") from error


def read_nothing(answer: Answer) -> None:
    if answer.body:  # some other server's 200 must not pass for a change
        raise ValueError("expected no body")
