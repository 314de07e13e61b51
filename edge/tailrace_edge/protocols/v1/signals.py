"""A client's signal, by HTTP or as a WebSocket's command."""

import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING

from tailrace_edge.protocols.services import Services
from tailrace_shared.config.rules import Rate, Rule
from tailrace_shared.http import bodies
from tailrace_shared.http.author import Author
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Outcome, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.http.signals import accepted, signal_in
from tailrace_shared.model import signals
from tailrace_shared.model.problems import NotYet
from tailrace_shared.streams.signals.sender import too_many

from . import commands

if TYPE_CHECKING:
    from .websocket import WebSocket


def signal_route(services: Services) -> Route:
    def judge(request: Request) -> tuple[Rule, Author]:
        access, address = services.access, services.proxies.client(request)
        return access.to_signal(
            request.channel(), request.parameter("event"), access.credential(request), address
        )

    def admit(request: Request) -> int:
        with suppress(NotYet):  # `handle` then waits for the token's keys
            judge(request)
        return signals.SIGNAL_BYTES

    def handle(request: Request) -> Outcome:
        rule, author = judge(request)  # again, since the body may have taken long
        if author.sender is None and rule.signal_rate is not None:
            services.proxies.counted(author.address)
        return send(
            signal_in(request, author.sender, author.info, services.in_force.settings.limits), rule, author
        )

    async def send(signal: signals.Signal, rule: Rule, author: Author) -> Response:
        counter = author.counter(b"signals\n" + rule.match.encode())
        await services.signals.sender.send(signal, rule, author.sender or "", counter)
        return accepted(signal.channel.decode())

    return Route(b"POST", b"/v1/signal", handle, admit=admit)


def sending(socket: "WebSocket", command: commands.Signal) -> Coroutine[None, None, None]:
    """Raises at once for what the edge can judge alone."""
    services = socket.services
    rule, author = services.access.to_signal(
        command.channel, command.event, socket.credential, socket.address
    )
    kind, body = bodies.from_value(bytes(command.data), command.encoding, services.in_force.settings.limits)
    signal = signals.signal(command.channel, command.event, author.sender, author.info, kind, body)
    signal.origin = services.signals.origin_of(socket)
    if rule.signal_rate is not None:
        _count(socket, rule.match, rule.signal_rate)
    return services.signals.sender.send(signal, rule, author.sender or "")


def _count(socket: "WebSocket", match: str, rate: Rate) -> None:
    """As rate.lua does."""
    if not hasattr(socket, "signalled"):
        socket.signalled = {}
    now, period = time.monotonic(), rate.per / 1000
    whole_at = max(socket.signalled.get(match, now), now) + period / rate.count
    if (wait := whole_at - period - now) > 0.001:
        raise too_many(rate, wait)
    socket.signalled[match] = whole_at
