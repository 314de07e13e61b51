"""One bound on what clients make a process hold, and the choice of who is closed when it runs out.

A *holder* keeps bytes for a client, such as a socket's backlog or a half-read frame. It has an account only
meanwhile, so idle connections cost nothing. Nobody is refused room: the worst holders are closed afterwards.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

import structlog
from msgspec import Struct

from tailrace_shared.config.limits import Limits
from tailrace_shared.telemetry import metrics

logger = structlog.get_logger()

SMALL_BYTES = 64 * 1024  # up to this size, copying bytes costs less than keeping them apart
USUAL_HEADER_BYTES = 8 * 1024  # a header block up to this size is a connection's fixed cost, and not counted
USUAL_HEADERS = 64  # nor are this many headers, each of which takes far more parsed than on the wire
PROGRESS_BYTES = 16 * 1024  # moving less is no progress, or a byte a second would keep any amount
STALLED_SECONDS = 1  # without progress, after which a holder is closed for the sake of work that could wait
REASON = "this server is short of memory; try again"
_SHARE_BYTES = 256  # the cost of a reference to a shared thing


class Holder(Protocol):
    def evict(self) -> None:
        """Free everything, and end the connection in a way from which its client resumes."""


class _Shared(Struct):
    thing: object
    size: int
    holders: int = 0


class _Account(Struct):
    opened: float
    since: float  # when it last made progress
    moved: int = 0  # bytes since then
    own: int = 0
    things: list[_Shared] = []
    excused: bool = False  # the holder waits for the server, so it never counts as stalled

    def burden(self, now: float) -> tuple[bool, float]:
        """Stalled holders are closed first, however small. A shared thing is split among its holders."""
        size = self.own + sum(each.size / each.holders for each in self.things)
        seconds = min(now - self.since, STALLED_SECONDS / 2) if self.excused else now - self.since
        return seconds > STALLED_SECONDS, size * seconds**2  # squared, to spare a large page that is moving

    def weight(self) -> int:
        return self.own + sum(each.size for each in self.things)


class Budget:
    def __init__(self, most: int) -> None:
        self.most = most
        self.used = 0
        self._accounts: dict[Holder, _Account] = {}
        self._shared: dict[int, _Shared] = {}
        self._reclaiming = False

    def hold(self, holder: Holder, size: int, excused: bool = False) -> None:
        """`holder` now has `size` bytes of its own. Having more than before is progress: they came in."""
        account = self._account(holder)
        grown, account.own, account.excused = size - account.own, size, excused
        self.add(grown)
        if grown > 0:
            self.moved(holder, grown)

    def share(self, holder: Holder, thing: object, size: int, excused: bool = False) -> None:
        """`holder` has `thing` until it is released. A thing that several have is counted once."""
        if (shared := self._shared.get(id(thing))) is None:
            shared = self._shared[id(thing)] = _Shared(thing, size)
            self.used += size
        shared.holders += 1
        account = self._account(holder)
        account.things.append(shared)
        account.own += _SHARE_BYTES
        account.excused = excused
        self.add(_SHARE_BYTES)

    def add(self, size: int) -> None:
        """Count bytes that have no holder to close. A negative size gives them back."""
        self.used += size
        if self.used > self.most and not self._reclaiming:
            self._reclaiming = True
            # Later, because the caller may be iterating over the clients that will be closed.
            asyncio.get_running_loop().call_soon(self._reclaim)

    def moved(self, holder: Holder, size: int) -> None:
        if (account := self._accounts.get(holder)) is not None:
            account.moved += size
            if account.moved >= PROGRESS_BYTES:
                account.since, account.moved = time.monotonic(), 0

    def release(self, holder: Holder) -> None:
        if (account := self._accounts.pop(holder, None)) is not None:
            self.used -= account.own
            for shared in account.things:
                shared.holders -= 1
                if not shared.holders:
                    self.used -= shared.size
                    del self._shared[id(shared.thing)]

    @property
    def is_short(self) -> bool:
        return not self.has_room(0)

    def has_room(self, size: int) -> bool:
        """For work that need not be done at all."""
        return self.used + size <= self.most * 3 // 4

    async def room(self) -> None:
        """Before large work that can wait: gives clients up to a second to take what is held for them."""
        deadline = time.monotonic() + STALLED_SECONDS
        while self.is_short and (now := time.monotonic()) < deadline:
            self.evict_stalled(lambda: self.used <= self.most * 11 // 16)
            recent = (each for each in self._accounts.values() if each.opened > now - STALLED_SECONDS)
            if sum(each.weight() for each in recent) <= SMALL_BYTES:
                return
            await asyncio.sleep(0.02)

    def evict_stalled(self, enough: Callable[[], bool], kind: type[Any] | None = None) -> None:
        """Close stalled holders, or only those that have a thing of `kind`, until that is `enough`."""
        latest = time.monotonic() - STALLED_SECONDS
        stalled = [
            holder
            for holder, account in self._accounts.items()
            if account.since < latest
            and not account.excused
            and (kind is None or any(isinstance(each.thing, kind) for each in account.things))
        ]
        self._evict(stalled, enough)

    def _account(self, holder: Holder) -> _Account:
        if (account := self._accounts.get(holder)) is None:
            account = self._accounts[holder] = _Account(opened=(now := time.monotonic()), since=now)
        return account

    def _reclaim(self) -> None:
        self._reclaiming = False
        # However small the budget, the largest message must get through to someone.
        most = max(self.most, 2 * max((each.weight() for each in self._accounts.values()), default=0))
        if self.used > most:
            # Some way below the bound, so that the holders are not ranked again for every write.
            self._evict(list(self._accounts), lambda: self.used <= most * 7 // 8)

    def _evict(self, holders: list[Holder], enough: Callable[[], bool]) -> None:
        now = time.monotonic()
        holders.sort(key=lambda holder: self._accounts[holder].burden(now))
        while holders and not enough():
            if (holder := holders.pop()) in self._accounts:
                self.release(holder)
                metrics.EVICTIONS.add()
                try:
                    holder.evict()
                except Exception:  # the rest must still go, and whoever asked for room is not to blame
                    logger.exception("closing a client for memory failed")


BUDGET = Budget(Limits().buffer_bytes)  # a process has one, and sets `most` as it starts
