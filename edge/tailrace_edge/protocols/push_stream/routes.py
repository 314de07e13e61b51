"""A request at a subscriber location: its checks, and the choice of its transport."""

import re
from collections.abc import Sequence
from functools import partial
from typing import cast

from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.push_stream import Padding, PushStreamLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.push_stream.answers import EXPIRED, allow_origins, refused
from tailrace_shared.http.push_stream.channels import channels
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Outcome, Pending, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.http.stream import Stream
from tailrace_shared.model.problems import Problem

from . import formats, posting, resuming, streams, websocket
from .formats import format_of
from .poll import MultiPoll, Poll, Terms
from .resuming import Asked

_CALLBACK = re.compile(r"(?=.{1,200}\Z)[A-Za-z_$][\w$]*(\.[A-Za-z_$][\w$]*)*", re.ASCII)

Here = Located[PushStreamLocation]


class PushStream:
    def __init__(self, services: Services) -> None:
        self._services = services

    def route(self, located: Here) -> Route | Response:
        request, is_socket = located.request, located.location.transports == ("websocket",)
        takes_posts = located.location.role == "pubsub" and not is_socket
        methods = b"GET, POST, PUT" if takes_posts else b"GET"
        if not is_socket:
            allow_origins(located, methods)
            if request.method == b"OPTIONS":
                return Response(200, b"", b"")
        if takes_posts and request.method in (b"POST", b"PUT"):
            return posting.route(self._services, located)
        if request.method != b"GET":
            return Response(405, b"", b"allow: %b\r\n%b" % (methods, b"" if is_socket else EXPIRED))
        if is_socket and (objection := websocket.objection(request)) is not None:
            return objection
        if request.websocket and not is_socket:
            return refused(Problem("bad_request", "This is not a WebSocket."))
        return Route(b"GET", request.path, partial(self._subscribe, located), websocket=is_socket)

    def _subscribe(self, located: Here, request: Request) -> Outcome:
        try:
            asked = resuming.asked(located, self._services.watermarks.servers())
            wants = self._wants(located, asked)
            if located.location.authorized_channels_only:
                return self._open_if_stored(located, asked, wants)
            return self._open(located, asked, wants)
        except Problem as problem:
            return _refusal(request, problem)

    def _wants(self, located: Here, asked: Asked) -> list[Want]:
        settings, location = self._services.in_force.settings, located.location
        starts = asked.starts(channels(located, settings.limits.channels_per_connection))
        wants = [(name, settings.rules.of(name), start) for name, start in starts.items()]
        most, registry = location.max_subscribers_per_channel, self._services.registry
        if most and any(registry.subscribers_of(name.encode()) >= most for name in starts):
            raise Problem("forbidden", "Subscribers limit per channel has been exceeded.")
        if location.wildcard_channel_max_qtd is not None:
            wildcards = sum([_is_wildcard(location, name) for name in starts])
            if wildcards > location.wildcard_channel_max_qtd or wildcards == len(starts):
                raise Problem("forbidden", "Subscribed too much wildcard channels.")
        return wants

    async def _open_if_stored(
        self, located: Here, asked: Asked, wants: Sequence[Want]
    ) -> Response | Pending | Stream:
        try:
            return self._open(located, asked, await self._stored(located.location, wants))
        except Problem as problem:
            return _refusal(located.request, problem)

    async def _stored(self, location: PushStreamLocation, wants: Sequence[Want]) -> Sequence[Want]:
        """None of them if Redis cannot say, for which each transport has its way to say "come back"."""
        try:
            names = [name for name, _, _ in wants if not _is_wildcard(location, name)]
            if await self._services.history.empty(names):
                raise Problem("forbidden", "Subscriber could not create channels.")
        except Problem as problem:
            if problem.status != 503:
                raise
            return []
        return wants

    def _open(self, located: Here, asked: Asked, wants: Sequence[Want]) -> Pending | Stream:
        services, location, request = self._services, located.location, located.request
        transport, bookmarks = location.transports[0], resuming.takes_bookmarks(located)
        modes = (transport, request.headers.get(b"x-nginx-pushstream-mode", b"").lower().decode("latin-1"))
        stream: streams.Stream
        if transport == "websocket":
            frames = format_of(formats.WebSocket, location)
            if location.websocket_allow_publish or location.role == "pubsub":
                stream = websocket.PublishingWebSocket(services, wants, frames, asked, bookmarks, located)
            else:
                stream = websocket.WebSocket(services, wants, frames, asked, bookmarks)
        elif "polling" in modes or "long-polling" in modes:
            callback = _callback(request)
            kind = formats.PolledEvents if transport == "eventsource" else formats.Polled
            wire = cast(formats.Polled, format_of(formats.Jsonp if callback else kind, location))
            waits, is_js = "long-polling" in modes, resuming.is_pushstream_js(located)
            terms = Terms(wire, asked, waits, callback, is_js, bookmarks)
            return (MultiPoll if len(wants) > 1 else Poll)(services, wants, terms).answer
        elif transport == "eventsource":
            events = format_of(formats.EventSource, location, _padding(located))
            stream = streams.EventStream(services, wants, events, asked, bookmarks)
        else:
            if b"streamid=" in request.target:
                # Chromium tells neither a frame nor its parent that a chunked document was cut off.
                request.takes_chunks = False
            plain = format_of(formats.Format, location, _padding(located))
            stream = streams.Stream(services, wants, plain, asked, bookmarks)
        stream.addresses = located.addresses
        return stream


def _refusal(request: Request, problem: Problem) -> Response | Stream:
    return websocket.Refusal(problem) if request.websocket else refused(problem)


def _is_wildcard(location: PushStreamLocation, name: str) -> bool:
    return bool(location.wildcard_channel_prefix) and name.startswith(location.wildcard_channel_prefix)


def _callback(request: Request) -> bytes:
    name = request.parameter("callback") if b"callback=" in request.target else None
    if name is not None and not _CALLBACK.fullmatch(name):
        raise Problem("bad_parameter", "The callback must be a plain name.")
    return (name or "").encode()


def _padding(located: Here) -> Padding | None:
    paddings = located.location.padding_by_user_agent
    agent = located.fill(located.location.user_agent) if paddings else ""
    return next((each for each in paddings if agent and each.agent.search(agent)), None)
