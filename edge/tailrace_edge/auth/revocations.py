"""The revocations that one worker knows."""

import asyncio
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence

from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.revocations import Revocation, follow_revocations
from tailrace_shared.telemetry import metrics

from .tokens import Grant

_BUCKETS = 1024  # so that an insertion moves a few kilobytes, even among millions


class Revocations:
    """Senders are kept as 64-bit hashes in sorted arrays: a million take 25 MB, far less than in a dict.

    Python keys the hash anew at each start, so nobody can choose a name that collides with another.
    """

    def __init__(self) -> None:
        self.tried = asyncio.Event()  # Redis has been asked, whatever came of it
        self.on_revoked: Callable[[str], None] = lambda sender: None
        self.is_read = False
        self._buckets: dict[int, tuple[array[int], array[int]]] = {}  # hashes, and the second for each

    async def run(self, log: Log) -> None:
        await follow_revocations(log, self.learn, self._on_read)

    def learn(self, revocations: Sequence[Revocation]) -> None:
        """Nothing is forgotten, not even what Redis has lost."""
        for sender, before in revocations:
            if (bucket := (key := hash(sender)) % _BUCKETS) not in self._buckets:
                self._buckets[bucket] = array("q"), array("q")
            keys, seconds = self._buckets[bucket]
            if (at := bisect_left(keys, key)) < len(keys) and keys[at] == key:
                seconds[at] = max(seconds[at], before)
            else:
                keys.insert(at, key)
                seconds.insert(at, before)
                metrics.REVOKED.add()
            self.on_revoked(sender)

    def cover(self, grant: Grant) -> bool:
        if (
            grant.sender is None
            or (bucket := self._buckets.get((key := hash(grant.sender)) % _BUCKETS)) is None
        ):
            return False
        keys, seconds = bucket
        return (at := bisect_left(keys, key)) < len(keys) and keys[at] == key and grant.issued < seconds[at]

    def check(self, grant: Grant) -> Grant:
        if self._buckets and self.cover(grant):
            raise Problem("token_revoked", "the token has been revoked")
        return grant

    def vouch_for(self, grant: Grant) -> Grant:
        """As `check`, but for use now, which needs all the revocations to have been read once."""
        if not self.is_read and grant.sender is not None:
            raise Problem("unavailable", "this edge has not read the revocations yet; try again")
        return self.check(grant)

    def _on_read(self, whole: bool) -> None:
        self.is_read |= whole
        self.tried.set()
