"""Reading the entries that references name, from their channels, as a subscriber would get them."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import partial

from msgspec import Struct, field

from tailrace_shared.blobs.fetching import WAIT_SECONDS, Fetcher
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.firehose.pages import Found, Span
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import Lacking, for_each
from tailrace_shared.streams.read.stretches import Read, Result, read_exactly, settled

from .listing import Lister

CHANNELS_A_CALL = 64  # a page's calls go out together, so Redis works on one while we work on another
ASLEEP_A_READ = 128  # whose parts are fetched and held together


class Shown(Struct):
    """A channel is left out if its call's bytes did not reach it, or its parts wait their turn."""

    found: dict[bytes, Found] = field(default_factory=dict)
    faults: dict[bytes, Problem] = field(default_factory=dict)  # why a channel has shown nothing
    lacking: dict[bytes, tuple[Read, Stretch]] = field(default_factory=dict)  # blobs that are not here yet
    asleep: dict[bytes, Lacking] = field(default_factory=dict)  # channels whose parts are not


class Bodies:
    def __init__(self, log: Log, lister: Lister, fetcher: Fetcher, in_force: InForce) -> None:
        self._log = log
        self._primary_of = lister.primary_of
        self._fetcher = fetcher
        self._in_force = in_force

    async def read(self, spans: Mapping[bytes, Span], may_wait: bool) -> Shown:
        """Without `may_wait`, a channel shows only what precedes a blob that has to be fetched."""
        shown = await self._read_all(spans, {})
        waited = [each for each in spans if each in shown.asleep][:ASLEEP_A_READ] if may_wait else []
        if held := [shown.asleep[each] for each in waited]:
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    await for_each(_fetch_parts, held)
            shown = await self._read_all(spans, {})
        if shown.lacking and may_wait:
            fetches = [
                self._fetch(asked, spans[asked.channel], each) for asked, each in shown.lacking.values()
            ]
            fetched = dict(zip(shown.lacking, await asyncio.gather(*fetches), strict=True))
            shown = await self._read_all(spans, fetched)  # any entry may have been retracted meanwhile
        # While the oldest comes, the others are no fault: they wait for the next read.
        if not (waited and waited[0] in shown.found):
            late = Unreachable("a sleeping channel's parts have not come in time")
            shown.faults |= dict.fromkeys(shown.asleep, late)
        return shown

    async def _read_all(self, spans: Mapping[bytes, Span], fetched: Mapping[bytes, Stretch | None]) -> Shown:
        rules, shown = self._in_force.settings.rules, Shown()

        async def read_some(channels: list[bytes]) -> None:
            reads = [Read(each, rules.for_backend(each.decode()), spans[each].start) for each in channels]
            results = await self._call(reads, [spans[each] for each in channels])
            for asked, result in zip(reads, results, strict=True):
                channel = asked.channel
                if isinstance(result, Unavailable):
                    shown.faults[channel] = result
                elif isinstance(result, Lacking):
                    shown.asleep[channel] = result
                elif result is not None:
                    if result.refers and not self._fetcher.fill(result):
                        shown.lacking[channel] = asked, copy(result)
                        _cut_at_missing_blob(result, fetched.get(channel))
                        if not result.entries:
                            shown.faults[channel] = Unreachable("a blob has not come in time")
                    shown.found[channel] = Found.of(
                        _name(channel), spans[channel], result, asked.rule.keep_for
                    )
                    shown.found[channel].latest = asked.rule.mode == "latest"

        await asyncio.gather(
            *(
                read_some(channels[at : at + CHANNELS_A_CALL])
                for channels in self._log.grouped(spans, bytes).values()
                for at in range(0, len(channels), CHANNELS_A_CALL)
            )
        )
        return shown

    async def _call(self, reads: list[Read], spans: list[Span]) -> list[Result]:
        primary = self._primary_of(self._log.group_of(reads[0].channel))
        try:
            results = await read_exactly(self._log, primary, reads, [span.count for span in spans])
        except Unavailable as error:
            return [error] * len(reads)
        for result, span in zip(results, spans, strict=True):
            if isinstance(result, Stretch):
                _clip(result, span)
        return results

    async def _fetch(self, asked: Read, span: Span, stretch: Stretch) -> Stretch | None:
        read_again = partial(settled, partial(self._call, [asked], [span]))
        with self._log.reporting(Unavailable), suppress(Unreachable):
            return await self._fetcher.complete(_name(asked.channel), stretch, read_again)
        return None


async def _fetch_parts(lacking: Lacking) -> None:
    with suppress(Unreachable):  # the next read shows it as this channel's fault
        await lacking.fetch()


def _name(channel: bytes) -> bytes:
    return jsontext.encode(channel.decode())


def _clip(stretch: Stretch, span: Span) -> None:
    """Where entries are gone, a read goes past its span. That shows only how far it got, or an erasure."""
    if stretch.entries and stretch.entries[-1].id > span.last:
        entries = [entry for entry in stretch.entries if entry.id <= span.last]
        beyond = stretch.entries[len(entries)]
        entries.append(beyond if beyond.record[:1] == records.ERASURE else Entry(beyond.id, beyond.prev))
        stretch.entries = entries


def _cut_at_missing_blob(stretch: Stretch, fetched: Stretch | None) -> None:
    """Give entries the blobs of an earlier read, where an entry with none has lost its blob for good."""
    settled = {entry.id: entry for entry in fetched.entries} if fetched else {}
    for index, entry in enumerate(stretch.entries):
        if entry.large is None and records.reference(entry.record):
            if entry.id not in settled or settled[entry.id].record != entry.record:
                stretch.entries, stretch.cut = stretch.entries[:index], True
                return
            entry.large = settled[entry.id].large
