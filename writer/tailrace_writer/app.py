"""The writer's routes."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.store import THRESHOLD, open_blobs
from tailrace_shared.config.secrets import is_among
from tailrace_shared.config.settings import InForce, Options
from tailrace_shared.http import bodies, codings
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.history import History
from tailrace_shared.http.poster import HEADER, Poster, check_post, not_a_post
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Outcome, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.names import check_key
from tailrace_shared.model.positions import parse_position
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.process.server import serve
from tailrace_shared.streams.append.appender import Append, Appender
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.retention.rule_sets import Kept, Retention
from tailrace_shared.streams.room import Room
from tailrace_shared.streams.subscriber_count import take_census
from tailrace_writer.jobs.blob_sweep import GRACE_SECONDS, BlobSweep
from tailrace_writer.jobs.sweep import Sweeper
from tailrace_writer.posts.accept import Posts
from tailrace_writer.posts.filters import Filters
from tailrace_writer.publish.large import Offloader
from tailrace_writer.publish.storing import Storing, publishing_route

from .publish import batch, single


class WriterOptions(Struct, frozen=True):
    wait_replicas: int
    blob_threshold: int = THRESHOLD
    blob_grace: float = GRACE_SECONDS


def run_writer(options: Options, in_force: InForce, own: WriterOptions) -> int:
    return serve("writer", options, in_force, lambda log: Writer(options, in_force, own, log))


class Writer:
    origins = None  # its key does not belong in a browser

    def __init__(self, options: Options, in_force: InForce, own: WriterOptions, log: Log) -> None:
        self._own = own
        self._log = log
        self._config = in_force.settings
        blobs = open_blobs(options.blobs, options.prefix)
        self._fetcher = Fetcher(blobs, in_force.settings.limits.blob_bytes, BUDGET.evict_stalled)
        self._pages = History(log, self._fetcher, in_force)
        kept, limits = [Kept.by(rule) for rule in in_force.settings.rules.all], in_force.settings.limits
        self._retention = retention = Retention(
            log, kept, limits.burst_seconds * 1000, limits.undo_seconds * 1000
        )
        room = Room(log)
        appender = Appender(log, retention, room, own.wait_replicas)
        self._offloader = Offloader(log, appender, blobs, own.blob_threshold)
        blob_sweep = None if blobs is None else BlobSweep(log, retention, blobs, own.blob_grace)
        self._sweeper = Sweeper(log, retention, room, blob_sweep)
        self._moderator = Moderator(log, retention, own.wait_replicas)
        self._posts = Posts(
            log, appender, Filters(in_force.settings.secrets.hook_keys, in_force.settings.limits)
        )

    def routes(self) -> list[Route]:
        backend = self._admit_backend
        return [
            Route(
                b"POST",
                b"/v1/publish",
                publishing_route(self._offloader, self._publish),
                admit=self._admit_publish,
            ),
            Route(b"GET", b"/v1/history", self._history, admit=backend),
            Route(b"DELETE", b"/v1/history", self._retract, admit=backend, hot=False),
            Route(b"GET", b"/v1/channels", self._describe, admit=backend, hot=False),
            Route(b"DELETE", b"/v1/channels", self._erase, admit=backend, hot=False),
        ]

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        return self._retention.run, self._sweeper.run, self._fetcher.run

    async def drain(self) -> None:
        """It holds no clients."""

    def is_busy(self) -> bool:
        return bool(self._offloader.tasks)

    def _is_edge(self, request: Request) -> bool:
        """Whether the caller is an edge. Otherwise it is a backend, or is refused."""
        key = request.bearer()
        if key is None:
            raise Problem("unauthorized", "the writer needs the header Authorization: Bearer <API key>")
        if is_among(key, self._config.secrets.api_keys):
            return False
        if is_among(key, self._config.secrets.edge_keys):
            return True
        raise Problem("unauthorized", "the API key is wrong")

    def _admit_backend(self, request: Request) -> int:
        if self._is_edge(request):
            raise not_a_post()
        return 0

    def _admit_publish(self, request: Request) -> int:
        poster = Poster.parse(request.headers.get(HEADER)) if self._is_edge(request) else None
        if poster is None and not request.rest and not request.channels():
            return self._most_bytes(request)
        channel = request.channel()
        rule = self._config.rules.of(channel)
        if poster is not None:
            # The edge has checked these too, but perhaps by an older config.
            check_post(channel, rule, request.parameter("event"))
            if rule.publish == "token" and not poster.granted:
                raise Problem("forbidden", f"posting to {quoted(channel)} needs a token")
        request.admitted = channel, rule, poster
        return self._most_bytes(request)

    def _most_bytes(self, request: Request) -> int:
        """For the body of a publish that was admitted, both as it is sent and once it is unpacked."""
        if request.admitted is None:
            return self._config.limits.batch_bytes
        _, rule, poster = request.admitted
        most: int = self._config.limits.message_bytes if poster is None else rule.post_bytes
        return most

    def _publish(self, request: Request, storing: Storing) -> Outcome:
        if coding := request.headers.get(codings.HEADER):
            request.body = codings.decoded(coding, request.body, self._most_bytes(request))
        if request.admitted is None:
            return self._publish_batch(request, storing)
        channel, rule, poster = request.admitted
        kind, body = bodies.classify(
            request.headers.get(b"content-type", b""), request.body, self._config.limits
        )
        event = sender = None
        if len(request.target) > len(request.path):
            event = request.parameter("event")
            sender = request.parameter("sender") if poster is None else None
        key = request.idempotency_key() if b"idempotency-key" in request.headers else None
        if poster is not None:
            return self._posts.accept(storing, channel, rule, poster, kind, body, event, key)
        append = single.prepare(channel, rule, kind, body, event, sender, None, key)
        return storing.submit((append,), lambda: single.answer(append))

    def _publish_batch(self, request: Request, storing: Storing) -> Outcome:
        if b"idempotency-key" in request.headers:
            raise Problem("bad_key", 'a batch takes no Idempotency-Key header; give each item a "key"')
        for name in ("event", "sender"):
            if request.parameter(name):
                raise Problem("bad_parameter", f'a batch takes no ?{name}=; give each item its own "{name}"')
        items = batch.parse(request.body, self._config)
        appends = [item for item in items if isinstance(item, Append)]
        if not appends:
            return batch.answer(items)
        return storing.submit(appends, lambda: batch.answer(items))

    def _history(self, request: Request) -> Outcome:
        channel = request.channel()
        return self._pages.answer(request, channel, self._config.rules.of(channel))

    async def _retract(self, request: Request) -> Response:
        _refuse_others(request, "channel", "id")
        channel, target = request.channel(), request.parameter("id")
        self._config.rules.of(channel)
        if target is None:
            raise Problem("bad_parameter", "give the ID of the message to retract as ?id=")
        if not await self._moderator.retract(channel.encode(), parse_position(target)):
            raise Problem("not_found", f"{quoted(channel)} holds no message {target}")
        return Response(204, b"", NO_STORE)

    async def _erase(self, request: Request) -> Response:
        _refuse_others(request, "channel")
        channel, key = request.channel(), request.idempotency_key()
        await self._moderator.erase(channel.encode(), self._config.rules.of(channel), key and check_key(key))
        return Response(204, b"", NO_STORE)

    async def _describe(self, request: Request) -> Response:
        channel = request.channel()
        messages, last_id = await self._moderator.describe(channel.encode(), self._config.rules.of(channel))
        subscribers = await take_census(self._log, channel.encode())
        facts = {"channel": channel, "messages": messages, "last_id": last_id, "subscribers": subscribers}
        return Response(200, jsontext.encode(facts))


def _refuse_others(request: Request, *known: str) -> None:
    """A parameter that a deleting route passed over may have been meant to narrow what it deletes."""
    for name, value in request.query:
        if name not in known and (name or value):
            hint = "; to retract one message, send DELETE to /v1/history" if name == "id" else ""
            raise Problem("bad_parameter", f"this route deletes, and knows no parameter {quoted(name)}{hint}")
