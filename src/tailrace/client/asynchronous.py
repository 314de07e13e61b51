"""The client for asyncio or trio. `blocking` is its twin: each only does the I/O and the waiting."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any, Concatenate, Self

import anyio
import httpx

from tailrace.client import firehose, history, inside, moderation, presence, publishing, senders, webhooks
from tailrace.client.backoff import Backoff
from tailrace.client.base import BaseClient, BaseSubscription, documented
from tailrace.client.calls import Call, P, Servers, T, set_token
from tailrace.client.errors import Unavailable, error_for
from tailrace.client.events import Event, Gap, Message
from tailrace.client.firehose import FirehoseReader
from tailrace.client.following import Follower
from tailrace.client.history import LARGEST_PAGE, events_of
from tailrace.client.inside import ListedChannel
from tailrace.client.lines import Lines


def _method(
    make_call: Callable[Concatenate[Servers, P], Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    async def send(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make_call(client._servers, *args, **kwargs)
        backoff = Backoff(0 if call.once else client._retry_for)
        while True:
            try:
                if client._servers.writer is None:
                    set_token(call.request, await client._get_token())
                result = call.result(await client._http.send(call.request), backoff.sent)
                if not isinstance(result, Call):
                    return result
                call, backoff = result, Backoff(client._retry_for)
            except (Unavailable, httpx.RequestError) as fault:
                await anyio.sleep(backoff.delay_after(fault))

    return documented(send, make_call)


def _each_line(
    make_lines: Callable[Concatenate[Servers, P], Lines[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    def send(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return client._lines(make_lines(client._servers, *args, **kwargs))

    return documented(send, make_lines, AsyncIterator)


def _last_line(
    make_lines: Callable[Concatenate[Servers, P], Lines[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def send(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        async with aclosing(client._lines(make_lines(client._servers, *args, **kwargs))) as results:
            async for result in results:
                last = result
        return last

    return documented(send, make_lines)


class AsyncClient(BaseClient[str | Awaitable[str], httpx.AsyncClient, "AsyncSubscription"]):
    """`Client`, awaited. Tasks may share one, and `token` may also be an async function."""

    _http_class = httpx.AsyncClient

    publish = _method(publishing.publish)
    publish_batch = _method(publishing.publish_batch)
    publish_encoded = _method(publishing.publish_encoded)
    edit = _method(publishing.edit)
    signal = _method(publishing.signal)
    presence = _method(presence.presence)
    message = _method(history.message)
    counts = _method(history.counts)
    history = _method(history.history)
    retract = _method(moderation.retract)
    channel_info = _method(moderation.channel_info)
    erase = _method(moderation.erase)
    lock = _method(moderation.lock)
    unlock = _method(moderation.unlock)
    is_locked = _method(moderation.is_locked)
    ban = _method(senders.ban)
    unban = _method(senders.unban)
    ban_info = _method(senders.ban_info)
    bans = _method(senders.bans)
    revoke = _method(senders.revoke)
    iter_messages = _each_line(senders.iter_messages)
    retract_all = _last_line(senders.retract_all)
    firehose_page = _method(firehose.firehose_page)
    move_webhook = _method(webhooks.move_webhook)
    webhooks = _method(webhooks.webhooks)
    channels = _method(inside.channels)
    sender_info = _method(inside.sender_info)
    status = _method(inside.status)
    rule = _method(inside.rule)
    hidden = _method(inside.hidden)
    senders = _method(inside.senders)  # last, since it hides the module of that name

    async def iter_history(self, channel: str, *, after: str = "0") -> AsyncIterator[Message | Gap]:
        """Every retained message after `after`, oldest first, with a `Gap` wherever some were lost."""
        more = True
        while more:
            page = await self.history(channel, limit=LARGEST_PAGE, after=after)
            for event in events_of(page):
                yield event
            after, more = page.cursor, page.more

    async def iter_channels(self, match: str | None = None) -> AsyncIterator[ListedChannel]:
        """Every stored channel that fits `match`, in no order. After a failover some come twice."""
        cursor = None
        while True:
            page = await self.channels(match, limit=LARGEST_PAGE, cursor=cursor)
            for each in page.channels:
                yield each
            if (cursor := page.cursor) is None:
                return

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _subscription(self, follower: Follower) -> "AsyncSubscription":
        return AsyncSubscription(follower, partial(self._connect, follower))

    def _firehose(self, reader: FirehoseReader) -> "AsyncSubscription":
        return AsyncSubscription(reader, partial(self._poll, reader))

    async def _poll(self, reader: FirehoseReader) -> AsyncGenerator[bool]:
        """Feed one page to `reader`, or wait out the backoff."""
        try:
            reader.feed(await self._http.send(reader.request()))
            yield True
        except (Unavailable, httpx.RequestError) as fault:
            await anyio.sleep(reader.backoff.delay_after(fault))

    async def _lines(self, lines: Lines[T]) -> AsyncGenerator[T]:
        backoff = Backoff(self._retry_for)
        while True:
            try:
                async with aclosing(await self._http.send(lines.request(), stream=True)) as response:
                    if not lines.is_stream(response):
                        await response.aread()
                        raise error_for(response)
                    async for chunk in response.aiter_bytes():
                        for result in lines.feed(chunk):
                            yield result
                lines.end()
                return
            except (Unavailable, httpx.RequestError) as fault:
                lines.check_unstarted(fault)
                await anyio.sleep(backoff.delay_after(fault))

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
        while not self._inbox.started:
            await self._receive()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def __anext__(self) -> Event:
        if self._closed:
            raise StopAsyncIteration
        while not self._inbox.ready:
            await self._receive()
        return self._inbox.take()

    async def _receive(self) -> None:
        if not await anext(self._connection, False):
            self._connection = self._connect()
