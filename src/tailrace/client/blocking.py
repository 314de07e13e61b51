"""The client for code that blocks. `asynchronous` is its twin: each only does the I/O and the waiting."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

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
) -> Callable[Concatenate["Client", P], T]:
    """A method with the parameters and docstring of `make_call`, which sends that call until it succeeds."""

    @wraps(make_call)
    def send(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call, backoff = make_call(client._servers, *args, **kwargs), Backoff(client._retry_for)
        while True:
            try:
                token = None if call.server.api_key else client._current_token()
                return call.result(client._http.send(call.build(token, client._timeout)), backoff.sent)
            except (Unavailable, httpx.RequestError) as fault:
                delay = backoff.delay_after(fault)
            time.sleep(delay)

    return send


class Client:
    """Publishes, reads history and subscribes. Threads may share one.

    With `writer` and `api_key`, publishes and history go to the writer; otherwise to `edge`, with `token` if
    there is one. A `token` that is a function is called before each request to the edge. `timeout` bounds
    each wait on the network, and `retry_for` how long a temporary fault is retried, both in seconds.
    """

    def __init__(
        self,
        *,
        edge: str | None = None,
        writer: str | None = None,
        api_key: str | None = None,
        token: str | Callable[[], str] | None = None,
        timeout: float = 10,
        retry_for: float = 15,
    ) -> None:
        self._servers = Servers(edge, writer, api_key)
        self._token = token
        self._timeout = httpx.Timeout(timeout)
        self._retry_for = retry_for
        self._http = httpx.Client(**HTTP_OPTIONS)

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

    def subscribe(
        self,
        *channels: str,
        after: str | Mapping[str, str] | None = None,
        last: int | None = None,
        max_silence: float = 60,
    ) -> "Subscription":
        """Follow channels from now, from a cursor (or an ID for each), or from the `last` few messages.

        A connection that says nothing for `max_silence` seconds is replaced; edges ping every 25.
        """
        timeout = httpx.Timeout(self._timeout.connect, read=max_silence)
        follower = Follower(self._servers.edge, sse_query(channels, after, last), timeout, self._retry_for)
        return Subscription(follower, self._stream, after if isinstance(after, str) else None)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _current_token(self) -> str | None:
        return self._token() if callable(self._token) else self._token

    def _stream(self, follower: Follower) -> Generator[bytes]:
        with closing(self._http.send(follower.request(self._current_token()), stream=True)) as response:
            if not follower.is_stream(response):
                response.read()
                raise follower.error_for(response)
            yield from response.iter_bytes()


class Subscription:
    """An endless iterator of events that reconnects by itself. Made by `Client.subscribe`, for one thread.

    `with` waits until it is subscribed, so nothing published inside the block is missed, and closes it after.
    """

    def __init__(
        self, follower: Follower, stream: Callable[[Follower], Generator[bytes]], cursor: str | None
    ) -> None:
        self._follower = follower
        self._stream = stream
        self._chunks: Generator[bytes] | None = None
        self._closed = False
        self.cursor = cursor
        """Pass this as `after` to go on from the last event that was handed out."""

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def __enter__(self) -> Self:
        self._wait_for_event()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if self._closed:
            raise StopIteration
        self._wait_for_event()
        event, self.cursor = self._follower.ready.popleft()
        return event

    def _wait_for_event(self) -> None:
        while not self._follower.ready:
            try:
                self._read()
            except (Unavailable, httpx.RequestError) as fault:
                time.sleep(self._follower.backoff.delay_after(fault))

    def _read(self) -> None:
        try:
            self._chunks = self._chunks or self._stream(self._follower)
            self._follower.feed(next(self._chunks, None))
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks:
            chunks.close()
