"""Deleting the objects that no state names any more, after their grace."""

import time
from collections import Counter
from contextlib import suppress
from itertools import groupby

import structlog
from msgspec import Struct

from tailrace_shared.blobs.object_names import digest_of, is_object_name, mark_of, written_at
from tailrace_shared.blobs.objects import Listed, Objects
from tailrace_shared.blobs.opening import open_listed
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.connections.errors import Damaged
from tailrace_shared.model.asleep import KEEP_FOR
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .blob_owners import watch
from .census import Names, is_outlived, sleepers, states_of
from .object_owners import mark_in_redis, marks_of
from .rule_sets import Retention
from .sweep import FIELDS_A_CALL, Pace, scan_list

logger = structlog.get_logger()

_RETIRED, _STALE = load_script("retention/retired"), load_script("retention/stale")
_ORPHAN = load_script("retention/orphan")
_YOUNG_SECONDS = 1800  # short, so that the daily hunt finds an erased channel's orphan while it has a state


class Lifetimes(Struct):
    log: Log
    retention: Retention
    objects: Objects
    grace: float  # seconds
    pause: float  # seconds between two calls of `watch`, after which a partition's grace starts again

    async def watch(self, partition: int) -> bool:
        """Whether the partition has been on this Redis for the grace, so that no restore is likely."""
        key = self.log.keys.objects(partition)
        return (await watch(self.log, partition, self.grace, self.pause, key=key))[0] is not None

    async def tend_retired(self, partition: int) -> None:
        """Delete what is past its grace, and tell the store which of the rest a rebuild should not take."""
        log, key, primary = self.log, self.log.keys.retired(partition), self.log.primary(partition)
        async for listed in scan_list(log, partition, key, FIELDS_A_CALL):
            pace = Pace()
            named = {
                name.decode(errors="replace"): value.partition(b" ")[2] for name, value in listed.items()
            }
            named = {name: channel for name, channel in sorted(named.items()) if is_object_name(name)}
            await mark_in_redis(log, partition)  # a rebuilt partition has none, and so nothing to watch
            grace = int(self.grace * 1000) if await self.watch(partition) else b""
            keys = [
                key,
                *(each for channel in named.values() for each in log.keys.channel(partition, channel)),
            ]
            verdicts = dict(zip(named, await primary.run(_RETIRED, keys, [grace, *named]), strict=True))
            await pace.rest()
            for _, group in groupby(named, mark_of):  # a mark that lacks its marker holds up no other
                names = list(group)
                with suppress(Unreachable):  # a full store takes no flag, and must still be emptied
                    if stale := [name for name in names if verdicts[name] == b"stale"]:
                        await self.objects.flag_stale([(named[name], name) for name in stale])
                        await primary.run(_STALE, [key], stale)
                with suppress(Unreachable):
                    if due := [name for name in names if verdicts[name] == b"delete"]:
                        await self.objects.delete([(named[name], name) for name in due])
                        await primary.call(b"HDEL", key, *due)

    async def retire_orphans(self) -> None:
        """Find our objects that Redis has forgotten, as when a state expires or a failover loses a sleep.

        The scan only picks the suspects. Each is looked up again, and then still has its grace.
        """
        marks, named = await marks_of(self.log), Names()
        before = (time.time() - min(self.grace, _YOUNG_SECONDS)) * 1000
        if not marks:
            return
        await self.objects.require_markers(await marks_of(self.log, placed=True))  # before the long scan
        async for found in sleepers(self.log):
            for asleep in found.values():
                named.add(asleep.object)
        verdicts = Counter[bytes]()
        async for some in self.objects.listing():
            for each in some:
                ours = mark_of(each.name) in marks and written_at(each.name) < before
                if ours and (each.is_flag or each.name not in named):
                    with self.log.reporting(Damaged):
                        verdicts[await self._retire(each, marks[mark_of(each.name)])] += 1
        if retired := verdicts[b"retired"]:
            logger.info("retired objects that no channel refers to", objects=retired)
        if unknown := verdicts[b"unknown"]:
            what = "the store has sleeping channels that Redis has lost"
            logger.warning(what, objects=unknown, fix="run `tailrace rebuild`", every=3600)

    async def _retire(self, listed: Listed, partition: int) -> bytes:
        """Returns an answer like those of orphan.lua, or nothing."""
        log, key = self.log, self.log.keys.retired(partition)
        if await log.primary(partition).call(b"HGET", key, listed.name):
            return b""
        try:
            opened = await open_listed(self.objects, listed)
        except Unreachable:
            if await self.objects.is_there(listed.name):
                return b""  # until the next listing, which would otherwise start again at once
            raise
        if opened is None:
            logger.warning("an object that no channel refers to is damaged", path=listed.path, every=60)
            return b""
        channel = opened.header.channel
        if digest_of(channel) != listed.digest or log.keys.partition(channel) != partition:
            return b""
        keys = *log.keys.of(channel), key
        rule, header = self.retention.rule_of(channel), opened.header
        state = (await states_of(log, [channel]))[channel]
        if not listed.is_flag and await is_outlived(self.objects, state, header):
            return b"unknown"
        keep_for = rule.keep_for if rule else int(header.state.split()[KEEP_FOR])
        until = 0 if listed.is_flag else header.rows[-1].last.ms + keep_for if keep_for else b""
        verdict: bytes = await log.primary(partition).run(_ORPHAN, keys, (channel, listed.name, until))
        if verdict == b"named" and listed.is_flag:  # a failover has lost the change
            await self.objects.unflag(listed)
        return verdict
