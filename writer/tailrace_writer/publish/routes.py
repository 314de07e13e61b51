"""POST /v1/publish: a backend's message or batch. A client's post arrives here too, and is handed on."""

from collections.abc import Coroutine
from typing import Any, Protocol

from msgspec import Struct
from structlog.contextvars import bound_contextvars

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.secrets import is_among
from tailrace_shared.config.settings import InForce, Secrets
from tailrace_shared.http import bodies, codings
from tailrace_shared.http.author import Author
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Pending, Response
from tailrace_shared.http.routes import Route, failure
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.append.call import Append
from tailrace_shared.telemetry import tracing

from . import batch
from .store import Store, Trace, answer, awaited, prepare


class Target(Struct, gc=False):
    """What the request headers have settled about a single message. A batch has no target."""

    channel: str
    rule: Rule
    most_bytes: int  # for the body, both as it is sent and once it is unpacked
    author: Author | None = None


class PostHandler(Protocol):
    def admit(self, request: Request) -> Target: ...

    async def accept(
        self, target: Target, kind: bytes, body: bytes, event: str | None, key: str | None, trace: Trace
    ) -> Response: ...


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


class Publishing(Struct):
    in_force: InForce
    store: Store
    posts: PostHandler

    def admit(self, request: Request[Target | None]) -> int:
        settings = self.in_force.settings
        if is_edge(request, settings.secrets):
            request.admitted = self.posts.admit(request)
        elif request.rest or request.channels():
            channel = request.channel()
            request.admitted = Target(channel, settings.rules.of(channel), settings.limits.message_bytes)
        else:
            return settings.limits.batch_bytes
        return request.admitted.most_bytes

    def publish(
        self, request: Request[Target | None], trace: Trace = None
    ) -> Response | Pending | Coroutine[Any, Any, Response]:
        target, headers, limits = request.admitted, request.headers, self.in_force.settings.limits
        if coding := headers.get(codings.HEADER):
            most = limits.batch_bytes if target is None else target.most_bytes
            request.body = codings.decoded(coding, request.body, most)
        if target is None:
            return self._publish_batch(request, trace)
        kind, body = bodies.classify(headers.get(b"content-type", b""), request.body, limits)
        event = sender = None
        if len(request.target) > len(request.path):
            event = request.parameter("event")
            sender = request.parameter("sender") if target.author is None else None
        key = request.idempotency_key() if b"idempotency-key" in headers else None
        if target.author is not None:
            return self.posts.accept(target, kind, body, event, key, trace)
        append = prepare(target.channel, target.rule, kind, body, event, sender, None, key)
        return self.store.submit((append,), lambda: answer(append), trace)

    async def publish_traced(self, request: Request[Target | None]) -> Response:
        assert tracing.tracer is not None
        target = request.admitted
        trace = tracing.Publishing(tracing.tracer, request.headers, target.channel if target else None)
        with bound_contextvars(trace_id=trace.trace_id):
            try:
                outcome = self.publish(request, trace)
                if not isinstance(outcome, Response):
                    outcome = await (awaited(outcome) if isinstance(outcome, Pending) else outcome)
            except Exception as error:
                outcome = failure(error)
        trace.end(outcome.status)
        return outcome

    def _publish_batch(self, request: Request, trace: Trace) -> Response | Pending:
        if b"idempotency-key" in request.headers:
            raise Problem("bad_key", 'a batch takes no Idempotency-Key header; give each item a "key"')
        for name in ("event", "sender"):
            if request.parameter(name):
                raise Problem("bad_parameter", f'a batch takes no ?{name}=; give each item its own "{name}"')
        items = batch.parse(request.body, self.in_force.settings)
        if appends := [item for item in items if isinstance(item, Append)]:
            return self.store.submit(appends, lambda: batch.answer(items), trace)
        return batch.answer(items)


def publish_routes(publishing: Publishing) -> list[Route]:
    handle = publishing.publish if tracing.tracer is None else publishing.publish_traced
    return [Route(b"POST", b"/v1/publish", handle, admit=publishing.admit)]
