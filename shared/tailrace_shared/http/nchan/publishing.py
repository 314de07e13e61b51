"""Nchan's publishers, by HTTP and WebSocket: the same at the writer's locations and at an edge's."""

import asyncio
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http import codings
from tailrace_shared.http.locations import Located
from tailrace_shared.http.publishers import FrameQueue, Publisher
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route, too_large
from tailrace_shared.http.stream import Sink
from tailrace_shared.http.websocket.frames import PING_FRAME, close_frame, frame
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.verbatim import Verbatim

from . import application
from .answers import refused
from .channels import channels
from .info import format_for
from .subprotocol import META_LINE, offers_meta

_METHODS = (b"GET", b"HEAD", b"POST", b"PUT", b"DELETE")


class _Target(Struct):
    """Where one request, or one socket, publishes."""

    located: Located[NchanLocation]
    publisher: Publisher
    channels: Sequence[str]
    most: int  # bytes in a message

    @classmethod
    def of(cls, located: Located[NchanLocation], publisher: Publisher, transport: str) -> "_Target":
        location = located.location
        if not location.publishes_by(transport):
            raise Problem("forbidden", f"this location has no publishers by {transport}")
        names = channels(located, publisher.in_force.settings, publishing=True)
        if location.authorize_url or location.publisher_upstream_url:
            located = application.described(located, publisher=transport)
            if transport == "websocket":  # to Nchan, such a publisher is a subscriber too
                located.own = {**located.own, "nchan_subscriber_type": transport}
        return cls(located, publisher, names, publisher.most_bytes(names))

    def info(self, infos: Sequence[ChannelInfo], status: int) -> Response:
        format = format_for(self.located.request.headers.get(b"accept", b""))
        return Response(status, format.of(infos), format.headers)

    async def publish(self, message: Verbatim) -> list[ChannelInfo] | None:
        """None if the application has dropped the message."""
        located, location = self.located, self.located.location
        if len(message.body) > self.most:
            raise too_large(self.most)
        if url := location.publisher_upstream_url:
            headers = location.publisher_upstream_headers
            answer = await application.call(located, url, headers, message.body, self.most)
            if answer.status == 204:
                return None
            if answer.status in (200, 201, 202):
                message = replace(message, body=answer.body)
                if not located.request.websocket:
                    types = (value for name, value in answer.headers.raw if name.lower() == b"content-type")
                    message = replace(message, content_type=next(types, b""))
            elif answer.status != 304:
                raise Problem("forbidden", f"publisher_upstream_url answered {answer.status}")
        return await self.publisher.publish(located, self.channels, message)


def route(located: Located[NchanLocation], publisher: Publisher) -> Route | Response:
    """For a request that is no WebSocket and no OPTIONS, and whose origin has been admitted."""
    request = located.request
    try:
        if request.method not in _METHODS:
            raise Problem("forbidden", "a publisher's method is GET, POST, PUT or DELETE")
        target = _Target.of(located, publisher, "http")
    except Problem as problem:
        return refused(problem)
    most = min(target.most, located.location.client_max_body_size)
    return Route(request.method, request.path, partial(_answer, target), lambda _: most)


async def _answer(target: _Target, request: Request) -> Response:
    located, publisher = target.located, target.publisher
    if located.location.authorize_url and (refusal := await application.authorize(located)):
        return refusal
    try:
        if request.method in (b"POST", b"PUT"):
            if (infos := await target.publish(_message(target, request))) is None:
                return Response(204, b"", b"")
            delivered = any(each.subscribers and not each.held for each in infos)
            return target.info(infos, 201 if delivered else 202)
        ask = publisher.delete if request.method == b"DELETE" else publisher.describe
        infos = await ask(located, target.channels)
    except Problem as problem:
        return refused(problem)
    return target.info(infos, 200) if any(each.exists for each in infos) else Response(404, b"", b"")


def _message(target: _Target, request: Request) -> Verbatim:
    body = request.body
    if coding := request.headers.pop(codings.HEADER, None):  # no subscriber would be told of the coding
        body = codings.decoded(coding, body, target.most)
    event = target.located.location.eventsource_event or request.header(b"x-eventsource-event")
    return Verbatim(request.headers.get(b"content-type", b""), body, event)


def frames(located: Located[NchanLocation], publisher: Publisher, sink: Sink, reply: bool) -> FrameQueue:
    """What publishes a WebSocket's messages. With `reply`, each is answered with channel info."""
    target: _Target | None = None
    content_type = located.request.headers.get(b"content-type", b"")

    async def send(body: bytes, binary: bool) -> None:
        nonlocal target
        target = target or _Target.of(located, publisher, "websocket")
        infos = await target.publish(Verbatim(b"application/octet-stream" if binary else content_type, body))
        if reply and infos is not None:
            sink.write(frame(target.info(infos, 200).body))

    return FrameQueue(publisher, sink, send, _close_frame)


def _close_frame(problem: Problem) -> bytes:
    status = problem.status
    code = 1011 if status >= 500 else 1009 if status == 413 else 1008
    phrase = f"{status} {HTTPStatus(status).phrase}"
    return close_frame(code, phrase if status == 403 else f"{phrase}: {problem.detail}")


class Socket:
    """A WebSocket that only publishes. It is in `everyone`, with its `ticket`, while it is open."""

    def __init__(
        self,
        located: Located[NchanLocation],
        publisher: Publisher,
        everyone: dict[FrameQueue, Any] | None = None,
        ticket: object = None,
    ) -> None:
        self._located = _Target.of(located, publisher, "websocket").located
        self._publisher = publisher
        self._timer: asyncio.TimerHandle | None = None
        self._everyone, self._ticket = {} if everyone is None else everyone, ticket
        self.headers = META_LINE if offers_meta(located.request) else b""

    async def authorized(self, _: Request) -> "Socket | Response":
        """A route's handler."""
        located = self._located
        return (await application.authorize(located) if located.location.authorize_url else None) or self

    def attach(self, sink: Sink, chunked: bool) -> None:
        self._sink, self._frames = sink, frames(self._located, self._publisher, sink, reply=True)
        self._everyone[self._frames] = self._ticket
        self._ping_after(b"")  # the handshake goes out with the first write

    def _ping_after(self, data: bytes) -> None:
        self._sink.write(data)
        if (interval := self._located.location.websocket_ping_interval) and not self._sink.ending:
            self._timer = asyncio.get_running_loop().call_later(interval / 1000, self._ping_after, PING_FRAME)

    def received(self, message: bytes, binary: bool) -> None:
        heartbeat = self._located.location.websocket_client_heartbeat
        if heartbeat and message == heartbeat[0].encode():
            self._sink.write(frame(heartbeat[1].encode()))
        else:
            self._frames.put(message, binary)

    def pinged(self, pong: bytes) -> None:
        self._sink.write(pong)

    def writable(self) -> None:
        """Replies are small, and the sink's own limits close a client that never reads them."""

    def closed(self, reason: str) -> None:
        self._everyone.pop(self._frames, None)
        if self._timer is not None:
            self._timer.cancel()
