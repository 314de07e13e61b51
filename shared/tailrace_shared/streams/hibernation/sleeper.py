"""Putting channels to sleep: choose, read, list the object as retired, write it, commit.

All of an attempt's calls go by one connection and none is repeated, so one Redis sees them all.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import compress

import structlog

from tailrace_shared.blobs.object_names import new_object_name
from tailrace_shared.blobs.objects import NewObject, Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.connection import Argument, Connection
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.packing import TooLargeError
from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.object_owners import object_mark
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.scripts import load_script
from tailrace_shared.telemetry import metrics

from .draft import ChangedError, Draft
from .marks import waits_of
from .pacing import Metered, Share

logger = structlog.get_logger()

CHANNELS_A_CALL = 64
_SHORT_STEPS = 8  # channels that take no more than this together share one write and one commit
_TOO_LARGE_SECONDS = 24 * 3600  # until such a channel is read again
_CHOOSE, _ENLIST, _COMMIT = (load_script(f"hibernation/{name}") for name in ("choose", "enlist", "commit"))


class Sleeper:
    def __init__(self, log: Log, retention: Retention, blobs: Blobs, grace: float) -> None:
        """`grace` is `--blob-grace`, in seconds."""
        self.share = Share()  # the job's
        self._log = log
        self._retention = retention
        self._objects = Objects(blobs)
        self._listing_ms = int(grace * 1000 / 2)
        self._primary_of = cache(partial(Primary, log.topology))  # not the shared ones, for large reads
        self._too_large: dict[bytes, float] = {}

    async def sleep(self, names: Iterable[bytes], now: bool = False) -> list[bytes]:
        """Put those to sleep that their rules say are due, or with `now` all that can. Returns which did."""
        by_partition: dict[int, list[bytes]] = {}
        for name in dict.fromkeys(names):
            by_partition.setdefault(self._log.keys.partition(name), []).append(name)
        asleep, share = [], Share(1) if now else self.share
        for partition, some in by_partition.items():
            for at in range(0, len(some), CHANNELS_A_CALL):
                connection = await self._primary_of(self._log.group(partition)).connection()
                drafts = await self._choose(connection, share, some[at : at + CHANNELS_A_CALL], now)
                if drafts:
                    await require_format_2(self._log, drafts[0].channel)
                for batch in _runs(sorted(drafts, key=lambda draft: draft.load), _SHORT_STEPS):
                    if packed := await self._pack(connection, share, batch):
                        asleep += await self._store(connection, share, partition, packed)
                    for draft in batch:
                        draft.packed = None  # so that only one long channel is in memory
        return asleep

    async def _choose(
        self, connection: Connection, share: Share, names: list[bytes], now: bool
    ) -> list[Draft]:
        keys, moment = self._log.keys, time.monotonic()
        self._too_large = {name: until for name, until in self._too_large.items() if until > moment}
        asked: dict[bytes, tuple[int, int, bytes]] = {}
        for name in names:
            rule = self._retention.rule_of(name)
            if now:
                asked[name] = 0, 0, b""
            elif rule and rule.hibernate_after and name not in self._too_large:
                asked[name] = *waits_of(rule.hibernate_after), self._retention.of(name)
        if not asked:
            return []
        named = [key for name in asked for key in (*keys.of(name), keys.mark(name))]
        async with share.turn(metered := Metered(connection)):
            at, *answers = await metered.run(_CHOOSE, named, [a for each in asked.values() for a in each])
        drafts = []
        for name, answer in zip(asked, answers, strict=True):
            if isinstance(answer, bytes):
                self._report(name, answer.decode())
            elif answer:
                drafts.append(Draft(name, keys.of(name), asked[name][1], at, *answer))
        return drafts

    async def _pack(self, connection: Connection, share: Share, drafts: list[Draft]) -> list[Draft]:
        """Returns those that are packed."""
        for some in _runs(drafts, 1):
            while some:
                async with share.turn(metered := Metered(connection)):
                    reads = (draft.read(metered) for draft in some)
                    faults = await asyncio.gather(*reads, return_exceptions=True)
                some = [d for d, fault in zip(some, faults, strict=True) if self._goes_on(d, fault)]
                faults = await asyncio.to_thread(_pack_each, some, self._log.keys.prefix)
                some = [d for d, fault in zip(some, faults, strict=True) if self._goes_on(d, fault)]
                some = [draft for draft in some if draft.packed is None]
        return [draft for draft in drafts if draft.packed]

    def _goes_on(self, draft: Draft, fault: BaseException | None) -> bool:
        """One channel's fault stops no other."""
        if isinstance(fault, ChangedError):
            metrics.SLEEPS.add(1, "changed")
        elif isinstance(fault, TooLargeError):
            metrics.SLEEPS.add(1, "too_large")
            self._too_large[draft.channel] = time.monotonic() + _TOO_LARGE_SECONDS
            name = draft.channel.decode(errors="replace")
            logger.warning("a channel is too large to sleep", channel=name, cause=str(fault))
        elif isinstance(fault, Damaged | ValueError | IndexError):
            self._report(draft.channel, fault.cause if isinstance(fault, Damaged) else str(fault))
        elif fault is not None:
            raise fault
        return fault is None

    async def _store(
        self, connection: Connection, share: Share, partition: int, drafts: list[Draft]
    ) -> list[bytes]:
        listed, names = await self._enlist(connection, partition, drafts)
        if not (drafts := list(names)):
            return []
        fields, objects = [], []
        for draft in drafts:
            assert draft.packed is not None
            fields.append(field := draft.packed.header.asleep(names[draft]))
            objects.append(NewObject(draft.channel, field.object, field.size, draft.packed.chunks))
        await self._objects.put(objects)
        async with share.turn(metered := Metered(connection)):
            answers = await self._commit(metered, partition, listed, drafts, fields)
        asleep, refused = [], []
        for each, answer in zip(objects, answers, strict=True):
            if isinstance(answer, bytes):
                self._report(each.channel, answer.decode())
            elif answer:
                asleep.append(each.channel)
                metrics.SLEPT_BYTES.add(each.size)
            else:
                refused.append((each.channel, each.name))
        metrics.SLEEPS.add(len(asleep), "asleep")
        metrics.SLEEPS.add(len(refused), "changed")
        if refused:  # no state ever named these, and they may hold what was just retracted
            with suppress(Unreachable):
                await self._objects.delete(refused)
        return asleep

    async def _enlist(
        self, connection: Connection, partition: int, drafts: list[Draft]
    ) -> tuple[int, dict[Draft, str]]:
        """Returns the time, and an object's name for each channel that has not changed."""
        keys, mark = self._log.keys, await object_mark(self._log, self._objects, partition)
        names = {draft: new_object_name(mark) for draft in drafts}
        named = [keys.metas[partition], keys.retired(partition), *(draft.keys.state for draft in drafts)]
        arguments: list[Argument] = [a for each in drafts for a in (names[each], each.channel, each.state)]
        listed, *answers = await connection.run(_ENLIST, named, arguments)
        metrics.SLEEPS.add(answers.count(0), "changed")
        return listed, dict(compress(names.items(), answers))

    async def _commit(
        self, connection: Metered, partition: int, listed: int, drafts: list[Draft], fields: list[Asleep]
    ) -> list[int | bytes]:
        names = self._log.keys
        keys = [names.retired(partition), names.purges(partition), names.surplus(partition)]
        arguments: list[Argument] = [listed, self._listing_ms]
        for draft, field in zip(drafts, fields, strict=True):
            keys += (*draft.keys, names.copy(partition, draft.channel), names.mark(draft.channel))
            arguments += (draft.channel, draft.quiet, draft.state, draft.first, draft.notes, field.field())
        return list(await connection.run(_COMMIT, keys, arguments))

    def _report(self, channel: bytes, cause: str) -> None:
        metrics.SLEEPS.add(1, "failed")
        self._log.report(Damaged(f"cannot put {channel.decode(errors='replace')!r} to sleep: {cause}"))


def _runs(drafts: list[Draft], steps: int) -> Iterable[list[Draft]]:
    """Runs that take at most `steps` to read, or have one channel."""
    while drafts:
        load, count = drafts[0].load, 1
        while count < len(drafts) and (load := load + drafts[count].load) <= steps:
            count += 1
        yield drafts[:count]
        drafts = drafts[count:]


def _pack_each(drafts: Sequence[Draft], prefix: bytes) -> list[BaseException | None]:
    faults: list[BaseException | None] = []
    for draft in drafts:
        try:
            draft.pack(prefix)
            faults.append(None)
        except (ChangedError, TooLargeError, ValueError, IndexError) as fault:
            faults.append(fault)
    return faults
