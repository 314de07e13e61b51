"""The push stream module's publisher and statistics locations."""

import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.http import codings
from tailrace_shared.http.locations import Located
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.push_stream.answers import EXPIRED, allow_origins, refused
from tailrace_shared.http.push_stream.channels import ALL, channels, named
from tailrace_shared.http.push_stream.info import Facts, Format, format_for
from tailrace_shared.http.push_stream.posts import posted
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.problems import Problem

from . import gate
from .channels import Channels
from .listing import Lister, Listing, Scope

DELETION_TEXT_BYTES = 64 * 1024
_Located = Located[PushStreamLocation]


class PushStream(Struct):
    _channels: Channels
    _lister: Lister
    _proxies: Proxies
    _started: float = field(default_factory=time.monotonic)

    def admit(self, located: _Located) -> Route | Response:
        request, location = located.request, located.location
        gate.admit(located, self._channels.in_force.settings.secrets, self._proxies)
        methods = b"GET"
        if location.role == "publisher":
            methods += b", POST, PUT, DELETE" if location.admin else b", POST, PUT"
            allow_origins(located, methods)
            if request.method == b"OPTIONS":
                return Response(200, b"", EXPIRED)
        if request.method not in methods.split(b", "):
            return Response(405, b"", b"%ballow: %b\r\n" % (EXPIRED, methods))
        if location.role == "statistics":
            return Route(request.method, request.path, partial(_explained, self._statistics, located))
        try:
            names = self._names(located)
            most = self._channels.most_bytes(names)
        except Problem as problem:
            return refused(problem)
        if request.method == b"DELETE":
            most = DELETION_TEXT_BYTES
        handle = partial(_explained, partial(self._publisher, names, most), located)
        return Route(request.method, request.path, handle, lambda _: min(most, location.client_max_body_size))

    def _names(self, located: _Located) -> list[str]:
        return list(channels(located, self._channels.in_force.settings.limits.channels_per_connection))

    async def _publisher(self, names: list[str], most: int, located: _Located) -> Response:
        request = located.request
        if request.method == b"GET":
            return await self._info(located, await self._channels.describe(located, names))
        if request.method == b"DELETE":
            body = codings.decoded(request.headers.get(codings.HEADER, b""), request.body, most)
            if not any(each.exists for each in await self._channels.delete(located, names, body)):
                return Response(404, b"", EXPIRED)
            return Response(200, b"", EXPIRED + b"x-nginx-pushstream-explain: Channel deleted.\r\n")
        infos = await self._channels.publish(located, names, posted(request, most))
        if not located.location.channel_info_on_publish:
            return Response(200, b"", EXPIRED)
        return await self._info(located, infos)

    async def _info(self, located: _Located, infos: Sequence[ChannelInfo]) -> Response:
        infos = [each for each in infos if each.exists]
        if len(infos) < 2:
            return _format(located).one(infos[0]) if infos else Response(404, b"", EXPIRED)
        return _format(located).several(self._head(await self._lister.glance(_scope(located))), infos)

    async def _statistics(self, located: _Located) -> Response:
        scope = _scope(located)
        if not _has_id(located):
            return self._summary(located, await self._lister.take(scope))
        if (prefix := _prefix_asked(located, scope)) is None:
            rules, names = self._channels.in_force.settings.rules, self._names(located)
            known = [name for name in names if rules.covers(name)]
            return await self._info(located, await self._channels.describe(located, known))
        listing = await self._lister.take(replace(scope, listed=prefix))
        return _marked(_format(located).several(self._head(listing), listing.infos), listing)

    def _head(self, listing: Listing, **more: int) -> Facts:
        return {
            "hostname": socket.gethostname(),
            "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime()),
            "channels": listing.channels,
            "wildcard_channels": listing.wildcard_channels,
            **more,
            "uptime": int(time.monotonic() - self._started),
        }

    def _summary(self, located: _Located, listing: Listing) -> Response:
        head = self._head(
            listing,
            published_messages=listing.published,
            stored_messages=listing.stored,
            messages_in_trash=0,
            channels_in_delete=0,
            channels_in_trash=0,
            subscribers=sum(each.connections for each in listing.workers),
        )
        workers: list[Facts] = [
            {"pid": str(each.pid), "subscribers": each.connections, "uptime": each.uptime}
            for each in sorted(listing.workers, key=lambda each: each.pid)
        ]
        return _marked(_format(located).summary(head, workers), listing)


async def _explained(
    answer: Callable[[_Located], Awaitable[Response]], located: _Located, _: Request
) -> Response:
    try:
        return await answer(located)
    except Problem as problem:
        return refused(problem)


def _format(located: _Located) -> Format:
    return format_for(located.request.headers.get(b"accept", b""))


def _marked(response: Response, listing: Listing) -> Response:
    if not listing.whole:
        response.headers += b"x-nginx-pushstream-explain: There are too many channels to cover them all.\r\n"
    return response


def _id_at(template: Template) -> int | None:
    """The last variable is the ID. What surrounds it, such as a site's prefix, bounds what is listed."""
    return max((at for at, part in enumerate(template) if not isinstance(part, str)), default=None)


def _has_id(located: _Located) -> bool:
    templates = located.location.channel
    return any(
        (at := _id_at(each)) is None or located.fill(each[at : at + 1]).strip("/") for each in templates
    )


def _scope(located: _Located) -> Scope:
    patterns = [
        located.fill(each if (at := _id_at(each)) is None else (*each[:at], "*", *each[at + 1 :]))
        for each in located.location.channel
    ]
    return Scope(tuple("/".join(patterns).split("/")), located.location.wildcard_channel_prefix)


def _prefix_asked(located: _Located, scope: Scope) -> str | None:
    """The first `prefix*` or ALL among the IDs decides, and what follows a `*` is ignored."""
    for name in named(located):
        if "*" in name:
            return name.partition("*")[0]
        if any(name == pattern.replace("*", ALL) for pattern in scope.patterns if "*" in pattern):
            return ""
    return None
