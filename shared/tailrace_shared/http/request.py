"""A request as a route sees it, whichever lane carries it."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic
from urllib.parse import unquote_to_bytes

from msgspec import Struct
from typing_extensions import TypeVar

from tailrace_shared.model.names import check_sender
from tailrace_shared.model.positions import Position, parse_position
from tailrace_shared.model.problems import Problem, quoted

Admitted = TypeVar("Admitted", default=Any)

_PERCENT = ord("%")  # `37 in text` is several times faster than `b"%" in text`
_KEPT_PARAMETERS = 16  # a request keeps its parsed query only if it has no more
_SHORT_QUERY_BYTES = 64  # too short for its parameters to be worth counting


class Request(Struct, Generic[Admitted], eq=False):
    method: bytes
    target: bytes
    headers: dict[bytes, bytes]  # names in lower case
    peer: str
    websocket: bool
    takes_chunks: bool  # whether a stream that answers it may be chunked: not in HTTP/1.0
    length: int = 0  # of the body, as announced
    path: bytes = b""
    rest: bytes = b""  # of the path, after the route's own part
    body: bytes = b""
    admitted: Admitted | None = None  # what the route's `admit` leaves for its `handle`
    cors: bytes | None = None  # a location's own header lines, in place of the server's
    handshake_judged: bool = False  # by a location whose protocol has its own rules for WebSockets
    extension: bytes = b""  # the header line with which its route accepts permessage-deflate
    _query: list[tuple[str, str]] | None = None

    def __post_init__(self) -> None:
        self.path = self.target.partition(b"?")[0]
        if b"content-length" in self.headers:
            self.length = int(self.headers[b"content-length"])

    @property
    def query(self) -> list[tuple[str, str]]:
        if self._query is None:
            text = self.target[len(self.path) + 1 :]
            if len(text) > _SHORT_QUERY_BYTES and text.count(b"&") >= _KEPT_PARAMETERS:
                return _parse_long_query(text)
            self._query = _parse_query(text)
        return self._query

    def parameter(self, name: str) -> str | None:
        """A query parameter that may be given once. An empty one counts as absent."""
        found = None
        for key, value in self.query:
            if key == name and value:
                if found is not None and found != value:
                    raise Problem("bad_parameter", f"{name} is given more than once")
                found = value
        return found

    def number(self, name: str, least: int, most: int) -> int | None:
        text = self.parameter(name)
        if text is None:
            return None
        digits = text.strip()
        if not (digits.isascii() and digits.isdigit() and len(digits) < 20 and least <= int(digits) <= most):
            raise Problem(
                "bad_parameter", f"{name} is {quoted(text)}, not a whole number from {least} to {most}"
            )
        return int(digits)

    def seconds(self, name: str, default: float, most: float) -> float:
        text = self.parameter(name)
        with suppress(ValueError):
            if 0 <= (seconds := default if text is None else float(text)) <= most:
                return seconds
        raise Problem(
            "bad_parameter", f"{name} is {quoted(text or '')}, not a number of seconds from 0 to {most}"
        )

    def wants_raw(self) -> bool:
        """Whether the client asks for messages without their envelopes."""
        if len(self.target) == len(self.path):
            return False
        form = (self.parameter("format") or "json").lower()
        if form not in ("json", "raw"):
            raise Problem("bad_parameter", "format must be json or raw")
        return form == "raw"

    def refuse_raw(self) -> None:
        if self.wants_raw():
            raise Problem("bad_parameter", "format=raw works only on /v1/sse and /v1/ws")

    def channels(self) -> list[str]:
        """The channel in the path, then those in the query."""
        named = [_unquote(self.rest, "channel")] if self.rest else []
        if len(self.target) > len(self.path):
            for key, value in self.query:
                if key == "channel":
                    named.append(value)
        return named

    def channel(self) -> str:
        if self.rest and len(self.target) == len(self.path):
            return _unquote(self.rest, "channel")
        named = self.channels()
        if len(named) != 1:
            raise Problem(
                "bad_channel", f"name one channel, in the path or as ?channel=; {len(named)} were given"
            )
        return named[0]

    def message_id(self) -> Position:
        """The message that the request is about."""
        if (text := self.parameter("id")) is None:
            raise Problem("bad_parameter", "give the ID of the message as ?id=")
        return parse_position(text)

    def sender(self) -> str:
        named = [_unquote(self.rest, "sender")] if self.rest else []
        named += [value for key, value in self.query if key == "sender"]
        if len(named) != 1:
            raise Problem(
                "bad_parameter", f"name one sender, in the path or as ?sender=; {len(named)} were given"
            )
        return check_sender(named[0])

    def header(self, name: bytes, code: str = "bad_request") -> str | None:
        """`code` is the problem's, if the value is not UTF-8."""
        value = self.headers.get(name)
        try:
            return value.decode() if value else None
        except UnicodeDecodeError:
            raise Problem(code, f"the {name.decode()} header is not UTF-8") from None

    def idempotency_key(self) -> str | None:
        return self.header(b"idempotency-key", "bad_key")

    def bearer(self) -> bytes | None:
        scheme, _, credential = self.headers.get(b"authorization", b"").partition(b" ")
        return credential.strip() if scheme == b"Bearer" or scheme.lower() == b"bearer" else None


@lru_cache(maxsize=8)
def options(connection: bytes) -> frozenset[bytes]:
    """What a Connection header asks for."""
    return frozenset(option.strip(b" \t") for option in connection.lower().split(b","))


def _parse_query(text: bytes) -> list[tuple[str, str]]:
    pairs = []
    text = text.replace(b"+", b" ")
    if _PERCENT in text:  # as a rule, only for the separators in a channel's name
        text = text.replace(b"%3A", b":").replace(b"%2F", b"/")
    if text and _PERCENT not in text and text.isascii():
        for plain in text.decode().split("&"):
            name, _, given = plain.partition("=")
            pairs.append((name, given))
    elif text:
        for pair in text.split(b"&"):
            raw_name, _, value = pair.partition(b"=")
            name = unquote_to_bytes(raw_name).decode(errors="replace")
            pairs.append((name, _unquote(value, name)))
    return pairs


# Parsed, a query can take sixty times its size, so a request that may wait does not keep a long one.
_parse_long_query = lru_cache(maxsize=1)(_parse_query)


def _unquote(text: bytes, name: str) -> str:
    try:
        return (unquote_to_bytes(text) if _PERCENT in text else text).decode()
    except UnicodeDecodeError:
        code = {"channel": "bad_channel", "after": "bad_cursor"}.get(name, "bad_parameter")
        raise Problem(code, f"{quoted(name)} is not UTF-8 once percent-decoded") from None
