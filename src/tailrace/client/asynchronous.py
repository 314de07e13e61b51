"""The client for asyncio or trio. `blocking` is its twin: each only does the I/O and the waiting."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from typing import Any, Concatenate, Self

import anyio
import httpx

from tailrace.client import history, moderation, publishing
from tailrace.client.backoff import Backoff
from tailrace.client.base import BaseClient, BaseSubscription, documented
from tailrace.client.calls import Call, P, Servers, T, set_token
from tailrace.client.errors import Unavailable
from tailrace.client.events import Event, Gap, Message
from tailrace.client.following import Follower
from tailrace.client.history import LARGEST_PAGE, events_of


def _method(
    make_call: Callable[Concatenate[Servers, P], Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    async def send(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call, backoff = make_call(client._servers, *args, **kwargs), Backoff(client._retry_for)
        while True:
            try:
                if client._servers.writer is None:
                    set_token(call.request, await client._get_token())
                return call.result(await client._http.send(call.request), backoff.sent)
            except (Unavailable, httpx.RequestError) as fault:
                await anyio.sleep(backoff.delay_after(fault))

    return documented(send, make_call)


class AsyncClient(BaseClient[str | Awaitable[str], httpx.AsyncClient, "AsyncSubscription"]):
    """`Client`, awaited. Tasks may share one, and `token` may also be an async function."""

    _http_class = httpx.AsyncClient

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

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _subscription(self, follower: Follower, cursor: str | None) -> "AsyncSubscription":
        return AsyncSubscription(follower, self._connect, cursor)

    async def _get_token(self) -> str | None:
        token = self._token()
        return await token if inspect.isawaitable(token) else token

    async def _connect(self, follower: Follower) -> AsyncGenerator[bool]:
        """Feed one connection to `follower`. After a temporary fault, wait out the backoff and end."""
        try:
            request = follower.request(await self._get_token())
            async with aclosing(await self._http.send(request, stream=True)) as response:
                if not follower.is_stream(response):
                    await response.aread()
                    raise follower.error_for(response)
                async for chunk in response.aiter_bytes():
                    follower.feed(chunk)
                    yield True
            raise follower.ended()
        except (Unavailable, httpx.RequestError) as fault:
            await anyio.sleep(follower.backoff.delay_after(fault))


class AsyncSubscription(BaseSubscription[AsyncGenerator[bool]], AsyncIterator[Event]):
    """`Subscription`, for `async with` and `async for`, in one task. A cancelled wait loses nothing."""

    async def aclose(self) -> None:
        self._closed = True
        with anyio.CancelScope(shield=True):
            await self._connection.aclose()

    async def __aenter__(self) -> Self:
        await self._wait_for_event()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def __anext__(self) -> Event:
        if self._closed:
            raise StopAsyncIteration
        await self._wait_for_event()
        event, self.cursor = self._follower.ready.popleft()
        return event

    async def _wait_for_event(self) -> None:
        while not self._follower.ready:
            if not await anext(self._connection, False):
                self._connection = self._connect(self._follower)
