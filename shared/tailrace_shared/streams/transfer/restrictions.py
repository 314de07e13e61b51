"""Bans, locks and revocations, out of one log and into another. An import adds them and lifts none."""

from collections.abc import AsyncIterator, Sequence

from tailrace_shared.model.bans import Ban
from tailrace_shared.model.names import chosen, covers, overlap
from tailrace_shared.model.transfer import Lock, Restriction, Revocation
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.moderation.locks import Locks
from tailrace_shared.streams.moderation.revocations import all_revocations, store_revocations
from tailrace_shared.streams.moderation.writes import Writes

from .pinned import PinnedLog

A_CALL = 200


class Restrictions:
    """Those that bear on the channels of `patterns`. A revocation bears on every channel."""

    def __init__(self, pinned: PinnedLog, patterns: Sequence[str]) -> None:
        self._pinned, self._patterns = pinned, patterns
        self._writes = Writes(pinned.log, wait_replicas=0)
        self._bans, self._locks = Bans(pinned.log, self._writes), Locks(pinned.log, self._writes)
        self._waiting: list[Restriction] = []
        self._given: set[Lock | str] = set()  # the locks and the banned senders of the import

    def bears(self, restriction: Restriction) -> bool:
        if isinstance(restriction, Ban) and self._patterns:
            return any(overlap(pattern, restriction.match) for pattern in self._patterns)
        return not isinstance(restriction, Lock) or chosen(self._patterns, restriction.channel)

    async def all(self) -> AsyncIterator[Restriction]:
        async for each in self._liftable():
            yield each
        async for revocations in all_revocations(self._pinned.log):
            for sender, before in revocations:
                yield Revocation(sender, before)

    async def any(self) -> bool:
        return await anext(self.all(), None) is not None

    async def add(self, restriction: Restriction) -> None:
        self._waiting.append(restriction)
        if not isinstance(restriction, Revocation):
            self._given.add(restriction.sender if isinstance(restriction, Ban) else restriction)
        if len(self._waiting) >= A_CALL:
            await self.flush()

    async def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        await self._pinned.require_format_2()
        await self._bans.restore([each for each in waiting if isinstance(each, Ban)])
        revocations = [(each.sender, each.before) for each in waiting if isinstance(each, Revocation)]
        await store_revocations(self._pinned.log, self._writes, revocations)
        for each in waiting:
            if isinstance(each, Lock):
                await self._locks.set(each.channel.encode(), True)

    async def not_given(self, exported: Sequence[str]) -> AsyncIterator[Ban | Lock]:
        """The bans and locks that the import lacked, within the patterns that were `exported`."""
        async for each in self._liftable():
            key, scope = (each.sender, each.match) if isinstance(each, Ban) else (each, each.channel)
            if key not in self._given and (not exported or any(covers(one, scope) for one in exported)):
                yield each

    async def _liftable(self) -> AsyncIterator[Ban | Lock]:
        async for bans in self._bans.all():
            for ban in filter(self.bears, bans):
                yield ban
        async for names in self._locks.all():
            for lock in filter(self.bears, (Lock(name.decode()) for name in names)):
                yield lock
