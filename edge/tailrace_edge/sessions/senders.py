"""Who is connected to this worker. A connect records nothing for this, so each answer walks the sessions."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from itertools import islice

from tailrace_edge.auth.tokens import Grant
from tailrace_shared.model.names import matches
from tailrace_shared.streams.subscriber_count import SLOW_SECONDS, Report, Survey

from .registry import Registry
from .session import Session

SLICE = 2000  # sessions between two turns of the loop


class Senders:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._turn = asyncio.Lock()  # many questions at once take no more of the worker than one

    async def fill(self, report: Report, survey: Survey) -> None:
        """Raises TimeoutError once the asker has stopped waiting."""
        async with asyncio.timeout(SLOW_SECONDS):
            if survey.sender is not None:
                await self._one(report, survey.sender, survey.most)
            elif survey.senders is not None and self._registry.holders:
                async with self._turn:
                    await self._first(report, *survey.senders, survey.most)

    async def _one(self, report: Report, sender: str, most: int) -> None:
        sessions, channels = list(self._registry.holders.of(sender)), set[str]()
        report.senders[sender] = len(sessions)
        async for some in _slices(iter(sessions)):
            for session in some:
                channels.update(each.feed.channel for each in session.subscribers)
                if len(channels) > most:
                    report.channels = list(channels)
                    return
        report.channels = list(channels)

    async def _first(self, report: Report, pattern: str, after: str, most: int) -> None:
        """The first `most` senders in order of their names."""
        first: list[str] = []
        async for some in _slices(self._registry.everyone()):
            names = {
                name
                for session in some
                if isinstance(grant := session.credential, Grant)
                and (name := grant.sender or "") > after
                and (len(first) < most or name < first[-1])
                and matches(pattern, name)
            }
            if names := {name for name in names if self._registry.holders.of(name)}:
                first = sorted(names.union(first))[:most]
        report.senders = {name: len(self._registry.holders.of(name)) for name in first}


async def _slices(sessions: Iterator[Session]) -> AsyncIterator[list[Session]]:
    """Rests as long as the caller worked, so that deliveries keep half of the worker."""
    began = time.monotonic()
    while some := list(islice(sessions, SLICE)):
        yield some
        await asyncio.sleep(time.monotonic() - began)
        began = time.monotonic()
