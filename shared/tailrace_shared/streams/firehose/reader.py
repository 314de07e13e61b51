"""The firehose's reader, which its route and the webhooks share."""

import asyncio
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct, field

from tailrace_shared.blobs.fetching import FORMS, Fetcher
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.model.events import Event
from tailrace_shared.model.firehose import cursors
from tailrace_shared.model.firehose.pages import Draft, choose
from tailrace_shared.model.firehose.references import Ahead, Listing, look_ahead
from tailrace_shared.model.names import matches
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log, Patience
from tailrace_shared.streams.read.stretches import PAGE_ENTRIES
from tailrace_shared.telemetry import metrics

from .bodies import Bodies
from .listing import Lister, grace_of
from .waiting import Waiting

ROUNDS = 12  # for one page, which bounds the work of a pattern that nearly nothing fits
_GROWTH = 4  # of what a round lists and reads, since the last one fell short
_UNWANTED_PAUSE = 0.02  # seconds after a wake that brought nothing, so that the next brings many entries


class Batch(Struct):
    events: list[Event]
    cursor: str  # it may have moved although there are no events
    more: bool  # whether entries are known to follow


class Lag(Struct):
    seconds: float  # the age of the oldest unread entry
    entries: int


class _Reading(Struct):
    """One attempt at a page."""

    draft: Draft
    wanted: Callable[[bytes], bool]
    until: list[Position] | None
    pending: set[int]  # the partitions that may have more
    heads: dict[int, Position] = field(default_factory=dict)
    faults: dict[int, Problem] = field(default_factory=dict)  # of partitions that cannot go on for now


class Firehose:
    """Each entry once, in its channel's order, or a gap. A fault raises a Problem, and skips nothing."""

    def __init__(self, log: Log, fetcher: Fetcher, in_force: InForce) -> None:
        self._log = log
        self._in_force = in_force
        self._lister = Lister(log)
        self._bodies = Bodies(log, self._lister, fetcher, in_force)
        self._waiting = Waiting(log, self._lister)

    async def now(self) -> str:
        return cursors.encode([listing.head for listing in await self._list_all(None, 0)])

    async def oldest(self) -> str:
        listings = await self._list_all(cursors.BEFORE_ALL, self._in_force.settings.firehose_keep_for)
        return cursors.encode(
            [each.references[0].prev if each.references else each.head for each in listings]
        )

    async def resolve(self, text: str) -> str:
        """The cursor that a user means by `text`."""
        if text.strip() == "0":
            return await self.oldest()
        return cursors.encode(await self._decode(text))

    async def lag(self, after: str) -> Lag:
        """Whatever the entries' channels."""
        positions, lag = await self._decode(after), Lag(0, 0)
        for at, listing in zip(positions, await self._list_all(positions, self._kept_ms()), strict=True):
            if listing.references:
                oldest = listing.references[0]
                read = at.n if oldest.id.ms == at.ms else oldest.prev.n
                lag.seconds = max(lag.seconds, (listing.now - oldest.id.ms) / 1000)
                lag.entries += listing.head.n - read
        return lag

    async def read(
        self,
        after: str,
        match: str = "*",
        limit: int = 100,
        size: int | None = None,
        seconds: float = 0,
        until: str | None = None,
        stop: asyncio.Future[None] | None = None,
    ) -> Batch:
        """Up to `limit` events and `size` bytes of them, or one larger event. Waits `seconds`, or for `stop`.

        With `until`, it reads that span again, whatever the `limit`. If nothing in it has changed, the events
        and their order are the same. If they have outgrown `size`, the batch ends earlier.
        """
        deadline, limits = time.monotonic() + seconds, self._in_force.settings.limits
        size = min(size or limits.history_bytes, limits.blob_bytes // (2 * FORMS))
        positions, end = await self._decode(after), await self._decode(until) if until else None
        wanted = partial(_fits, match) if match != "*" else bool
        patience, woken = None, False
        while True:
            draft = Draft(positions, sys.maxsize if end else limit, size)
            reading = _Reading(draft, wanted, end, set(range(len(positions))))
            await self._fill(reading)
            fault = next(iter(reading.faults.values()), None)
            if isinstance(fault, Unavailable):
                self._log.report(fault)
            if fault and end:
                raise fault
            if draft.has_events or reading.pending:
                break
            if fault:
                if not isinstance(fault, Unavailable):
                    raise fault
                await (patience := patience or Patience(self._log)).wait(fault)
                continue
            if end or (stop and stop.done()) or time.monotonic() >= deadline:
                break
            if woken:
                await asyncio.sleep(_UNWANTED_PAUSE)
            if not (
                woken := await self._waiting.for_change(reading.heads, deadline - time.monotonic(), stop)
            ):
                break
            patience = None
        events = draft.events()
        if not end:
            _count(events)
        return Batch(events, cursors.encode(positions), bool(reading.pending or fault))

    async def _fill(self, reading: _Reading) -> None:
        draft, rounds = reading.draft, 0
        while reading.pending and not draft.full and (rounds < ROUNDS or reading.until):
            growth = _GROWTH ** min(rounds, ROUNDS)
            aheads = await self._look_ahead(reading, min(draft.room, PAGE_ENTRIES) * growth * 3 // 2)
            draft.pass_gaps(aheads)
            runs, spans = choose(aheads.values(), min(draft.room * growth, PAGE_ENTRIES), draft.bytes_left)
            # Text that the page already holds must not wait for a blob: it might be retracted meanwhile.
            shown = await self._bodies.read(spans, bool(reading.until) or not draft.has_events)
            reading.pending = draft.take(aheads, runs, shown.found)
            for run in runs if shown.faults else ():
                if run.channel in shown.faults and run.partition in reading.pending:
                    reading.faults[run.partition] = shown.faults[run.channel]
            reading.pending -= reading.faults.keys()
            rounds += 1

    async def _look_ahead(self, reading: _Reading, entries: int) -> dict[int, Ahead]:
        positions, kept_ms, aheads = reading.draft.positions, self._kept_ms(), {}
        asked = {partition: positions[partition] for partition in reading.pending}
        for partition, listing in (await self._lister.after(asked, kept_ms, entries)).items():
            if isinstance(listing, Unavailable):
                reading.faults[partition] = listing
                continue
            reading.heads[partition] = listing.head
            until = reading.until[partition] if reading.until else None
            try:
                aheads[partition] = look_ahead(
                    partition, positions[partition], listing, reading.wanted, kept_ms, until
                )
            except (ValueError, ZeroDivisionError):
                reading.faults[partition] = Damaged(
                    f"the firehose of partition {partition} holds foreign data"
                )
        return aheads

    def _kept_ms(self) -> int:
        keep_for = self._in_force.settings.firehose_keep_for
        return keep_for + grace_of(keep_for)

    async def _decode(self, cursor: str) -> list[Position]:
        await self._log.with_retries(self._log.opened.wait)  # until then the number of partitions is a guess
        return cursors.decode(cursor, self._log.keys.partitions)

    async def _list_all(self, start: list[Position] | Position | None, kept_ms: int) -> list[Listing]:
        async def attempt() -> list[Listing]:
            partitions = range(self._log.keys.partitions)
            asked: Mapping[int, Position | None] = (
                dict(enumerate(start)) if isinstance(start, list) else dict.fromkeys(partitions, start)
            )
            answers, listings = await self._lister.after(asked, kept_ms), []
            for partition in partitions:
                if isinstance(listing := answers[partition], Unavailable):
                    raise listing
                listings.append(listing)
            return listings

        return await self._log.with_retries(attempt)


def _fits(pattern: str, channel: bytes) -> bool:
    return matches(pattern, channel.decode())


def _count(events: list[Event]) -> None:
    metrics.FIREHOSE_EVENTS.add(len(events))
    for event in events:
        if event.type == b"gap":
            metrics.FIREHOSE_GAPS.add(1, "firehose" if event.id == cursors.BEFORE_ALL else "channel")
