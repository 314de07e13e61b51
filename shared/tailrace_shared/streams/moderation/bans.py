"""Bans. Partition 0 has the originals, and every other partition a copy for append.lua to check."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from itertools import chain

import msgspec
from msgspec import Struct

from tailrace_shared.model import jsontext
from tailrace_shared.model.bans import Ban
from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.sweep import FIELDS_A_CALL, Pace, scan_list
from tailrace_shared.streams.scripts import load_script

from .writes import Writes

_BAN, _LIST = load_script("moderation/ban"), load_script("moderation/ban_list")
_FIELDS = load_script("moderation/fields")
_STORED = msgspec.json.Decoder(Ban)


class Bans(Struct):
    log: Log
    writes: Writes
    _mended_on: dict[int, bytes] | None = None  # each shard's Redis, as of the last `mend`

    async def put(self, sender: str, match: str, duration: int | None, reason: str | None) -> None:
        """Once this returns, every partition has the ban. `duration` is in ms."""
        await require_format_2(self.log)
        now = await self.log.now()
        ban = Ban(sender, match, reason, now, duration and now + duration)
        await self._change(b"put", {sender.encode(): jsontext.encode(ban)})

    async def lift(self, sender: str) -> None:
        await self.log.now()  # waits until the number of partitions is known
        await self._change(b"put", {sender.encode(): b""})

    async def restore(self, bans: Sequence[Ban]) -> None:
        """Store bans from an export, but for those that have ended or that a later one has replaced."""
        if bans:
            await require_format_2(self.log)
            oldest_first = sorted(bans, key=lambda ban: ban.since)
            await self._change(
                b"restore", {ban.sender.encode(): jsontext.encode(ban) for ban in oldest_first}
            )

    async def get(self, sender: str) -> Ban | None:
        now = await self.log.now()
        (text,) = await self._read(0, [sender.encode()])
        ban = _STORED.decode(text) if text else None
        return ban if ban and (ban.until is None or now < ban.until) else None

    async def page(self, cursor: int | None, limit: int) -> tuple[list[Ban], int | None]:
        """Up to `limit` bans, newest first, and the cursor for the next page if there is one."""
        log, after = self.log, b"-inf" if cursor is None else -cursor
        score, texts = await log.with_retries(
            lambda: log.primary(0).run(_LIST, (log.keys.ban_order(), log.keys.bans(0)), (after, limit))
        )
        return list(map(_STORED.decode, texts)), -int(float(score)) if score else None

    async def all(self) -> AsyncIterator[list[Ban]]:
        bans, cursor = await self.page(None, FIELDS_A_CALL)
        yield bans
        while cursor is not None:
            bans, cursor = await self.page(cursor, FIELDS_A_CALL)
            yield bans

    async def sweep(self, now: int) -> None:
        """Delete the bans that have ended, and mend the copies of those that were changed lately."""
        due = self.log.keys.ban_due(), 1, now, b"LIMIT", 0, FIELDS_A_CALL
        pace = Pace()
        while senders := await self.log.primary(0).call(b"ZRANGEBYSCORE", *due):
            await self._step(b"settle", await self._change(b"expire", dict.fromkeys(senders, b"")))
            if len(senders) < FIELDS_A_CALL:
                return
            await pace.rest()

    async def mend(self) -> None:
        """Check every copy if a shard has another Redis than last time, which may have lost data."""
        log, servers, pace = self.log, self.log.topology.servers, Pace()
        if servers is self._mended_on:
            return
        for partition in filter(None, log.groups()):
            for source in (
                0,
                partition,
            ):  # for the copies that are missing, and then those that are left over
                async for some in scan_list(log, source, log.keys.bans(source), FIELDS_A_CALL):
                    await self._copy(partition, list(some), must_write=False)
                    await pace.rest()
        self._mended_on = servers

    async def _change(self, step: bytes, bans: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        stored = await self._step(step, bans)
        copies = [self._copy(group, list(bans), must_write=True) for group in self.log.groups() if group]
        # A shard that is down must not keep the ban from the others.
        for outcome in await asyncio.gather(*copies, return_exceptions=True):
            if outcome is not None:
                raise outcome
        return stored

    async def _step(self, step: bytes, bans: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        names = self.log.keys
        keys = [names.ban_order(), names.ban_due(), *map(names.bans, self.log.groups()[0])]
        stored = await self.writes.run(0, _BAN, keys, [step, *chain(*bans.items())])
        return dict(zip(bans, stored, strict=True))

    async def _copy(self, partition: int, senders: list[bytes], must_write: bool) -> None:
        """Compare and set, reading the copies before the originals, so no writer undoes a later change.

        `must_write` gives WAIT something to wait for, as the replicas may lack what an earlier try wrote.
        """
        write = partial(self.writes.run, partition, _FIELDS, [self.log.keys.bans(partition)])
        while True:
            copies, originals = await self._read(partition, senders), await self._read(0, senders)
            if copies == originals and not must_write:
                return
            await write(list(chain(*zip(senders, copies, originals, strict=True))))
            must_write = False

    async def _read(self, partition: int, senders: list[bytes]) -> list[bytes]:
        log = self.log
        found = await log.with_retries(
            lambda: log.primary(partition).call(b"HMGET", log.keys.bans(partition), *senders)
        )
        return [text or b"" for text in found]
