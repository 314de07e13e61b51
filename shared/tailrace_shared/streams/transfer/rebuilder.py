"""Writing sleeping channels' states again, from the objects in the store."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import groupby
from typing import Literal

from tailrace_shared.blobs.object_names import digest_of, mark_of, written_at
from tailrace_shared.blobs.objects import Listed, Objects
from tailrace_shared.blobs.opening import Opened, open_listed
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.connection import Argument
from tailrace_shared.model.asleep import KEEP_FOR
from tailrace_shared.model.positions import Position, position
from tailrace_shared.streams.read.sleeping import for_each
from tailrace_shared.streams.retention.census import is_outlived, sleepers
from tailrace_shared.streams.retention.object_owners import marks_of
from tailrace_shared.streams.room import cost_of
from tailrace_shared.streams.scripts import load_script

from .pinned import PinnedLog

Outcome = Literal["rebuilt", "present", "other", "stale", "damaged", "unread"]
_REBUILD = load_script("transfer/rebuild")


class Rebuilder:
    """`on_skipped` is told each channel, or else object, that needs a person's attention."""

    def __init__(
        self,
        pinned: PinnedLog,
        objects: Objects,
        with_stale: bool,
        on_skipped: Callable[[Outcome, str], None],
    ) -> None:
        self.counts = Counter[Outcome]()
        self.listed = 0.0  # the share of the store that has been gone through
        self._pinned, self._log = pinned, pinned.log
        self._objects = objects
        self._with_stale = with_stale
        self._on_skipped = on_skipped
        self._marks: set[str] = set()  # whose markers have been seen
        self._format: asyncio.Task[None] | None = None

    async def run(self) -> None:
        async for channels in self._channels():
            await for_each(self._try_channel, channels)
            self.listed = int(channels[-1][0].digest[:3], 16) / 16**3
        await self._pinned.confirm()
        if self.counts["rebuilt"]:  # a sweep is due, to give the states their expiry
            await self._pinned.call(0, b"HDEL", self._log.keys.sweep(), b"retention")

    async def _channels(self) -> AsyncIterator[list[list[Listed]]]:
        """Each channel's files. The last channel of a listing's piece may go on in the next."""
        held: list[Listed] = []
        async for some in self._objects.listing():
            held += some
            if len(held) >= 500:
                *whole, held = (list(files) for _, files in groupby(held, lambda each: each.digest))
                if whole:
                    yield whole
        if held:
            yield [list(files) for _, files in groupby(held, lambda each: each.digest)]

    async def _try_channel(self, files: list[Listed]) -> None:
        try:
            await self._channel(files)
        except Unreachable as error:
            if not await self._objects.is_there(*(each.name for each in files)):
                raise
            paths = " ".join(each.path for each in files if not each.is_flag)
            self._count("unread", f"{paths} ({error.cause})")

    async def _channel(self, files: list[Listed]) -> None:
        # An empty file was cut short by a crash, and so was never any channel's.
        if not (candidates := [each for each in files if each.size and not each.is_flag]):
            return
        opened = {each: found for each in candidates if (found := await self._open(each))}
        newest = max(candidates, key=lambda each: written_at(each.name))
        if newest not in opened:
            self._count("damaged", newest.path)  # an older one may hold what was since retracted
            return
        # Writers' clocks differ, so the heads decide. Of two writers' copies of one head, a whole one wins.
        whole = {each for each in opened if opened[each].header.asleep(each.name).size == each.size}
        chosen = max(
            opened, key=lambda each: (_head(opened[each]), each in whole, opened[each].header.written)
        )
        channel, keys = (header := opened[chosen].header).channel, self._log.keys
        has = await self._pinned.call(keys.partition(channel), b"GET", keys.of(channel).state) or b""
        is_listed = any(each.name.encode() in has for each in candidates)  # which spares a fetch
        if has and (is_listed or not await is_outlived(self._objects, has, header)):
            outcome = _beside(has, opened[chosen])
        elif any(each.is_flag and each.name == chosen.name for each in files) and not self._with_stale:
            outcome = "stale"
        elif chosen not in whole or (blobs := await opened[chosen].blobs()) is None:
            outcome = "damaged"
        else:
            # With another mark and another birth, it is another installation's channel, or a lost Redis's.
            kin = {each for each in opened if _birth(opened[each]) == _birth(opened[chosen])}
            kin |= {each for each in files if mark_of(each.name) == mark_of(chosen.name) and not each.is_flag}
            others = [each.name for each in kin - {chosen}]
            outcome = await self._write(opened[chosen], chosen.name, blobs, others, has)
        self._count(outcome, channel.decode(errors="replace"))

    async def _open(self, listed: Listed) -> Opened | None:
        opened = await open_listed(self._objects, listed)
        return opened if opened and digest_of(opened.header.channel) == listed.digest else None

    async def _write(
        self, opened: Opened, name: str, blobs: list[tuple[Position, str]], others: list[str], replaced: bytes
    ) -> Outcome:
        header, keys = opened.header, self._log.keys
        partition = keys.partition(header.channel)
        if mark_of(name) not in self._marks:
            await self._objects.require_markers([mark_of(name)])
            self._marks.add(mark_of(name))
        self._format = self._format or asyncio.create_task(self._pinned.require_format_2())
        await self._format
        # The rule may have been lengthened since the object was written, so its keep_for must delete nothing.
        fields = header.state.split(b" ")
        fields[KEEP_FOR] = b"0"
        state = header.asleep(name).added_to(b" ".join(fields))
        arguments: list[Argument] = [header.channel, name, state, replaced, len(blobs)]
        arguments += [each for id, blob in blobs for each in (blob, bytes(id))]
        named = *keys.of(header.channel), keys.retired(partition), keys.blobs(partition)
        await self._pinned.require_room(partition, cost_of(len(state), 1 + len(blobs), 0))
        answer = await self._pinned.run(partition, _REBUILD, named, [*arguments, *others])
        return _beside(answer, opened) if isinstance(answer, bytes) else "rebuilt" if answer else "stale"

    def _count(self, outcome: Outcome, what: str) -> None:
        self.counts[outcome] += 1
        if outcome not in ("rebuilt", "present"):
            self._on_skipped(outcome, what)


async def adopt_store(pinned: PinnedLog, objects: Objects) -> None:
    """Declare that this is the store of all the objects, so that those which it lacks are lost."""
    marks = set(await marks_of(pinned.log))
    async for found in sleepers(pinned.log):
        marks.update(mark_of(asleep.object) for asleep in found.values())
    async for some in objects.listing():
        marks.update(mark_of(each.name) for each in some)
    for mark in marks:
        await objects.place_marker(mark)


def _head(opened: Opened) -> Position:
    return position(opened.header.state.partition(b" ")[0])


def _birth(opened: Opened) -> list[bytes]:
    return opened.header.state.split()[1:2]


def _beside(state: bytes, opened: Opened) -> Outcome:
    """Whether the channel that Redis has is the object's, or a continuation of it."""
    head, _, rest = state.partition(b" ")
    same_birth = rest.split()[:1] == _birth(opened)
    with suppress(ValueError):
        if same_birth and position(head) >= _head(opened):
            return "present"
    return "other"
