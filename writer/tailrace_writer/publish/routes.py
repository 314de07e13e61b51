"""POST /v1/publish: a backend's message or batch. A client's post arrives here too, and is handed on."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec import Struct
from structlog.contextvars import bound_contextvars

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.secrets import is_among
from tailrace_shared.config.settings import InForce, Secrets
from tailrace_shared.http import bodies, codings, receipts, relayed
from tailrace_shared.http.author import Author
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response
from tailrace_shared.http.routes import Route, failure
from tailrace_shared.model import records
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.telemetry import tracing

from . import batch, single
from .large import Offloader

Outcome = Response | Pending | Coroutine[Any, Any, Response]
Trace = tracing.Publishing | None


class Target(Struct, gc=False):
    """What the request headers have settled about a single message. A batch has no target."""

    channel: str
    rule: Rule
    most_bytes: int  # for the body, both as it is sent and once it is unpacked
    author: Author | None = None


class PostHandler(Protocol):
    def admit(self, request: Request) -> Target: ...

    async def accept(self, request: Request, author: Author, append: Append) -> bool: ...


def is_edge(request: Request, secrets: Secrets) -> bool:
    """Whether the caller is an edge. Otherwise it is a backend, or is refused."""
    key = request.bearer()
    if key is None:
        raise Problem("unauthorized", "the writer needs the header Authorization: Bearer <API key>")
    if is_among(key, secrets.api_keys):
        return False
    if is_among(key, secrets.edge_keys):
        return True
    raise Problem("unauthorized", "the API key is wrong")


class Storing(Struct):
    appender: Appender
    large: Offloader | None  # None without a blob store

    def submit(self, appends: Sequence[Append], done: Callable[[], None], trace: Trace) -> None:
        if trace is not None and (traceparent := trace.appending()):
            for append in appends:
                append.record = records.with_trace(append.record, traceparent)
        large = self.large
        store = large if large is not None and any(map(large.is_large, appends)) else self.appender
        store.submit(appends, done)

    async def store(self, appends: Sequence[Append], trace: Trace) -> None:
        """Returns when each has its outcome."""
        done = asyncio.Event()
        self.submit(appends, done.set, trace)
        await done.wait()


class Publishing(Struct):
    in_force: InForce
    storing: Storing
    posts: PostHandler
    relay: Callable[[Request, Trace], Outcome]  # for what an edge passes on from a location

    def admit(self, request: Request[Target | None]) -> int:
        settings = self.in_force.settings
        if is_edge(request, settings.secrets):
            if relayed.HEADER in request.headers:
                return settings.limits.message_bytes + relayed.envelope_bytes(settings.limits)
            request.admitted = self.posts.admit(request)
        elif request.rest or request.channels():
            channel = request.channel()
            request.admitted = Target(channel, settings.rules.of(channel), settings.limits.message_bytes)
        else:
            return settings.limits.batch_bytes
        return request.admitted.most_bytes

    def publish(self, request: Request[Target | None], trace: Trace = None) -> Outcome:
        target, headers, settings = request.admitted, request.headers, self.in_force.settings
        limits, type_label = settings.limits, b""
        if coding := headers.get(codings.HEADER):
            most = limits.batch_bytes if target is None else target.most_bytes
            request.body = codings.decoded(coding, request.body, most)
        if target is None:
            return (self.relay if relayed.HEADER in headers else self._publish_batch)(request, trace)
        content_type = headers.get(b"content-type", b"")
        # A post's type is not kept: no filter sees it, and text/html would make a post a page.
        if settings.keeps_content_types and target.author is None:
            kind, body, type_label = bodies.keeping_type(content_type, request.body, limits)
        else:
            kind, body = bodies.classify(content_type, request.body, limits)
        event = sender = info = None
        if (author := target.author) is not None:
            event, sender, info = request.parameter("event"), author.sender, author.info
        elif len(request.target) > len(request.path):
            event, sender = request.parameter("event"), request.parameter("sender")
            if text := request.parameter("info"):
                info = single.parse_info(text, limits)
        key = request.idempotency_key() if b"idempotency-key" in headers else None
        append = single.prepare(target.channel, target.rule, kind, body, event, sender, info, key, type_label)
        if author is not None:
            return self._post(request, author, append, trace)
        return self._submit((append,), partial(single.answer, append), trace)

    async def _post(self, request: Request, author: Author, post: Append, trace: Trace) -> Response:
        if not await self.posts.accept(request, author, post):
            return receipts.held(post.channel.decode())
        await self.storing.store((post,), trace)
        return single.answer(post)

    def _publish_batch(self, request: Request, trace: Trace) -> Response | Pending:
        if b"idempotency-key" in request.headers:
            raise Problem("bad_key", 'a batch takes no Idempotency-Key header; give each item a "key"')
        for name in ("event", "sender", "info"):
            if request.parameter(name):
                raise Problem("bad_parameter", f'a batch takes no ?{name}=; give each item its own "{name}"')
        items = batch.parse(request.body, self.in_force.settings)
        if appends := [item for item in items if isinstance(item, Append)]:
            return self._submit(appends, partial(batch.answer, items), trace)
        return batch.answer(items)

    def _submit(self, appends: Sequence[Append], respond: Callable[[], Response], trace: Trace) -> Pending:
        """Store `appends`, and answer with `respond()` when each has its outcome."""
        pending = Pending()
        self.storing.submit(appends, lambda: pending.resolve(respond()), trace)
        return pending


async def _awaited(outcome: Outcome) -> Response:
    if not isinstance(outcome, Pending):
        return outcome if isinstance(outcome, Response) else await outcome
    answered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    outcome.then(answered.set_result)
    response: Response = await asyncio.shield(answered)
    return response


def traced(handle: Callable[..., Outcome]) -> Callable[[Request], Outcome]:
    """If traces are on, `handle` gets the request's trace as its second argument."""
    if (tracer := tracing.tracer) is None:
        return handle

    async def with_trace(request: Request[Target | None]) -> Response:
        target = request.admitted
        trace = tracing.Publishing(tracer, request.headers, target.channel if target else None)
        with bound_contextvars(trace_id=trace.trace_id):
            try:
                response = await _awaited(handle(request, trace))
            except Exception as error:
                response = failure(error)
        trace.end(response.status)
        return response

    return with_trace


def publish_routes(publishing: Publishing) -> list[Route]:
    return [Route(b"POST", b"/v1/publish", traced(publishing.publish), admit=publishing.admit)]
