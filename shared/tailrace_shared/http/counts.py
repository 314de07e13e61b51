"""The route that counts channels' messages, which the edge and the writer both serve."""

from collections.abc import Callable

from msgspec import Struct

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.describe import describe

from .documents import Document
from .request import Request
from .response import Outcome, Pending, Response

MOST_CHANNELS = 100


class Counts(Struct):
    _log: Log

    def answer(self, request: Request, rule_of: Callable[[str], Rule]) -> Outcome:
        """`rule_of` refuses a channel that the caller may not read. It is called before anything waits."""
        channels = list(dict.fromkeys(request.channels()))
        if len(channels) > MOST_CHANNELS:
            detail = f"a request may count {MOST_CHANNELS} channels, and this names {len(channels)}"
            raise Problem("too_many_channels", detail)
        return self._count(request, {channel.encode(): rule_of(channel) for channel in channels})

    async def _count(self, request: Request, rules: dict[bytes, Rule]) -> Response | Pending:
        found = await describe(self._log, rules)
        body = jsontext.encode({"counts": {channel.decode(): found[channel].messages for channel in rules}})
        return Document([body]).answer(request)
