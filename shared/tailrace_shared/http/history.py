"""The history route, which the edge and the writer both serve."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from tailrace_shared.blobs.fetching import FORMS, Fetcher
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.cursors import start_in
from tailrace_shared.model.positions import Position, parse_position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.survey import stored_info
from tailrace_shared.telemetry import metrics

from .documents import Document
from .history_pages import HistoryPage, Query
from .paging import LargePage, NotSmallError, Queues, SmallPage
from .request import Request
from .response import Outcome, Pending, Response
from .sharing import SharedReads

DEFAULT_LIMIT = 50
_USUAL_MOST = Limits().history_messages


class PageCache(Protocol):
    """Holds channels' newest pages. Only an edge has one."""

    def get(self, query: Query) -> Document | None: ...

    async def fill(self, query: Query, read: Callable[[], Awaitable[HistoryPage]]) -> Document: ...


class History:
    def __init__(self, log: Log, fetcher: Fetcher, in_force: InForce, cache: PageCache | None = None) -> None:
        self._log = log
        self._fetcher = fetcher
        self._in_force = in_force
        self._cache = cache
        self._reads: SharedReads[Document] = SharedReads()
        self._large = functools.cache(lambda group, patience: Queues(patience))

    async def empty(self, channels: Sequence[str]) -> list[str]:
        """Those that hold no message for a new subscriber. A sleeper's count seldom needs a fetch."""
        infos = await stored_info(self._log, self._in_force.settings.rules, channels) if channels else []
        return [info.channel for info in infos if not info.messages]

    async def read(self, request: Request, channel: str, rule: Rule) -> Response | Pending:
        """A backend's page."""
        return await self._answer_later(request, self._query(request, channel, rule), public=False)

    def answer(self, request: Request, channel: str, rule: Rule) -> Outcome:
        """A client's page, once its access has been checked."""
        query, public = self._query(request, channel, rule), rule.subscribe == "anyone"
        if self._cache is not None and (document := self._cache.get(query)) is not None:
            metrics.PAGES.add(1, "memory")
            return document.answer(request, public)
        return self._answer_later(request, query, public)

    def _query(self, request: Request, channel: str, rule: Rule) -> Query:
        request.refuse_raw()
        limits = self._in_force.settings.limits
        most, size = limits.history_messages, min(limits.history_bytes, limits.blob_bytes // (2 * FORMS))
        # A client may always ask for the default maximum. If the operator allows less, the page is shorter.
        limit = min(request.number("limit", 1, max(most, _USUAL_MOST)) or DEFAULT_LIMIT, most)
        key, after, before = channel.encode(), request.parameter("after"), request.parameter("before")
        if after and before:
            raise Problem("bad_parameter", "give before or after, not both")
        if any(name == "id" for name, _ in request.query):  # an empty one must not give other messages
            if after or before:
                raise Problem("bad_parameter", "give id alone, without before or after")
            return Query(key, rule, limit, size, target=request.message_id())
        if after:
            if (start := start_in(after, channel)) is None:
                raise Problem("bad_cursor", "the cursor holds no position in this channel")
            return Query(key, rule, limit, size, after=start)
        end = None if not before else Position(0, 0) if before == "0" else parse_position(before)
        return Query(key, rule, limit, size, before=end)

    async def _answer_later(self, request: Request, query: Query, public: bool) -> Response | Pending:
        source, cache = "shared", self._cache

        async def find() -> Document:
            """Runs for only one of the requests that share a read."""
            nonlocal source
            source = "redis"
            if cache is None:
                return (await self._read(query)).document
            if (document := cache.get(query)) is None:
                return await cache.fill(query, partial(self._read, query))
            source = "memory"
            return document

        document = await self._reads.get(query, find)
        metrics.PAGES.add(1, source)
        return document.answer(request, public)

    async def _read(self, query: Query) -> HistoryPage:
        with suppress(NotSmallError):
            return await query.read(self._log, SmallPage())
        # Each primary has its own, so that one that hangs delays no other.
        queues = self._large(
            self._log.group_of(query.channel), self._in_force.settings.limits.request_seconds
        )
        async with LargePage(queues, query.channel, self._fetcher) as attempt:
            return await query.read(self._log, attempt)
