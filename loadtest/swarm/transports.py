"""One connection to an edge on each transport, as an iterator of events that ends when the edge ends it."""

import json
import ssl
from collections.abc import Callable, Generator
from functools import cache
from typing import Any
from urllib.parse import urlencode

import urllib3
import websocket

from loadtest.swarm.checker import Event

Headers = dict[str, str]
Transport = Callable[[str, str, str | None, Headers], Generator[Event, None, None]]
_SILENCE = 90  # seconds: over three heartbeats, and longer than a poll waits


class Refused(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        try:
            problem = json.loads(body)
            code, detail = ascii(problem["code"]), ascii(problem.get("detail", ""))
        except (ValueError, KeyError, TypeError):
            code = detail = ""
        super().__init__(f"{status} {code}".strip())
        self.detail = detail  # apart, as it may name a channel, and each text gets a row in locust's table
        self.passing = status == 429 or status >= 500


FAILURES = (Refused, OSError, ValueError, urllib3.exceptions.HTTPError, websocket.WebSocketException)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()  # once, as loading the certificates costs more than a handshake


def connections(timeout: float = _SILENCE) -> urllib3.PoolManager:
    return urllib3.PoolManager(retries=False, timeout=timeout, ssl_context=_tls())


def address(server: str, route: str, channel: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{server}/v1/{route}?{urlencode({'channel': channel, **given})}"


def call(pool: urllib3.PoolManager, method: str, url: str, headers: Headers, body: object = None) -> Any:
    response = pool.request(method, url, headers=headers, json=body)
    if response.status not in (200, 201):
        raise Refused(response.status, response.data)
    return json.loads(response.data)


def ws(edge: str, channel: str, after: str | None, headers: Headers) -> Generator[Event, None, None]:
    url = address("ws" + edge.removeprefix("http"), "ws", channel, after=after)
    socket: Any = websocket.WebSocket(sslopt={"context": _tls()}, skip_utf8_validation=True)
    try:
        socket.connect(url, header=headers, timeout=_SILENCE, suppress_origin=True, http_no_proxy=["*"])
        while frame := socket.recv():
            yield json.loads(frame)
    except websocket.WebSocketBadStatusException as error:
        raise Refused(error.status_code, error.resp_body or b"") from None
    finally:
        socket.shutdown()


def sse(edge: str, channel: str, after: str | None, headers: Headers) -> Generator[Event, None, None]:
    headers = headers | ({"Last-Event-ID": after} if after else {})
    with (
        connections() as pool,
        pool.request("GET", address(edge, "sse", channel), headers=headers, preload_content=False) as stream,
    ):
        if stream.status != 200:
            raise Refused(stream.status, stream.read())
        rest = b""
        while chunk := stream.read1(65536):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))


def poll(edge: str, channel: str, after: str | None, headers: Headers) -> Generator[Event, None, None]:
    with connections() as pool:
        timeout: int | None = 0  # the first answer comes at once, so that it times the connecting
        while True:
            answer = call(pool, "GET", address(edge, "poll", channel, after=after, timeout=timeout), headers)
            yield from answer["events"] or [{"type": "ping"}]
            after, timeout = answer["cursor"], None
