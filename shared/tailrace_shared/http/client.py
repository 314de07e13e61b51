"""Outgoing HTTP on kept-alive connections, bounded in number, time and size."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import cache

import httpx
from msgspec import Struct

from tailrace_shared.config import values
from tailrace_shared.model.problems import Problem

from . import codings

CONNECTIONS = 256
REDIRECTS = 5
WAITING_BYTES = 64 * 1024 * 1024
# Shorter than a Tailrace server's own limit, so that it is we who close an idle connection.
_IDLE = httpx.Limits(max_connections=1, keepalive_expiry=15)
# A body that nobody wants is read only to keep the connection, so it gets little.
_UNWANTED_BYTES, _UNWANTED_SECONDS = 64 * 1024, 0.25
_QUOTED = re.compile(r"""(?s)\b(bytearray\(|b['"]).*""")  # h11 quotes a bad answer, which may echo our URL
_certificates = cache(httpx.create_ssl_context)


class NoAnswer(Exception):
    """The request failed, and may or may not have arrived. The text never holds the URL."""


class TooSlow(NoAnswer):
    """The time ran out."""


class Answer(Struct):
    status: int
    headers: httpx.Headers
    body: bytes


class Outgoing:
    """Calls one host. httpx's pool takes time quadratic in its size, so each connection has its own."""

    def __init__(self, url: str) -> None:
        self.url = httpx.URL(url)
        self._verify = (
            _certificates() if self.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._auth = httpx.BasicAuth(self.url.username, self.url.password) if self.url.userinfo else None
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self._waiting = 0

    async def send(
        self,
        method: str,
        target: bytes | None,
        headers: Mapping[bytes, bytes],
        body: bytes,
        *,
        seconds: float,
        most: int,
    ) -> Answer:
        """`target` replaces the URL's path and query. The answer may have `most` bytes, packed or not."""
        async with self._exchange(method, target, headers, body, seconds) as response:
            packed = await _read(response, most)
        # Only a 200's body is needed. A body that cannot be unpacked must not hide any other status.
        coding = response.headers.get("content-encoding", "").encode()
        try:
            plain = codings.decoded(coding, packed, most)
        except Problem as problem:
            if response.status_code == 200:
                raise NoAnswer(problem.detail) from None
            plain = b""
        return Answer(response.status_code, response.headers, plain)

    async def notify(self, headers: Mapping[bytes, bytes], body: bytes, *, seconds: float) -> int:
        """POST, and return the status, whatever becomes of the answer's body."""
        status = None
        try:
            async with self._exchange("POST", None, headers, body, seconds) as response:
                status = response.status_code
                async with asyncio.timeout(_UNWANTED_SECONDS):
                    await _read(response, _UNWANTED_BYTES)
                return status
        except NoAnswer:
            if status is None:
                raise
            return status

    @asynccontextmanager
    async def _exchange(
        self, method: str, target: bytes | None, headers: Mapping[bytes, bytes], body: bytes, seconds: float
    ) -> AsyncIterator[httpx.Response]:
        if self._waiting > WAITING_BYTES:
            raise NoAnswer("too many requests are waiting")
        url = self.url if target is None else self.url.copy_with(raw_path=target)
        request = httpx.Request(method, url, headers=dict(headers), content=body)
        if self._auth is not None and "authorization" not in request.headers:
            request = next(self._auth.auth_flow(request))
        self._waiting += (size := 4096 + len(body))
        try:
            async with asyncio.timeout(seconds), self._slots:
                connection = self._idle.pop() if self._idle else self._new_connection()
                try:
                    async with aclosing(await connection.handle_async_request(request)) as response:
                        yield response
                except BaseException:
                    await asyncio.shield(connection.aclose())
                    raise
                self._idle.append(connection)
        except TimeoutError:
            raise TooSlow(f"no answer within {seconds:g} seconds") from None
        except (httpx.HTTPError, OSError) as error:
            raise NoAnswer(_QUOTED.sub("", f"{type(error).__name__}: {error}").rstrip(": ")) from None
        finally:
            self._waiting -= size

    def _new_connection(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(self._verify, limits=_IDLE)


async def _read(response: httpx.Response, most: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > most:
            raise NoAnswer(f"the answer is longer than {most} bytes")
    return bytes(body)


async def download(url: str, *, seconds: float, most: int) -> bytes:
    """A document, wherever redirects lead, so long as they do not give up TLS."""
    deadline = time.monotonic() + seconds
    headers = {b"accept-encoding": b"gzip", b"connection": b"close"}
    for _ in range(1 + REDIRECTS):
        host, left = Outgoing(url), round(deadline - time.monotonic(), 1)
        answer = await host.send("GET", None, headers, b"", seconds=max(left, 0), most=most)
        if answer.status == 200:
            return answer.body
        if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
            raise NoAnswer(f"status {answer.status}")
        try:
            url = values.http_url(str(host.url.join(answer.headers["location"])))
        except (httpx.InvalidURL, ValueError):
            raise NoAnswer("it redirects to what is not an http or https URL") from None
        if host.url.scheme == "https" and not url.startswith("https:"):
            raise NoAnswer("it redirects from https to http")
    raise NoAnswer(f"it redirects more than {REDIRECTS} times")
