"""What a request at an Nchan location is, and what must be checked before it subscribes."""

import re

from msgspec import Struct

from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.admission import FEW_PARAMETERS
from tailrace_shared.http.locations import Located
from tailrace_shared.http.nchan import application, cors, publishing
from tailrace_shared.http.nchan.answers import refused
from tailrace_shared.http.nchan.channels import channels
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Outcome, Pending, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.http.stream import Stream
from tailrace_shared.model.problems import Problem, quoted

from . import formats, websocket
from .handshakes import Handshake
from .http_streams import EventStream, MultipartStream
from .poll import Poll, answers_at
from .starts import starts
from .streams import NchanStream
from .visit import Visit

_TAKES_CHUNKS = re.compile(rb"\bchunked\b(?!\s*;\s*q=0(\.0*)?\s*(,|\Z))", re.IGNORECASE).search
_POLLS = ("longpoll", "intervalpoll")
_SUBSCRIBER_TYPES = {"chunked": "http-chunked", "multipart-mixed": "http-multipart"}


def admit(services: Services, located: Located[NchanLocation]) -> Route | Response:
    request = located.request
    try:
        cors.admit_origin(located, services.origins)
        if request.method == b"GET" and (transport := _transport(located.location, request)):
            return Route(b"GET", request.path, _Subscription.of(services, located, transport).answer)
        if request.method == b"OPTIONS":
            return cors.options(located)
        if not request.websocket and located.location.publishes_by("http"):
            return publishing.route(located, services.publisher)
        raise Problem("forbidden", "none of this location's transports takes the request")
    except Problem as problem:
        return refused(problem)


def _transport(location: NchanLocation, request: Request) -> str | None:
    """The first that fits, in Nchan's order."""
    allowed = location.transports
    if request.websocket:
        return "websocket" if "websocket" in allowed or location.publishes_by("websocket") else None
    accept = request.headers.get(b"accept", b"")
    if "eventsource" in allowed and b"text/event-stream" in accept:
        return "eventsource"
    if b"te" in request.headers and "chunked" in allowed and _TAKES_CHUNKS(request.headers[b"te"]):
        return "chunked"
    if "multipart-mixed" in allowed and b"multipart/mixed" in accept:
        return "multipart-mixed"
    for transport in ("intervalpoll", "http-raw-stream", "longpoll"):
        if transport in allowed:
            return transport
    return None


class _Subscription(Struct):
    """One that a request asks for."""

    services: Services
    located: Located[NchanLocation]
    transport: str
    wants: list[Want]
    id: str  # as the request gave it

    @classmethod
    def of(cls, services: Services, located: Located[NchanLocation], transport: str) -> "_Subscription":
        settings = services.in_force.settings
        if transport not in located.location.transports:  # a WebSocket that only publishes
            services.publisher.most_bytes(channels(located, settings, publishing=True))
            return cls(services, located, transport, [], "")
        names = channels(located, settings, publishing=False)
        places, id = starts(located, len(names))
        wants = list(zip(names, map(settings.rules.of, names), places, strict=True))
        return cls(services, located, transport, wants, id)

    def answer(self, request: Request) -> Outcome:
        location = self.located.location
        if self.transport in _POLLS:
            request.cors = answers_at(location).usual_lines(request.cors)
        if location.authorize_url or location.subscribe_existing_channels_only:
            return self._check()
        return self._enter()

    async def _check(self) -> Response | Pending | Stream:
        location = self.located.location
        if location.authorize_url and (refusal := await application.authorize(self._described())):
            return refusal
        try:
            if location.subscribe_existing_channels_only:
                await self._require_existing()
        except Problem as problem:
            return refused(problem)
        return self._enter()

    async def _require_existing(self) -> None:
        """As Nchan means it: each channel has a subscriber or a message."""
        has_subscriber = self.services.registry.has_live_subscriber
        unheld = [channel for channel, _, _ in self.wants if not has_subscriber(channel.encode())]
        if missing := await self.services.history.empty(unheld):
            raise Problem("forbidden", f"the channel {quoted(missing[0])} does not exist")

    def _described(self) -> Located[NchanLocation]:
        if not self.wants:
            return application.described(self.located, publisher="websocket")
        kind = _SUBSCRIBER_TYPES.get(self.transport, self.transport)
        return application.described(self.located, subscriber=kind, message_id=self.id)

    def _enter(self) -> Response | Pending | Stream:
        if len(self.wants) > FEW_PARAMETERS:
            return self.services.admission.enter(self._open, len(self.wants))
        return self._open()

    def _open(self) -> Response | Pending | Stream:
        location, registry = self.located.location, self.services.registry
        for channel, _, _ in self.wants if (most := location.max_channel_subscribers) else ():
            if registry.subscribers_of(channel.encode()) >= most:
                return refused(Problem("forbidden", f"{quoted(channel)} has its limit of {most} subscribers"))
        if self.transport not in _POLLS:
            stream = self._stream()
            stream.addresses = self.located.addresses
            return stream
        return Poll(registry, self.wants, location, waits=self.transport == "longpoll").answer

    def _stream(self) -> NchanStream:
        located, services, wants = self.located, self.services, self.wants
        location, visit = located.location, None
        publishes = self.transport == "websocket" and location.publishes_by("websocket")
        handshake = Handshake.of(located) if publishes and wants else None
        if location.subscribe_url or location.unsubscribe_url or (publishes and handshake is None):
            visit = Visit(self._described(), services.forwarder)
        if self.transport == "websocket":
            return websocket.kind_for(located)(services, wants, located, visit, handshake)
        if self.transport == "chunked":
            return NchanStream(services.registry, wants, location, formats.raw(""), visit)
        located.request.takes_chunks = False  # Nchan's clients may read these straight from the socket
        if self.transport == "eventsource":
            wire = formats.eventsource(location.eventsource_event)
            return EventStream(services.registry, wants, location, wire, visit)
        if self.transport == "multipart-mixed":
            parts = formats.multipart(location.subscriber_compound_etag_message_id)
            return MultipartStream(services.registry, wants, location, parts, visit)
        raw = formats.raw(location.subscriber_http_raw_stream_separator)
        return NchanStream(services.registry, wants, location, raw, visit)
