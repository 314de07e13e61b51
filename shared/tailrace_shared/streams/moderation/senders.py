"""Finding one sender's messages. Nothing indexes them, so this reads the channels, at the sweep's pace."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from msgspec import Struct, field

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.connection import Argument
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model import jsontext
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.names import matches
from tailrace_shared.model.positions import position
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import for_each
from tailrace_shared.streams.retention.census import asleep_of, states_of
from tailrace_shared.streams.retention.sweep import FIELDS_A_CALL, Pace, scan_keys
from tailrace_shared.streams.scripts import load_script

from .sent_asleep import Found, Range, SleepingSearch

_SENT = load_script("moderation/sent")


class Search(Struct):
    log: Log
    sender: str
    pattern: str
    oldest: int  # ms; earlier messages are skipped
    with_records: bool
    objects: Objects | None = None
    waker: Waker | None = None  # if given, a channel is awake while the caller has a page of it
    channels: int = 0  # searched so far
    _with_finds: set[bytes] = field(default_factory=set)  # SCAN may name a channel twice
    _faults: int = 0
    _fault: str = ""
    _unread: Unreachable | None = None
    _is_away: bool = False  # the whole store, so that no more objects are tried

    async def pages(self) -> AsyncGenerator[list[Found]]:
        """At most 100 messages and about 1 MiB at a time. The caller's work is paced too.

        A damaged channel or a store that is away is reported at the end, so that the others are searched.
        """
        async with aclosing(self._names()) as batches:
            async for names in batches:
                ranges = [Range(name, b"%d" % self.oldest) for name in set(names) - self._with_finds]
                left = ranges
                while left := [each for each in left if each.start]:
                    for searching in self._awake(left), self._sleeping(left):
                        async with aclosing(searching) as pages:
                            async for page in pages:
                                self._with_finds.update(found.channel for found in page)
                                yield page
                self.channels += len(ranges)
        if self._unread:
            raise self._unread
        if self._faults:
            raise Damaged(f"{self._fault} ({self._faults} such channels; the others were searched)")

    async def again(self, found: Found) -> Found | None:
        """The message as it is now, if it is still there."""
        faults, one, now = self._faults, Range(found.channel, found.entry, found.entry), list[Found]()
        while one.start and not now:
            now = await self._read([one])
            if one.asleep:
                now = await self._read_asleep(one, self._in_object(one))
                one.asleep = None
        if self._faults > faults:
            raise Damaged(self._fault)
        return now[0] if now else None

    async def _names(self) -> AsyncGenerator[list[bytes]]:
        if "*" not in self.pattern:
            yield [self.pattern.encode()]
            return
        log, pace = self.log, Pace()
        async with aclosing(scan_keys(log, FIELDS_A_CALL, rest=0, by=b"[hs]")) as batches:
            async for keys in batches:
                named = {key: name for key in keys if (name := log.keys.channel_of(key))}
                ours = {k: n for k, n in named.items() if matches(self.pattern, n.decode(errors="replace"))}
                by_state = [name for key, name in ours.items() if key == log.keys.of(name).state]
                # A stream counts only if Redis has evicted its state, or its channel would come twice.
                states = await states_of(log, set(ours.values()).difference(by_state))
                await pace.rest()
                yield by_state + [name for name, state in states.items() if not state]
                pace = Pace()

    async def _awake(self, ranges: list[Range]) -> AsyncGenerator[list[Found]]:
        """Until each range is done, or found to be asleep."""
        pace = Pace()
        for some in self.log.grouped(ranges, lambda each: each.channel).values():
            while some := [each for each in some if each.start and not each.asleep]:
                if found := await self._read(some):
                    yield found
                await pace.rest()

    async def _sleeping(self, ranges: list[Range]) -> AsyncGenerator[list[Found]]:
        """Until each sleeping range is done, or its channel has changed."""
        await for_each(self._skip_to_first, asleep := [each for each in ranges if each.asleep])
        for each in asleep:
            field = each.asleep
            try:
                if each.start and self.waker:
                    each.asleep = None
                    async with self.waker.briefly(each.channel), aclosing(self._awake([each])) as pages:
                        async for page in pages:
                            yield page
                elif each.start:
                    search = self._in_object(each)
                    while each.start and each.asleep:
                        if found := await self._read_asleep(each, search):
                            yield found
            except Unreachable as error:
                await self._pass_over(each, field, error)
            each.asleep = None

    async def _skip_to_first(self, each: Range) -> None:
        """Most channels have nothing of the sender's, and are not woken."""
        try:
            search = self._in_object(each)
            found, _ = await search.page(each.start, each.end, to_first=True)
            if not (search.met_damage and await self._has_changed(each)):
                each.start = found[0].entry if found else b""
        except Unreachable as error:
            await self._pass_over(each, each.asleep, error)

    async def _pass_over(self, each: Range, field: Asleep | None, error: Unreachable) -> None:
        self._unread, each.start = error, b""
        if not (self._is_away or (field and self.objects and await self.objects.is_there(field.object))):
            self._is_away = True

    def _in_object(self, each: Range) -> SleepingSearch:
        if self._is_away or self.objects is None:
            raise Unreachable(self._unread.cause if self._unread else "no --blobs")
        assert each.asleep is not None
        return SleepingSearch(
            self.objects, each.channel, each.asleep, jsontext.encode(self.sender), self.oldest
        )

    async def _read_asleep(self, each: Range, search: SleepingSearch) -> list[Found]:
        """Redis is asked after the fetch, so that nothing is given which was retracted meanwhile."""
        found, following = await search.page(each.start, each.end)
        if await self._has_changed(each):
            each.asleep = None
            return []
        each.start = following
        return found

    async def _has_changed(self, each: Range) -> bool:
        now = await self.log.with_retries(lambda: asleep_of(self.log, [each.channel]))
        return now.get(each.channel) != each.asleep

    async def _read(self, ranges: Sequence[Range]) -> list[Found]:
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
            each.start, each.end, flat, *asleep = answer
            each.asleep = Asleep.parse(*asleep) if asleep else None
            for entry, id, record in zip(flat[::3], flat[1::3], flat[2::3], strict=True):
                found.append(Found(each.channel, entry, position(id), record))
        return found
