"""What an edge passes on from a pubsub location: checked against our own config, and judged as a post."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import compress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.http.author import Author, check_client_event
from tailrace_shared.http.relayed import Relayed, name_of
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import too_large
from tailrace_shared.model import jsontext
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.names import chosen
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.verbatim import Verbatim
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.append.posts import needs_judging
from tailrace_writer.posts.filters import Question, judge
from tailrace_writer.posts.rate_limit import rate_limited
from tailrace_writer.publish.routes import Trace

from .channels import Channels

_RELAYED = msgspec.msgpack.Decoder(Relayed)
_Open = NchanLocation | PushStreamLocation


class Relay(Struct):
    channels: Channels

    async def answer(self, request: Request, trace: Trace) -> Response:
        try:
            relayed = _RELAYED.decode(request.body)
        except msgspec.DecodeError as error:
            raise Problem("bad_request", f"this is not what an edge passes on: {error}") from None
        location, author = self._location(relayed), Author(relayed.address)
        if relayed.action == "describe":
            infos = await self.channels.describe(None, relayed.channels)
        else:
            async with AsyncExitStack() as counted:
                infos = await self._change(relayed, location, author, counted, trace)
        return Response(200, jsontext.encode(infos))

    async def _change(
        self, relayed: Relayed, location: _Open, author: Author, counted: AsyncExitStack, trace: Trace
    ) -> list[ChannelInfo]:
        channels, settings = self.channels, self.channels.in_force.settings
        message = relayed.message or Verbatim(None, b"")
        posts = self._posts(location, relayed.channels, message) if relayed.action == "publish" else []
        for post in posts:
            if len(posts) > 1 or post.rule.rate_limit or post.rule.filter_url:
                await needs_judging(channels.log, post)  # raises for a lock
            await channels.storing.appender.require_room(post)
        for name in relayed.channels:
            await counted.enter_async_context(rate_limited(channels.log, settings.rules.of(name), author))
        if not posts:
            return await channels.delete(None, relayed.channels)
        # All are judged before any is stored, so that a refusal means that no channel has the message.
        asked = (judge(settings, post, Question.of(post, author, message.event, None)) for post in posts)
        verdicts = await asyncio.gather(*asked) if any(post.rule.filter_url for post in posts) else []
        if all(verdicts):
            return await channels.store(posts, trace)
        infos, passed = await channels.describe(None, relayed.channels), list(compress(posts, verdicts))
        stored = iter(await channels.store(passed, trace) if passed else ())
        return [
            next(stored) if verdict else replace(info, held=True)
            for info, verdict in zip(infos, verdicts, strict=True)
        ]

    def _posts(self, location: _Open, names: Sequence[str], message: Verbatim) -> list[Append]:
        posts = self.channels.prepare(names, message, location.store_messages)
        is_ours = isinstance(location, NchanLocation) and message.event == location.eventsource_event
        for name, post in zip(names, posts, strict=True):
            if len(message.body) > post.rule.post_bytes:
                raise too_large(post.rule.post_bytes)
            if not is_ours:
                check_client_event(name, post.rule, message.event)
            post.from_client = True
        return posts

    def _location(self, relayed: Relayed) -> _Open:
        """So that an edge's key opens no more than the config opens to every client."""
        settings, names = self.channels.in_force.settings, relayed.channels
        location = next((each for each in settings.locations if name_of(each) == relayed.location), None)
        if not isinstance(location, _Open) or not _takes(location, relayed.action):
            raise Problem(
                "forbidden", f"the writer's config lets no client {relayed.action} at this location"
            )
        if not 0 < len(names) <= (most := settings.limits.channels_per_connection):
            raise Problem("too_many_channels", f"a request may name from 1 to {most} channels")
        patterns = _patterns(location)
        for name in names:
            if not chosen(patterns, name):
                raise Problem(
                    "forbidden", f"in the writer's config, this location cannot name {quoted(name)}"
                )
        return location


def _takes(location: _Open, action: str) -> bool:
    if not location.on_edge:
        return False
    if isinstance(location, PushStreamLocation):
        return action == "publish" and (location.role == "pubsub" or location.websocket_allow_publish)
    if action == "delete" and not location.admin:
        return False
    return location.publishes_by("http") or (action == "publish" and location.publishes_by("websocket"))


def _patterns(location: _Open) -> list[str]:
    """All that the location's publishers can name fits one of these."""
    if isinstance(location, PushStreamLocation):
        return re.split(r"(?:\.b[0-9]+)?(?:/|\Z)", "/".join(map(_pattern, location.channel)))
    ids = list(map(_pattern, location.publisher_channel_id or location.channel))
    group = _pattern(location.channel_group)
    grouped = [f"{group}/{each}" for each in ids]  # without a group, an ID may have a slash put in front
    return grouped if group.strip("*") else [*ids, *grouped]


def _pattern(template: Template) -> str:
    return "".join([part if isinstance(part, str) else "*" for part in template])
