"""The client for code that blocks. `asynchronous` is its twin: each only does the I/O and the waiting."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Concatenate, Self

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
) -> Callable[Concatenate["Client", P], T]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    def send(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call, backoff = make_call(client._servers, *args, **kwargs), Backoff(client._retry_for)
        while True:
            try:
                if client._servers.writer is None:
                    set_token(call.request, client._token())
                return call.result(client._http.send(call.request), backoff.sent)
            except (Unavailable, httpx.RequestError) as fault:
                time.sleep(backoff.delay_after(fault))

    return documented(send, make_call)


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
    history = _method(history.history)
    retract = _method(moderation.retract)
    channel_info = _method(moderation.channel_info)
    erase = _method(moderation.erase)

    def iter_history(self, channel: str, *, after: str = "0") -> Iterator[Message | Gap]:
        """Every retained message after `after`, oldest first, with a `Gap` wherever some were lost."""
        more = True
        while more:
            page = self.history(channel, limit=LARGEST_PAGE, after=after)
            yield from events_of(page)
            after, more = page.cursor, page.more

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _subscription(self, follower: Follower, cursor: str | None) -> "Subscription":
        return Subscription(follower, self._connect, cursor)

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
    """An endless iterator of events that reconnects by itself. Made by `Client.subscribe`, for one thread.

    `with` waits until it is subscribed, so nothing published inside the block is missed, and closes it after.
    """

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def __enter__(self) -> Self:
        self._wait_for_event()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __next__(self) -> Event:
        if self._closed:
            raise StopIteration
        self._wait_for_event()
        event, self.cursor = self._follower.ready.popleft()
        return event

    def _wait_for_event(self) -> None:
        while not self._follower.ready:
            if not next(self._connection, False):
                self._connection = self._connect(self._follower)
