"""Publishing at an edge's locations. Each call is a client's, which the writer judges."""

from collections.abc import Coroutine, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tailrace_shared.config.locations.changes import Lineage
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.locations import Located
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.relayed import HEADER, Relayed, name_of
from tailrace_shared.http.routes import too_large
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.verbatim import Verbatim

from .forwarder import Forwarder, writer_seconds


class LocationPosts(Struct):
    """An edge's `Publisher`."""

    in_force: InForce
    _forwarder: Forwarder
    _proxies: Proxies
    _lineage: Lineage

    def most_bytes(self, channels: Sequence[str]) -> int:
        return min([self.in_force.settings.rules.of(channel).post_bytes for channel in channels])

    async def publish(
        self, located: Located[Any], channels: Sequence[str], message: Verbatim
    ) -> list[ChannelInfo]:
        if len(message.body) > (most := self.most_bytes(channels)):
            raise too_large(most)
        if any(self.in_force.settings.rules.of(channel).rate_limit for channel in channels):
            self._proxies.counted(located.client)
        return await self._relay("publish", located, channels, message)

    async def describe(self, located: Located[Any], channels: Sequence[str]) -> list[ChannelInfo]:
        return await self._relay("describe", located, channels)

    async def delete(self, located: Located[Any], channels: Sequence[str]) -> list[ChannelInfo]:
        return await self._relay("delete", located, channels)

    def start(self, work: Coroutine[None, None, None]) -> None:
        self._forwarder.start(work)

    async def _relay(
        self,
        action: Literal["publish", "describe", "delete"],
        located: Located[Any],
        channels: Sequence[str],
        message: Verbatim | None = None,
    ) -> list[ChannelInfo]:
        location = self._lineage.heirs.get(located.location, located.location)  # a socket outlasts a reload
        relayed = Relayed(action, name_of(location), list(channels), located.client, message)
        headers = {HEADER: b"1", b"content-type": b"application/msgpack"}
        if traceparent := located.request.headers.get(b"traceparent"):
            headers[b"traceparent"] = traceparent
        seconds = max([writer_seconds(self.in_force.settings.rules.of(channel)) for channel in channels])
        body = msgspec.msgpack.encode(relayed)
        try:
            return (await self._forwarder.call({}, headers, body, seconds, list[ChannelInfo]))[1]
        finally:
            for channel in () if action == "describe" else channels:
                self._forwarder.wrote(channel)
