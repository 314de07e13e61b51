"""Finding one sender's messages. Nothing indexes them, so this reads the channels, at the sweep's pace."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from msgspec import Struct, field

from tailrace_shared.connections.connection import Argument
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model import jsontext
from tailrace_shared.model.names import matches
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import position
from tailrace_shared.streams.retention.sweep import FIELDS_A_CALL, Pace, scan_channels
from tailrace_shared.streams.scripts import load_script

_SENT = load_script("moderation/sent")


class Found(Struct, gc=False):
    channel: bytes
    entry: bytes  # the ID of the entry that it was found in: its own, or its edit's if it has been trimmed
    id: Position
    record: bytes  # with the newest body; empty unless records were asked for


class _Range(Struct):
    channel: bytes
    start: bytes  # as XRANGE takes it; empty when there is nothing left
    end: bytes = b""


class Search(Struct):
    log: Log
    sender: str
    pattern: str
    oldest: int  # ms; earlier messages are skipped
    with_records: bool
    channels: int = 0  # searched so far
    _with_finds: set[bytes] = field(default_factory=set)  # SCAN may name a channel twice
    _faults: int = 0
    _fault: str = ""

    async def pages(self) -> AsyncGenerator[list[Found]]:
        """At most 100 messages and about 1 MiB at a time. The caller's work is paced too.

        A damaged channel is reported at the end, so that it keeps no other from being searched.
        """
        pace = Pace()
        async with aclosing(self._names()) as batches:
            async for names in batches:
                ranges = [_Range(name, b"%d" % self.oldest) for name in set(names) - self._with_finds]
                for some in self.log.grouped(ranges, lambda each: each.channel).values():
                    while some := [each for each in some if each.start]:
                        if found := await self._read(some):
                            yield found
                        await pace.rest()
                self.channels += len(ranges)
                await pace.rest()
        if self._faults:
            raise Damaged(f"{self._fault} ({self._faults} such channels; the others were searched)")

    async def again(self, found: Found) -> Found | None:
        """The message as it is now, if it is still there."""
        faults = self._faults
        now = await self._read([_Range(found.channel, found.entry, found.entry)])
        if self._faults > faults:
            raise Damaged(self._fault)
        return now[0] if now else None

    async def _names(self) -> AsyncGenerator[list[bytes]]:
        if "*" not in self.pattern:
            yield [self.pattern.encode()]
            return
        async with aclosing(scan_channels(self.log, FIELDS_A_CALL, rest=0, by=b"s")) as batches:
            async for names in batches:
                yield [name for name in names if matches(self.pattern, name.decode(errors="replace"))]

    async def _read(self, ranges: Sequence[_Range]) -> list[Found]:
        """One call, for ranges of one group. It moves their starts on."""
        log, found = self.log, []
        keys = [key for each in ranges for key in log.keys.of(each.channel)]
        arguments: list[Argument] = [jsontext.encode(self.sender), self.oldest, int(self.with_records)]
        arguments += [bound for each in ranges for bound in (each.start, each.end)]

        async def attempt() -> Any:
            async with log.history_primary(ranges[0].channel) as primary:
                return await primary.run(_SENT, keys, arguments)

        for each, answer in zip(ranges, await log.with_retries(attempt), strict=False):
            if isinstance(answer, bytes):
                each.start, self._faults = b"", self._faults + 1
                self._fault = f"cannot search {each.channel.decode(errors='replace')!r}: {answer.decode()}"
                continue
            each.start, each.end, flat = answer
            for entry, id, record in zip(flat[::3], flat[1::3], flat[2::3], strict=True):
                found.append(Found(each.channel, entry, position(id), record))
                self._with_finds.add(each.channel)
        return found
