"""What the blocking and the async client have in common: everything but their I/O."""

import inspect
from collections.abc import Callable, Mapping
from functools import update_wrapper
from typing import Any, Generic, TypeVar, get_args

import httpx

from tailrace.client.calls import P, Servers, T
from tailrace.client.firehose import FirehoseReader
from tailrace.client.following import Follower, Inbox, sse_query

Token = TypeVar("Token")  # what a function given as `token` returns
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Events = TypeVar("Events")  # the subscription class
Connection = TypeVar("Connection")  # a generator that reads one connection, and pauses after each chunk


def documented(method: Callable[P, T], make_call: Callable[..., Any], many: Any = None) -> Callable[P, T]:
    """Have `help` show `method` as `make_call`, but with `self` for the servers, and the call's result.

    `many` is the type of iterator, for a method that gives several results.
    """
    signature = inspect.signature(make_call)
    servers, *parameters = signature.parameters.values()
    parameters.insert(0, inspect.Parameter("self", servers.kind))
    [result] = get_args(signature.return_annotation)
    vars(method)["__signature__"] = inspect.Signature(
        parameters, return_annotation=many[result] if many else result
    )
    return update_wrapper(method, make_call)


class BaseClient(Generic[Token, Http, Events]):
    _http_class: type[Http]

    def __init__(
        self,
        *,
        edge: str | None = None,
        writer: str | None = None,
        api_key: str | None = None,
        token: str | Callable[[], Token] | None = None,
        timeout: float = 10,
        retry_for: float = 15,
    ) -> None:
        self._servers = Servers(edge, writer, api_key, timeout)
        self._token: Callable[[], Token | str | None] = token if callable(token) else lambda: token
        self._retry_for = retry_for
        self._http: Http = self._http_class(
            timeout=timeout,
            # A proxy named in the environment cannot reach our loopback, and should not see its keys.
            mounts=dict.fromkeys(["all://127.0.0.1", "all://localhost", "all://[::1]"]),
            # Each subscription holds a connection, so under a cap they would starve publishes.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    def subscribe(
        self,
        *channels: str,
        after: str | Mapping[str, str] | None = None,
        last: int | None = None,
        max_silence: float = 60,
        presence: bool = False,
        signals: bool = False,
    ) -> Events:
        """Follow channels from now, from a cursor (or an ID for each), or from the `last` few messages.

        A connection that says nothing for `max_silence` seconds is replaced; edges ping every 25.
        `presence` and `signals` add `Presence` and `Signal` events, whose `id` is None.
        """
        if (edge := self._servers.edge) is None:
            raise ValueError("subscribing needs the address of an edge: pass edge=... to the client")
        query = sse_query(channels, after, last)
        request = edge.request("GET", "sse", query, {b"Accept": b"text/event-stream"})
        request.extensions = {"timeout": self._http.timeout.as_dict() | {"read": max_silence}}
        cursor = after if isinstance(after, str) else None
        return self._subscription(Follower(request, cursor, self._retry_for, presence, signals))

    def firehose(self, *, after: str | None = None, match: str | None = None, limit: int = 100) -> Events:
        """Follow every channel whose rule has `firehose = true`, from now, from a cursor, or from "0".

        Events come in pages of up to `limit`, and `cursor` moves with the last event of each. So resuming in
        the middle of a page repeats its start. A `Gap` whose `channel` is None may concern any channel.
        """
        return self._firehose(FirehoseReader(self._servers, after, match, limit, self._retry_for))

    def _subscription(self, follower: Follower) -> Events:
        raise NotImplementedError

    def _firehose(self, reader: FirehoseReader) -> Events:
        raise NotImplementedError


class BaseSubscription(Generic[Connection]):
    def __init__(self, inbox: Inbox, connect: Callable[[], Connection]) -> None:
        self._inbox = inbox
        self._connect = connect
        self._connection = connect()
        self._closed = False

    @property
    def cursor(self) -> str | None:
        """Pass this as `after` to go on from the last event that was handed out."""
        return self._inbox.cursor
