"""The client for asyncio or trio. `blocking` is its twin: each only does the I/O and the waiting."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio
import httpx

from tailrace.client import history, moderation, publishing
from tailrace.client.backoff import Backoff
from tailrace.client.calls import HTTP_OPTIONS, Call, Servers
from tailrace.client.errors import Unavailable
from tailrace.client.events import Event, Gap, Message
from tailrace.client.following import Follower, sse_query
from tailrace.client.history import LARGEST_PAGE, events_of

P = ParamSpec("P")
T = TypeVar("T")


def _method(
    make_call: Callable[Concatenate[Servers, P], Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    @wraps(make_call)
    async def send(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call, backoff = make_call(client._servers, *args, **kwargs), Backoff(client._retry_for)
        while True:
            try:
                token = None if call.server.api_key else await client._current_token()
                return call.result(await client._http.send(call.build(token, client._timeout)), backoff.sent)
            except (Unavailable, httpx.RequestError) as fault:
                delay = backoff.delay_after(fault)
            await anyio.sleep(delay)

    return send


class AsyncClient:
    """`Client`, awaited. Tasks may share one, and `token` may also be an async function."""

    def __init__(
        self,
        *,
        edge: str | None = None,
        writer: str | None = None,
        api_key: str | None = None,
        token: str | Callable[[], str | Awaitable[str]] | None = None,
        timeout: float = 10,
        retry_for: float = 15,
    ) -> None:
        self._servers = Servers(edge, writer, api_key)
        self._token = token
        self._timeout = httpx.Timeout(timeout)
        self._retry_for = retry_for
        self._http = httpx.AsyncClient(**HTTP_OPTIONS)

    publish = _method(publishing.publish)
    publish_batch = _method(publishing.publish_batch)
    publish_encoded = _method(publishing.publish_encoded)
    history = _method(history.history)
    retract = _method(moderation.retract)
    channel_info = _method(moderation.channel_info)
    erase = _method(moderation.erase)

    async def iter_history(self, channel: str, *, after: str = "0") -> AsyncIterator[Message | Gap]:
        """Every retained message after `after`, oldest first, with a `Gap` wherever some were lost."""
        more = True
        while more:
            page = await self.history(channel, limit=LARGEST_PAGE, after=after)
            for event in events_of(page):
                yield event
            after, more = page.cursor, page.more

    def subscribe(
        self,
        *channels: str,
        after: str | Mapping[str, str] | None = None,
        last: int | None = None,
        max_silence: float = 60,
    ) -> "AsyncSubscription":
        """Follow channels from now, from a cursor (or an ID for each), or from the `last` few messages.

        A connection that says nothing for `max_silence` seconds is replaced; edges ping every 25.
        """
        timeout = httpx.Timeout(self._timeout.connect, read=max_silence)
        follower = Follower(self._servers.edge, sse_query(channels, after, last), timeout, self._retry_for)
        return AsyncSubscription(follower, self._stream, after if isinstance(after, str) else None)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _current_token(self) -> str | None:
        token = self._token() if callable(self._token) else self._token
        return await token if inspect.isawaitable(token) else token

    async def _stream(self, follower: Follower) -> AsyncGenerator[bytes]:
        request = follower.request(await self._current_token())
        async with aclosing(await self._http.send(request, stream=True)) as response:
            if not follower.is_stream(response):
                await response.aread()
                raise follower.error_for(response)
            async for chunk in response.aiter_bytes():
                yield chunk


class AsyncSubscription:
    """`Subscription`, for `async with` and `async for`, in one task. A cancelled wait loses nothing."""

    def __init__(
        self, follower: Follower, stream: Callable[[Follower], AsyncGenerator[bytes]], cursor: str | None
    ) -> None:
        self._follower = follower
        self._stream = stream
        self._chunks: AsyncGenerator[bytes] | None = None
        self._closed = False
        self.cursor = cursor
        """Pass this as `after` to go on from the last event that was handed out."""

    async def aclose(self) -> None:
        self._closed = True
        await self._disconnect()

    async def __aenter__(self) -> Self:
        await self._wait_for_event()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._closed:
            raise StopAsyncIteration
        await self._wait_for_event()
        event, self.cursor = self._follower.ready.popleft()
        return event

    async def _wait_for_event(self) -> None:
        while not self._follower.ready:
            try:
                await self._read()
            except (Unavailable, httpx.RequestError) as fault:
                await anyio.sleep(self._follower.backoff.delay_after(fault))

    async def _read(self) -> None:
        try:
            self._chunks = self._chunks or self._stream(self._follower)
            self._follower.feed(await anext(self._chunks, None))
        except BaseException:
            await self._disconnect()
            raise

    async def _disconnect(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks:
            with anyio.CancelScope(shield=True):
                await chunks.aclose()
