"""A client's post, passed on by an edge: the rate limit, then the filter, then the log."""

import math
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import IPv6Address, ip_address, ip_network

from tailrace_shared.config.rules import Rule
from tailrace_shared.http.poster import Poster
from tailrace_shared.http.response import Response
from tailrace_shared.model import records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.append.appender import Append, Appender
from tailrace_shared.streams.append.rates import give_back_turn, is_stored, wait_for_turn
from tailrace_shared.streams.log import Log
from tailrace_writer.publish.single import answer, prepare
from tailrace_writer.publish.storing import Storing

from .filters import Filters


class Posts:
    def __init__(self, log: Log, appender: Appender, filters: Filters) -> None:
        self._log = log
        self._appender = appender
        self._filters = filters

    async def accept(
        self,
        storing: Storing,
        channel: str,
        rule: Rule,
        poster: Poster,
        kind: bytes,
        body: bytes,
        event: str | None,
        key: str | None,
    ) -> Response:
        append = prepare(channel, rule, kind, body, event, poster.sender, poster.info, key)
        append.from_client = True
        if append.key and poster.sender is None:
            append.key = digest(b"anonymous", append.key)  # or a client could use up a backend's keys
        # A post that is sent again because its answer was lost has passed already.
        if (rule.rate_limit or rule.filter_url) and not await is_stored(self._log, append):
            await self._appender.require_room(append)
            facts = {
                "channel": channel,
                "sender": poster.sender,
                "address": poster.address,
                "event": event,
                "key": key,
            }
            async with self._turn(rule, poster):
                kind, body = await self._filters.judge(rule, _identity(append), facts, kind, body)
            append.record = records.pack(kind, body, *records.unpack(append.record)[2:])
        return await storing.store((append,), lambda: answer(append))

    @asynccontextmanager
    async def _turn(self, rule: Rule, poster: Poster) -> AsyncIterator[None]:
        """Count a post against the rate, unless it fails through our fault and must be sent again."""
        if (rate := rule.rate_limit) is None:
            yield
            return
        who = (b"sender", poster.sender.encode()) if poster.sender else (b"address", _network(poster.address))
        counter = digest(rule.match.encode(), *who)
        if wait := await wait_for_turn(self._log, counter, rate):
            detail = f"too many posts: the limit is {rate.count} in {rate.per / 1000:g} seconds"
            raise Problem("rate_limited", detail, retry_after=math.ceil(wait / 1000))
        try:
            yield
        except Problem as problem:
            if problem.status == 503:
                await give_back_turn(self._log, counter, rate)
            raise


def _identity(append: Append) -> bytes:
    """The same for a retry, on any writer. A key may be used again for other content, after a refusal."""
    return digest(append.key, append.content) if append.key else secrets.token_urlsafe(15).encode()


def _network(address: str) -> bytes:
    """One IPv6 customer has a whole /64 to pick addresses from."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return address.encode()
    if isinstance(parsed, IPv6Address):
        return str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False)).encode()
    return address.encode()
