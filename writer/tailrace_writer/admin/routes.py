"""Reading history and counts, and /v1/channels, for holders of the API key."""

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.http import presence
from tailrace_shared.http.author import not_a_post
from tailrace_shared.http.counts import Counts
from tailrace_shared.http.history import History
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Outcome, Pending, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.names import check_key
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.subscriber_count import count_subscribers
from tailrace_writer.publish.routes import is_edge

from .parameters import refuse_other_parameters


class Admin(Struct):
    in_force: InForce
    log: Log
    moderator: Moderator
    pages: History
    directory: Directory

    def admit(self, request: Request) -> int:
        if is_edge(request, self.in_force.settings.secrets):
            raise not_a_post()
        return 0

    async def history(self, request: Request) -> Response | Pending:
        return await self.pages.read(request, *await self._channel(request))

    def counts(self, request: Request) -> Outcome:
        return Counts(self.log).answer(request, self.in_force.settings.rules.for_backend)

    def presence(self, request: Request) -> Outcome:
        channel = request.channel()
        return presence.answer(self.directory, channel, self.in_force.settings.rules.of(channel), True)

    async def erase(self, request: Request) -> Response:
        refuse_other_parameters(request, "channel")
        (channel, rule), key = await self._channel(request), request.idempotency_key()
        await self.moderator.erase(channel.encode(), rule, key and check_key(key))
        return Response(204, b"", NO_STORE)

    async def describe(self, request: Request) -> Response:
        channel, rule = await self._channel(request)
        messages, last_id, _ = await self.moderator.describe(channel.encode(), rule)
        subscribers = await count_subscribers(self.log, channel.encode())
        facts = {"channel": channel, "messages": messages, "last_id": last_id, "subscribers": subscribers}
        return Response(200, jsontext.encode(facts))

    async def _channel(self, request: Request) -> tuple[str, Rule]:
        channel = request.channel()
        return channel, await self.moderator.rule_of(self.in_force.settings.rules, channel)


def admin_routes(admin: Admin) -> list[Route]:
    return [
        Route(b"GET", b"/v1/history", admin.history, admit=admin.admit),
        Route(b"GET", b"/v1/counts", admin.counts, admit=admin.admit),
        Route(b"GET", b"/v1/presence", admin.presence, admit=admin.admit),
        Route(b"DELETE", b"/v1/channels", admin.erase, admit=admin.admit),
    ]
