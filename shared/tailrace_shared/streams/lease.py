"""A job's lease, which one writer at a time holds. lua/lease.lua decides who."""

import secrets
from collections.abc import Callable

from msgspec import Struct, field

from .log import Log
from .scripts import load_script

_LEASE = load_script("lua/lease")


class Lease(Struct):
    """Times are Redis's, in ms."""

    now: int
    began: int  # when the job's record was made
    changed: int  # when the rules last changed
    finished: dict[str, int]  # by chore; 0 if it never was, or not under the present rules

    def is_due(self, chore: str, every_seconds: float) -> bool:
        return self.finished[chore] <= self.now - every_seconds * 1000


class Claim(Struct):
    """One writer's claim to a job."""

    key: bytes  # the job's record, in partition 0
    rules: Callable[[], bytes]  # a digest of the writer's rules
    recorded: dict[str, bool]  # the chores whose end Redis records, and whether new rules make each due
    writer: str = field(default_factory=lambda: secrets.token_hex(8))

    async def renew(self, log: Log, finished: str) -> Lease | bool:
        """True if another writer holds the lease, and False while the writers' rules differ."""
        chores = [part for name, redo in self.recorded.items() for part in (name, b"%d" % redo)]
        answer = await log.primary(0).run(_LEASE, (self.key,), (self.writer, self.rules(), finished, *chores))
        if len(answer) <= 1:
            return bool(answer)
        _, now, began, changed, *times = answer
        return Lease(now, began, changed, dict(zip(self.recorded, times, strict=True)))
