"""What locations do to channels: publish to them, describe them and delete them."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from msgspec import Struct, field

from tailrace_shared.config.settings import InForce
from tailrace_shared.http import bodies
from tailrace_shared.http.locations import Located
from tailrace_shared.http.routes import as_problem
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.positions import parse_position
from tailrace_shared.model.verbatim import Verbatim
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.moderation.survey import stored_info
from tailrace_shared.streams.surveys import Round, Surveyor
from tailrace_shared.telemetry import tracing
from tailrace_writer.publish.routes import Storing, Trace


class Channels(Struct):
    """The writer's `Publisher`."""

    in_force: InForce
    log: Log
    storing: Storing
    moderator: Moderator
    surveyor: Surveyor
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def most_bytes(self, channels: Sequence[str]) -> int:
        settings = self.in_force.settings
        for channel in channels:
            settings.rules.of(channel)
        return settings.limits.message_bytes

    def start(self, work: Coroutine[None, None, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    async def publish(
        self, located: Located[Any], channels: Sequence[str], message: Verbatim
    ) -> list[ChannelInfo]:
        appends = self.prepare(channels, message, located.location.store_messages)
        if tracing.tracer is None:
            return await self.store(appends, None)
        trace, status = tracing.Publishing(tracing.tracer, located.request.headers, channels[0]), 200
        try:
            return await self.store(appends, trace)
        except Exception as error:
            problem = as_problem(error)
            status = problem.status
            raise problem from None
        finally:
            trace.end(status)

    def prepare(self, channels: Sequence[str], message: Verbatim, stored: bool) -> list[Append]:
        settings = self.in_force.settings
        record = bodies.to_record(message, settings.limits)
        return [
            Append(channel.encode(), settings.rules.of(channel), record, counted=True, unstored=not stored)
            for channel in channels
        ]

    async def store(self, appends: Sequence[Append], trace: Trace) -> list[ChannelInfo]:
        names = [append.channel.decode() for append in appends]
        counted = await self.surveyor.count(names, exact=False)  # first, since the message ends long polls
        await self.storing.store(appends, trace)
        infos = []
        for name, append in zip(names, appends, strict=True):
            if append.problem is not None:
                raise append.problem.with_traceback(None)  # many may share one
            infos.append(ChannelInfo(name, append.retained, parse_position(append.id.decode()), True))
        return self._with_subscribers(infos, counted)

    async def describe(self, located: Located[Any] | None, channels: Sequence[str]) -> list[ChannelInfo]:
        """Without `located` it is for a client, who must not set every edge to work at any rate it likes."""
        return (await self._describe(channels, exact=located is not None))[0]

    async def delete(
        self, located: Located[Any] | None, channels: Sequence[str], text: bytes = b""
    ) -> list[ChannelInfo]:
        """A channel with no messages is erased too if it may have subscribers: that is what ends them."""
        infos, counted = await self._describe(channels, exact=True, to_erase=True)
        for info in infos:
            held = info.channel in counted.counts or not counted.unanimous
            if held or info.head is not None:
                rule = self.in_force.settings.rules.of(info.channel)
                await self.moderator.erase(info.channel.encode(), rule, None, held, text)
        return infos

    async def _describe(
        self, channels: Sequence[str], exact: bool, to_erase: bool = False
    ) -> tuple[list[ChannelInfo], Round]:
        """An erasure needs nothing of the blob store, so its report must not either."""
        infos = await stored_info(self.log, self.in_force.settings.rules, channels, may_overcount=to_erase)
        counted = await self.surveyor.count(channels, exact)
        return self._with_subscribers(infos, counted), counted

    def _with_subscribers(self, infos: list[ChannelInfo], counted: Round) -> list[ChannelInfo]:
        for info in infos:
            info.subscribers = counted.counts.get(info.channel, 0)
            info.requested = self.surveyor.seconds_since_seen(info.channel)
        return infos
