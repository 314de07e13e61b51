"""A job's lease, which one writer at a time holds. lua/lease.lua decides which."""

from msgspec import Struct

from .log import Log
from .scripts import load_script

_LEASE, _RESIGN = load_script("lua/lease"), load_script("lua/resign")


class Lease(Struct):
    """Times are Redis's, in ms."""

    now: int
    began: int  # when the job's record was made
    changed: int  # when the rules last changed
    finished: dict[str, int]  # by chore; 0 if never, or not under the present rules

    def is_due(self, chore: str, every_seconds: float) -> bool:
        return self.finished[chore] <= self.now - every_seconds * 1000


async def claim(
    log: Log, key: bytes, writer: str, rules: bytes, recorded: dict[str, bool], finished: str
) -> tuple[Lease | None, bool]:
    """Returns the lease if `writer` holds it now, and whether the writers' rules differ."""
    chores = [part for name, redo in recorded.items() for part in (name, b"%d" % redo)]
    match await log.primary(0).run(_LEASE, (key,), (writer, rules, finished, *chores)):
        case [1, now, began, changed, *times]:
            return Lease(now, began, changed, dict(zip(recorded, times, strict=True))), False
        case answer:
            return None, not answer


async def resign(log: Log, key: bytes, writer: str) -> None:
    await log.primary(0).run(_RESIGN, (key,), (writer,))
