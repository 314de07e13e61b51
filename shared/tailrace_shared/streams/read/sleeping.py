"""Answering for a sleeping channel, from what sleeping.lua says of it and the parts of its object."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from tailrace_shared.blobs.part_cache import Holding
from tailrace_shared.config.rules import Rule
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.chain import Stretch
from tailrace_shared.model.hibernation.reading import Reading
from tailrace_shared.model.hibernation.showing import Keeps, Showing
from tailrace_shared.model.hibernation.view import Head, View
from tailrace_shared.model.positions import parse_position
from tailrace_shared.streams.log import Log

T = TypeVar("T")

_AT_ONCE = 16  # of one request's channels


class Sleeping:
    """One sleeping channel under one rule, at the moment when Redis answered."""

    def __init__(self, log: Log, channel: bytes, facts: list[Any], rule: Rule, burst: int = 0) -> None:
        self.now, last, self._born, total, largest, expired, floor, limits, unstored, edit, field = facts
        at, asleep = parse_position(last.decode()), Asleep.parse(field)
        self.head = Head(at, total, largest, bool(expired), floor, limits, unstored, edit, asleep)
        self._keeps = Keeps(rule.keep_messages or 0, rule.keep_bytes or 0, rule.keep_for or 0, burst)
        self._holding = Holding(log.parts, channel, asleep)

    def _showing(self) -> Showing:
        return Showing(View(self.head, self._holding), self._keeps, self.now)

    def stretch(self, since: int, mode: bytes, at: bytes, count: int, size: int) -> "Stretch | Lacking":
        def read() -> Stretch:
            empty = Stretch(self.now, self.head.id, self._born, since, [], latest=mode == b"latest")
            return Reading(self._showing(), empty, size).read(mode, at, count)

        return self._holding.at_hand(read) or Lacking(partial(self._holding.fetching, read))

    async def ask(self, question: Callable[[Showing], T]) -> T:
        """For answers that hold no text, and so need no second look at Redis."""
        return await self._holding.fetching(lambda: question(self._showing()))


class Lacking:
    """A read that needs parts from the store. Fetch them, then keep this while asking Redis again.

    Only that second answer may be served, since a message may have been retracted meanwhile.
    """

    def __init__(self, fetch: Callable[[], Awaitable[object]]) -> None:
        self._fetch = fetch

    async def fetch(self) -> None:
        await self._fetch()


async def for_each(work: Callable[[T], Coroutine[Any, Any, None]], items: Sequence[T]) -> None:
    """A few at a time. Most need no fetch, and so no task of their own."""
    waiting = iter(items)

    async def go_on() -> None:
        for item in waiting:
            await work(item)

    workers = [asyncio.create_task(go_on()) for _ in range(min(_AT_ONCE, len(items)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
