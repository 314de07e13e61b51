"""The edge's routes, and what it runs beside them."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from quart import Blueprint

from tailrace_edge.auth.access import Access, Credential
from tailrace_edge.auth.jwks import KeySet
from tailrace_edge.auth.proxies import Proxies
from tailrace_edge.auth.tokens import Verifier
from tailrace_edge.browser.serving import client_blueprint
from tailrace_edge.follow.reader import Reader
from tailrace_edge.posts.forwarder import Forwarder, Post, check_age
from tailrace_edge.protocols.v1 import iframe, poll, sse
from tailrace_edge.protocols.v1.conversation import Services
from tailrace_edge.protocols.v1.query import requested
from tailrace_edge.protocols.v1.websocket import WebSocket
from tailrace_edge.sessions.registry import Sessions
from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.store import open_blobs
from tailrace_shared.config.settings import InForce, Options
from tailrace_shared.http import codings
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.history import History
from tailrace_shared.http.lobby import Lobby
from tailrace_shared.http.origins import Origins
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Outcome, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import NotYet, Problem
from tailrace_shared.process.server import serve
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.subscriber_count import answer_census

from .hub.hub import Want

# Even with no clients, an edge gives retry hints for this long: a balancer's 502 would stop an EventSource.
UNREADY_SECONDS = 5


class EdgeOptions(Struct, frozen=True):
    writer: str | None
    heartbeat: float
    drain: float
    origins: Origins
    proxies: Proxies
    jwks: str | None
    token_audience: str | None
    token_issuer: str | None


def run_edge(options: Options, in_force: InForce, own: EdgeOptions) -> int:
    return serve("edge", options, in_force, lambda log: Edge(options, in_force, own, log))


class Edge:
    def __init__(self, options: Options, in_force: InForce, own: EdgeOptions, log: Log) -> None:
        self.origins = own.origins
        self._own = own
        self._log = log
        self._limits = limits = in_force.settings.limits
        self._rules = in_force.settings.rules
        self._keys = KeySet(own.jwks) if own.jwks else None
        verifier = Verifier(in_force, self._keys, own.token_audience, own.token_issuer)
        self._access = Access(in_force, verifier, own.proxies)
        self._fetcher = Fetcher(
            open_blobs(options.blobs, options.prefix), limits.blob_bytes, BUDGET.evict_stalled
        )
        self._pages = History(log, self._fetcher, in_force)
        self._reader = Reader(log, self._fetcher, limits.tail_bytes)
        self._lobby = Lobby(self._reader.is_behind)
        self._sessions = Sessions(self._reader.hub, _capacity(limits.connections), own.heartbeat)
        self._services = Services(
            limits,
            self._access,
            Forwarder(own.writer, next(iter(in_force.settings.secrets.edge_keys), None)),
            set(),
        )

    def routes(self) -> list[Route]:
        return [
            Route(b"GET", b"/v1/ws", self._websocket, websocket=True, lobby=self._lobby),
            Route(b"GET", b"/v1/sse", self._sse, lobby=self._lobby),
            Route(b"GET", b"/v1/poll", self._poll, lobby=self._lobby),
            Route(b"GET", b"/v1/iframe", self._iframe, lobby=self._lobby),
            Route(b"GET", b"/v1/history", self._history),
            Route(b"POST", b"/v1/publish", self._publish, admit=self._admit_post),
        ]

    def blueprints(self) -> list[Blueprint]:
        return [client_blueprint()]

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        keys = [self._keys.run] if self._keys else []
        parts = self._reader, self._sessions, self._fetcher, self._lobby
        return [*(part.run for part in parts), self._count_for_writers, *keys]

    async def drain(self) -> None:
        await asyncio.gather(
            self._sessions.drain(self._own.drain), asyncio.sleep(min(self._own.drain, UNREADY_SECONDS))
        )

    def is_busy(self) -> bool:
        return bool(self._services.posting)

    async def _count_for_writers(self) -> None:
        feeds = self._reader.hub.feeds
        await answer_census(self._log, lambda name: len(feeds[name].subscribers) if name in feeds else 0)

    def _wants(self, request: Request, least: int = 1) -> tuple[list[Want], Credential]:
        starts, credential = requested(request, self._limits), self._access.credential(request)
        if len(starts) < least:
            raise Problem("bad_channel", "name a channel, in the path or as ?channel=")
        if not starts and isinstance(credential, Problem):
            raise credential
        wants = []
        for name, start in starts.items():
            wants.append((name, self._access.to_subscribe(name, credential), start))
        return wants, credential

    def _websocket(self, request: Request) -> Outcome:
        wants, credential = self._wants(request, 0)
        address = self._own.proxies.client(request)
        return WebSocket(self._sessions, wants, credential, self._services, address, request.wants_raw())

    def _sse(self, request: Request) -> Outcome:
        raw = request.wants_raw()
        try:
            return sse.event_stream(self._sessions, *self._wants(request), raw=raw)
        except Problem as problem:
            if problem.status != 503:
                raise
            return sse.come_back(problem.detail)

    def _poll(self, request: Request) -> Outcome:
        request.refuse_raw()
        seconds = request.seconds("timeout", poll.DEFAULT_SECONDS, poll.MOST_SECONDS)
        return poll.Poll(self._sessions, *self._wants(request), seconds).answer

    def _iframe(self, request: Request) -> Outcome:
        request.refuse_raw()
        # Chromium tells neither a frame nor its parent that a chunked document was cut off.
        request.takes_chunks = False
        return iframe.Iframe(self._sessions, *self._wants(request), iframe.parents(request, self.origins))

    def _history(self, request: Request) -> Outcome:
        channel = request.channel()
        rule = self._access.to_subscribe(channel, self._access.credential(request))
        return self._pages.answer(request, channel, rule)

    def _admit_post(self, request: Request) -> int:
        with suppress(NotYet):  # `_publish` then waits for the keys
            request.admitted = self._post(request)
        return self._rules.of(request.channel()).post_bytes

    def _post(self, request: Request) -> Post:
        channel, event, address = (
            request.channel(),
            request.parameter("event"),
            self._own.proxies.client(request),
        )
        rule, poster = self._access.to_post(channel, event, self._access.credential(request), address)
        check_age(request, rule)
        content_type = request.headers.get(b"content-type", b"")
        return Post(
            channel,
            rule,
            poster,
            content_type,
            b"",
            event,
            request.idempotency_key(),
            request.headers.get(b"traceparent"),
        )

    def _publish(self, request: Request) -> Outcome:
        post: Post = request.admitted or self._post(request)
        post.body = codings.decoded(
            request.headers.get(codings.HEADER, b""), request.body, post.rule.post_bytes
        )
        request.body = b""  # from here on the forwarder counts it

        async def forward() -> Response:
            receipt = await self._services.forwarder.send(post)
            return Response(
                200 if receipt.repeated else 201, jsontext.encode({"channel": post.channel, "id": receipt.id})
            )

        return forward()


def _capacity(wanted: int | None) -> int:
    """Some files are kept back for Redis, the writer, probes, and telling the next client to retry."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    room = files - min(1000, max(files // 10, min(128, files // 2)))
    return min(wanted or room, room)
