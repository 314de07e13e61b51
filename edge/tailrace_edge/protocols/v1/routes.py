"""The edge's routes under `/v1`."""

from contextlib import suppress
from functools import partial

from tailrace_edge.auth.access import Credential
from tailrace_edge.posts.forwarder import Post, check_age
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.session import Want
from tailrace_shared.http import codings, compression, presence, receipts
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Outcome, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.http.websocket import deflate
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import NotYet, Problem

from . import iframe, poll, sse
from .query import mark_in, requested, with_value
from .signals import signal_route
from .websocket import WebSocket, accept_offer


class V1:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.routes = [
            Route(b"GET", b"/v1/ws", self._websocket, websocket=True, admission=services.admission),
            Route(b"GET", b"/v1/sse", self._sse, admission=services.admission),
            Route(b"GET", b"/v1/poll", self._poll, admission=services.admission),
            Route(b"GET", b"/v1/iframe", self._iframe, admission=services.admission),
            Route(b"GET", b"/v1/history", self._history),
            Route(b"PUT", b"/v1/history", self._publish, admit=self._admit_post),
            Route(b"DELETE", b"/v1/history", self._retract),
            Route(b"GET", b"/v1/counts", self._counts),
            signal_route(services),
            Route(b"GET", b"/v1/presence", self._presence),
            Route(b"POST", b"/v1/publish", self._publish, admit=self._admit_post),
        ]

    def _wants(self, request: Request, least: int = 1) -> tuple[list[Want], Credential]:
        access = self._services.access
        starts = requested(request, self._services.in_force.settings.limits)
        credential = access.credential(request)
        if len(starts) < least:
            raise Problem("bad_channel", "name a channel, in the path or as ?channel=")
        if not starts and isinstance(credential, Problem):
            raise credential
        wants = []
        for channel, start in starts.items():
            rule = access.to_subscribe(channel, credential)
            wants.append((channel, rule, with_value(start) if rule.mode == "latest" else start))
        return wants, credential

    def _websocket(self, request: Request) -> Outcome:
        wants, credential = self._wants(request, 0)
        services = self._services
        kind = accept_offer(services, request) if deflate.HEADER in request.headers else WebSocket
        return kind(services, wants, credential, services.proxies.client(request), request.wants_raw())

    def _sse(self, request: Request) -> Outcome:
        raw = request.wants_raw()
        try:
            return sse.event_stream(self._services.registry, *self._wants(request), raw=raw)
        except Problem as problem:
            if problem.status != 503:
                raise
            return sse.come_back(problem.detail)

    def _poll(self, request: Request) -> Outcome:
        request.refuse_raw()
        seconds = request.seconds("timeout", poll.DEFAULT_SECONDS, poll.MOST_SECONDS)
        gzip = compression.accepts_gzip(request.headers.get(compression.HEADER))
        mark = mark_in(request) if self._services.in_force.settings.has_presence else ""
        return poll.Poll(self._services.registry, *self._wants(request), seconds, gzip, mark).answer

    def _iframe(self, request: Request) -> Outcome:
        # Chromium tells neither a frame nor its parent that a chunked document was cut off.
        request.takes_chunks = False
        registry, origins = self._services.registry, self._services.origins
        try:
            request.refuse_raw()
            return iframe.Iframe(registry, *self._wants(request), iframe.parents(request, origins))
        except Problem as problem:
            return iframe.refused(request, problem)

    def _history(self, request: Request) -> Outcome:
        channel, access = request.channel(), self._services.access
        rule = access.to_subscribe(channel, access.credential(request))
        return self._services.history.answer(request, channel, rule)

    def _counts(self, request: Request) -> Outcome:
        access = self._services.access
        may_read = partial(access.to_subscribe, credential=access.credential(request))
        return self._services.counts.answer(request, may_read)

    def _presence(self, request: Request) -> Outcome:
        channel, services = request.channel(), self._services
        rule = services.access.to_subscribe(channel, credential := services.access.credential(request))
        covered = services.registry.seating.covers(credential, channel)
        return presence.answer(services.directory, channel, rule, covered)

    def _admit_post(self, request: Request[Post]) -> int:
        with suppress(NotYet):  # `_publish` then waits for the token's keys
            request.admitted = self._post(request)
        return self._services.in_force.settings.rules.of(request.channel()).post_bytes

    def _post(self, request: Request) -> Post:
        """A post or an edit, without its body."""
        channel, access = request.channel(), self._services.access
        client = access.credential(request), self._services.proxies.client(request)
        if request.method == b"PUT":
            post = Post(channel, *access.to_edit(channel, *client), method="PUT", target=request.message_id())
        else:
            event = request.parameter("event")
            post = Post(channel, *access.to_post(channel, event, *client), event=event)
        check_age(request, post.rule)
        post.content_type, post.key = request.headers.get(b"content-type", b""), request.idempotency_key()
        post.traceparent = request.headers.get(b"traceparent")
        return post

    def _publish(self, request: Request[Post]) -> Outcome:
        post, coding = request.admitted or self._post(request), request.headers.get(codings.HEADER, b"")
        post.body = codings.decoded(coding, request.body, post.rule.post_bytes)
        request.body = b""  # from here on the forwarder counts the body
        return self._forward(post)

    def _retract(self, request: Request) -> Outcome:
        channel, access = request.channel(), self._services.access
        rule, author = access.to_retract(
            channel, access.credential(request), self._services.proxies.client(request)
        )
        return self._forward(Post(channel, rule, author, method="DELETE", target=request.message_id()))

    async def _forward(self, post: Post) -> Response:
        receipt = await self._services.forwarder.send(post)
        if receipt.id is None:
            return receipts.held(post.channel) if receipt.held else Response(204, b"", NO_STORE)
        if post.target is not None:
            return receipts.edited(post.channel, receipt.id, post.target)
        answer = jsontext.encode({"channel": post.channel, "id": receipt.id})
        return Response(200 if receipt.repeated else 201, answer)
