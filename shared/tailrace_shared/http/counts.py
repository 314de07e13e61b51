"""The route that counts channels' messages, which the edge and the writer both serve."""

from collections.abc import Callable, Coroutine
from typing import Any

from msgspec import Struct
from werkzeug.http import parse_etags

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.describe import describe

from .request import Request
from .response import Response

MOST_CHANNELS = 100
# Private, because a token may decide who gets the answer.
_REVALIDATE = b'etag: "%b"\r\ncache-control: private, no-cache\r\naccess-control-expose-headers: etag\r\n'
_JSON = b"content-type: application/json\r\nx-content-type-options: nosniff\r\n"


class Counts(Struct):
    _log: Log

    def answer(self, request: Request, rule_of: Callable[[str], Rule]) -> Coroutine[Any, Any, Response]:
        """`rule_of` refuses a channel that the caller may not read. It is called before anything waits."""
        channels = list(dict.fromkeys(request.channels()))
        if len(channels) > MOST_CHANNELS:
            detail = f"a request may count {MOST_CHANNELS} channels, and this names {len(channels)}"
            raise Problem("too_many_channels", detail)
        return self._count(request, {channel.encode(): rule_of(channel) for channel in channels})

    async def _count(self, request: Request, rules: dict[bytes, Rule]) -> Response:
        found = await describe(self._log, rules)
        body = jsontext.encode({"counts": {channel.decode(): found[channel].messages for channel in rules}})
        tag = digest(body)
        if parse_etags(request.headers.get(b"if-none-match", b"").decode("latin-1")).contains_weak(
            tag.decode()
        ):
            return Response(304, b"", _REVALIDATE % tag)
        return Response(200, body, _JSON + _REVALIDATE % tag)
