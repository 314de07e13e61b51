"""Listing channels for statistics. Redis keeps no list, so this scans: one scan at a time, and paced."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import aclosing, suppress
from contextvars import Context

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.names import chosen
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.survey import stored_info
from tailrace_shared.streams.retention.sweep import scan_channels
from tailrace_shared.streams.subscriber_count import Report
from tailrace_shared.streams.surveys import Surveyor

MOST_LISTED = 10_000
SCAN_SECONDS = 15
MOST_SCANS = 4  # running or waiting
_KEYS_A_CALL = 200
_REST = 2  # times as long as the work took: less than the sweep's, since someone is waiting
_RECENT_SECONDS = 1  # or ten times as long as the scan took
_GLANCE_SECONDS = 0.05


class Scope(Struct, frozen=True):
    patterns: tuple[str, ...]  # the channels that are counted
    wildcard_prefix: str
    listed: str | None = None  # the prefix of those that are listed too


class Listing(Struct):
    infos: list[ChannelInfo] = []
    workers: list[Report] = []
    channels: int = 0
    wildcard_channels: int = 0
    published: int = 0
    stored: int = 0
    whole: bool = True

    def add(self, info: ChannelInfo, scope: Scope) -> None:
        self.published += info.published
        self.stored += info.messages
        if not info.exists:
            return
        if scope.wildcard_prefix and info.channel.startswith(scope.wildcard_prefix):
            self.wildcard_channels += 1
        else:
            self.channels += 1
        if scope.listed is not None and info.channel.startswith(scope.listed):
            if len(self.infos) < MOST_LISTED:
                self.infos.append(info)
            else:
                self.whole = False


class Lister:
    def __init__(self, log: Log, in_force: InForce, surveyor: Surveyor) -> None:
        self._log = log
        self._in_force = in_force
        self._surveyor = surveyor
        self._turn = asyncio.Lock()
        self._scans: dict[Scope, asyncio.Task[Listing]] = {}
        self._recent: dict[Scope, tuple[float, Listing]] = {}  # each with when it is due again

    async def take(self, scope: Scope) -> Listing:
        """Those who ask for the same share a scan."""
        return await asyncio.shield(self._scan_of(scope))

    async def glance(self, scope: Scope) -> Listing:
        """Recent totals, for an answer that must not wait for a long scan."""
        due, listing = self._recent.get(scope, (0.0, Listing()))
        if time.monotonic() >= due and scope not in self._scans:
            with suppress(Problem, TimeoutError):
                return await asyncio.wait_for(self.take(scope), _GLANCE_SECONDS)
        return listing

    def _scan_of(self, scope: Scope) -> asyncio.Task[Listing]:
        if scope not in self._scans:
            if len(self._scans) >= MOST_SCANS:
                raise Problem("busy", f"{MOST_SCANS} other listings are under way; try again")
            scan = self._scans[scope] = asyncio.create_task(self._scan_in_turn(scope), context=Context())
            scan.add_done_callback(lambda done: done.cancelled() or done.exception())  # all may have left
        return self._scans[scope]

    async def _scan_in_turn(self, scope: Scope) -> Listing:
        try:
            async with self._turn:
                began = time.monotonic()
                listing = await self._log.with_retries(lambda: self._scan(scope, began + SCAN_SECONDS))
        finally:
            del self._scans[scope]
        if scope.listed is None:
            if len(self._recent) > 100:
                self._recent.clear()
            now = time.monotonic()
            self._recent[scope] = now + max(_RECENT_SECONDS, 10 * (now - began)), listing
        return listing

    async def _scan(self, scope: Scope, deadline: float) -> Listing:
        held, rules = await self._surveyor.survey(scope.patterns, MOST_LISTED), self._in_force.settings.rules
        listing, seen = Listing(workers=list(held.reports.values()), whole=held.whole), set[str]()

        def unseen(names: Iterable[str]) -> list[str]:
            fitting = {name for name in names if chosen(scope.patterns, name) and "/" not in name}
            return [name for name in fitting - seen if rules.covers(name)]

        async with aclosing(scan_channels(self._log, _KEYS_A_CALL, _REST)) as batches:
            async for batch in batches:
                seen.update(names := unseen(name.decode(errors="replace") for name in batch))
                for info in await stored_info(self._log, rules, names):
                    info.subscribers = held.counts[info.channel]
                    listing.add(info, scope)
                if time.monotonic() > deadline:
                    listing.whole = False
                    break
            else:  # a channel that has only subscribers has no key
                for name in unseen(held.counts):
                    listing.add(ChannelInfo(name, subscribers=held.counts[name]), scope)
        listing.infos.sort(key=lambda info: info.channel)
        return listing
