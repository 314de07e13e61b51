"""Reading the entries that references name, from their channels, as a subscriber would get them."""

import asyncio
from collections.abc import Mapping
from functools import partial

from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.firehose.pages import Found, Span
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import Read, read_exactly

from .listing import Lister

CHANNELS_A_CALL = 200

Stretches = dict[bytes, Stretch | Problem]


class Bodies:
    def __init__(self, log: Log, lister: Lister, fetcher: Fetcher, in_force: InForce) -> None:
        self._log = log
        self._primary_of = lister.primary_of
        self._fetcher = fetcher
        self._in_force = in_force

    async def read(
        self, spans: Mapping[bytes, Span], may_wait: bool
    ) -> tuple[dict[bytes, Found], dict[bytes, Problem]]:
        """What was found of each channel, and why some have shown nothing. Only blobs are waited for."""
        rules = self._in_force.settings.rules
        reads = {
            channel: Read(channel, rules.for_backend(channel.decode()), span.start)
            for channel, span in spans.items()
        }
        stretches = await self._read(reads, spans)
        lacking = {
            channel: stretch
            for channel, stretch in stretches.items()
            if isinstance(stretch, Stretch) and stretch.refers and not self._fetcher.fill(stretch)
        }
        fetched: Stretches = {}
        if lacking and may_wait:
            fetches = [self._fetch(reads[channel], spans, stretch) for channel, stretch in lacking.items()]
            fetched = dict(zip(lacking, await asyncio.gather(*fetches), strict=True))
            stretches = await self._read(reads, spans)  # any of them may have been retracted meanwhile
        found, faults = {}, {}
        for channel, stretch in stretches.items():
            if isinstance(stretch, Problem):
                faults[channel] = stretch
                continue
            if stretch.refers and not self._fetcher.fill(stretch):
                _cut_at_missing_blob(stretch, fetched.get(channel))
                if not stretch.entries:
                    faults[channel] = Unreachable("a blob has not come in time")
            found[channel] = Found.of(_name(channel), spans[channel], stretch, reads[channel].rule.keep_for)
        return found, faults

    async def _read(self, reads: Mapping[bytes, Read], spans: Mapping[bytes, Span]) -> Stretches:
        """A channel is left out if its call's bytes did not reach it."""
        stretches: Stretches = {}

        async def read_group(group: int, asked: list[Read]) -> None:
            for at in range(0, len(asked), CHANNELS_A_CALL):
                some = asked[at : at + CHANNELS_A_CALL]
                counts = [spans[each.channel].count for each in some]
                try:
                    results = await read_exactly(self._log, self._primary_of(group), some, counts)
                except Unavailable as error:
                    stretches.update({each.channel: error for each in asked[at:]})
                    return
                for each, result in zip(some, results, strict=True):
                    if isinstance(result, Stretch):
                        _clip(result, spans[each.channel])
                    if result is not None:
                        stretches[each.channel] = result

        groups = self._log.grouped(reads.values(), lambda each: each.channel)
        await asyncio.gather(*(read_group(group, asked) for group, asked in groups.items()))
        return stretches

    async def _fetch(self, asked: Read, spans: Mapping[bytes, Span], stretch: Stretch) -> Stretch | Problem:
        try:
            return await self._fetcher.complete(
                _name(asked.channel), stretch, partial(self._again, asked, spans)
            )
        except Problem as error:
            return error

    async def _again(self, asked: Read, spans: Mapping[bytes, Span]) -> Stretch:
        while (stretch := (await self._read({asked.channel: asked}, spans)).get(asked.channel)) is None:
            pass
        if isinstance(stretch, Problem):
            raise stretch
        return stretch


def _name(channel: bytes) -> bytes:
    return jsontext.encode(channel.decode())


def _clip(stretch: Stretch, span: Span) -> None:
    """Where entries are gone, a read goes past its span. That shows only how far it got, or an erasure."""
    if stretch.entries and stretch.entries[-1].id > span.last:
        entries = [entry for entry in stretch.entries if entry.id <= span.last]
        beyond = stretch.entries[len(entries)]
        entries.append(beyond if beyond.record[:1] == records.ERASURE else Entry(beyond.id, beyond.prev))
        stretch.entries = entries


def _cut_at_missing_blob(stretch: Stretch, fetched: Stretch | Problem | None) -> None:
    """Give entries the blobs of an earlier read, where an entry with none has lost its blob for good."""
    settled = {entry.id: entry for entry in fetched.entries} if isinstance(fetched, Stretch) else {}
    for index, entry in enumerate(stretch.entries):
        if entry.large is None and records.reference(entry.record):
            if entry.id not in settled or settled[entry.id].record != entry.record:
                stretch.entries, stretch.cut = stretch.entries[:index], True
                return
            entry.large = settled[entry.id].large
