"""The client for code that blocks. `asynchronous` is its twin: each only does the I/O and the waiting."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Concatenate, Self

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
) -> Callable[Concatenate["Client", P], T]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    def send(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = make_call(client._servers, *args, **kwargs)
        backoff = Backoff(0 if call.once else client._retry_for)
        while True:
            try:
                if client._servers.writer is None:
                    set_token(call.request, client._token())
                result = call.result(client._http.send(call.request), backoff.sent)
                if not isinstance(result, Call):
                    return result
                call, backoff = result, Backoff(client._retry_for)
            except (Unavailable, httpx.RequestError) as fault:
                time.sleep(backoff.delay_after(fault))

    return documented(send, make_call)


def _each_line(
    make_lines: Callable[Concatenate[Servers, P], Lines[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def send(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return client._lines(make_lines(client._servers, *args, **kwargs))

    return documented(send, make_lines, Iterator)


def _last_line(
    make_lines: Callable[Concatenate[Servers, P], Lines[T]],
) -> Callable[Concatenate["Client", P], T]:
    def send(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return deque(client._lines(make_lines(client._servers, *args, **kwargs)), maxlen=1).pop()

    return documented(send, make_lines)


class Client(BaseClient[str, httpx.Client, "Subscription"]):
    """Publishes, reads history and subscribes. Threads may share one.

    With `writer` and `api_key`, publishes and history go to the writer; otherwise to `edge`, with `token` if
    there is one. A `token` that is a function is called before each request to the edge. `timeout` bounds
    each wait on the network, and `retry_for` how long a temporary fault is retried, both in seconds.
    """

    _http_class = httpx.Client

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

    def iter_history(self, channel: str, *, after: str = "0") -> Iterator[Message | Gap]:
        """Every retained message after `after`, oldest first, with a `Gap` wherever some were lost."""
        more = True
        while more:
            page = self.history(channel, limit=LARGEST_PAGE, after=after)
            yield from events_of(page)
            after, more = page.cursor, page.more

    def iter_channels(self, match: str | None = None) -> Iterator[ListedChannel]:
        """Every stored channel that fits `match`, in no order. After a failover some come twice."""
        cursor = None
        while True:
            page = self.channels(match, limit=LARGEST_PAGE, cursor=cursor)
            yield from page.channels
            if (cursor := page.cursor) is None:
                return

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _subscription(self, follower: Follower) -> "Subscription":
        return Subscription(follower, partial(self._connect, follower))

    def _firehose(self, reader: FirehoseReader) -> "Subscription":
        return Subscription(reader, partial(self._poll, reader))

    def _poll(self, reader: FirehoseReader) -> Generator[bool]:
        """Feed one page to `reader`, or wait out the backoff."""
        try:
            reader.feed(self._http.send(reader.request()))
            yield True
        except (Unavailable, httpx.RequestError) as fault:
            time.sleep(reader.backoff.delay_after(fault))

    def _lines(self, lines: Lines[T]) -> Generator[T]:
        backoff = Backoff(self._retry_for)
        while True:
            try:
                with closing(self._http.send(lines.request(), stream=True)) as response:
                    if not lines.is_stream(response):
                        response.read()
                        raise error_for(response)
                    for chunk in response.iter_bytes():
                        yield from lines.feed(chunk)
                lines.end()
                return
            except (Unavailable, httpx.RequestError) as fault:
                lines.check_unstarted(fault)
                time.sleep(backoff.delay_after(fault))

    def _connect(self, follower: Follower) -> Generator[bool]:
        """Feed one connection to `follower`. After a temporary fault, wait out the backoff and end."""
        try:
            request = follower.request(self._token())
            with closing(self._http.send(request, stream=True)) as response:
                if not follower.is_stream(response):
                    response.read()
                    raise follower.error_for(response)
                for chunk in response.iter_bytes():
                    follower.feed(chunk)
                    yield True
            raise follower.ended()
        except (Unavailable, httpx.RequestError) as fault:
            time.sleep(follower.backoff.delay_after(fault))


class Subscription(BaseSubscription[Generator[bool]], Iterator[Event]):
    """An endless iterator of events that reconnects by itself, for one thread: channels, or the firehose.

    `with` waits until it is subscribed, so nothing published inside the block is missed, and closes it after.
    """

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def __enter__(self) -> Self:
        while not self._inbox.started:
            self._receive()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __next__(self) -> Event:
        if self._closed:
            raise StopIteration
        while not self._inbox.ready:
            self._receive()
        return self._inbox.take()

    def _receive(self) -> None:
        if not next(self._connection, False):
            self._connection = self._connect()
