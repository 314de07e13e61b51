"""POST /v1/signal: a backend's signal, which may have any name and speak for any sender."""

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.http.author import not_a_post
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.http.signals import accepted, signal_in
from tailrace_shared.model.signals import SIGNAL_BYTES
from tailrace_shared.streams.signals.sender import SignalSender

from .routes import is_edge
from .single import parse_info


class Signalling(Struct):
    in_force: InForce
    sender: SignalSender

    def admit(self, request: Request) -> int:
        if is_edge(request, self.in_force.settings.secrets):
            raise not_a_post()
        return SIGNAL_BYTES

    async def signal(self, request: Request) -> Response:
        settings, channel = self.in_force.settings, request.channel()
        rule = settings.rules.of(channel)
        info = parse_info(text, settings.limits) if (text := request.parameter("info")) else None
        await self.sender.send(
            signal_in(request, request.parameter("sender"), info, settings.limits), rule, None
        )
        return accepted(channel)


def signal_routes(signalling: Signalling) -> list[Route]:
    return [Route(b"POST", b"/v1/signal", signalling.signal, admit=signalling.admit)]
