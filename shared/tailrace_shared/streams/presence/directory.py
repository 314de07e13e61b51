"""One process's view of the rooms in Redis: which have changed, and who is in them.

Every process that has a rule with presence settles once a second, so the rooms need no writer and no leader.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.connection import Argument, Script
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.presence import MOST_LISTED, State
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

SETTLE_AT = 0.4  # seconds into each of Redis's: just after send.lua's rooms fall due
ROOMS_AT_ONCE = 200
_MENDING_SECONDS = 5  # that a request waits for the rooms to be whole again
_SETTLE, _READ = load_script("presence/settle"), load_script("presence/read")


class Changes(Struct):
    channels: list[bytes] | None  # None if any room may have changed
    more: bool


class Directory:
    def __init__(self, log: Log, in_force: InForce) -> None:
        self.log = log
        self.in_force = in_force
        self.epoch = b""
        self.server = b""
        self.mending = True  # the rooms may lack members that workers are about to report
        self._followed, self._read_to = (b"", b""), -1
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Redis's time in seconds, which puts all workers in step."""
        return time.monotonic() + self._offset

    async def next_second(self, phase: float = 0) -> int:
        """Sleep until `phase` into a second, and return that second."""
        second = math.floor((now := self.now()) - phase + 0.01) + 1  # a timer may fire a little early
        await asyncio.sleep(second + phase - now)
        return max(second, math.floor(self.now() - phase))

    async def run(self) -> None:
        """For a process that has no subscribers to tell."""
        await self.log.opened.wait()
        while True:
            with self.log.reporting(Unavailable):
                while self.in_force.settings.has_presence and (await self.settle()).more:
                    pass
            await self.next_second(SETTLE_AT)

    async def call(self, script: Script, *arguments: Argument) -> tuple[bytes, Any]:
        """Run a script that includes state.lua. Returns the name of the Redis, and its answer."""
        connection, keys = await self.log.primary(0).connection(), self.log.keys.presence()
        answer = await connection.run(script, keys, (connection.server, self.epoch, *arguments))
        return connection.server, answer

    async def settle(self, follow: bool = False) -> Changes:
        """Do a step of what is due. With `follow`, learn what has changed since the last call with it."""
        began, wanted = time.monotonic(), any(each.occupancy for each in self.in_force.settings.webhooks)
        server, answer = await self.call(_SETTLE, self._read_to if follow else -1, int(wanted))
        epoch, ms, mending, more, last, lists = answer
        self._offset = min(max(self._offset, ms / 1000 - time.monotonic()), ms / 1000 - began)
        self.server, self.epoch, self.mending = server, epoch, bool(mending)
        if follow:
            lists = lists if self._followed == (server, epoch) else None
            self._followed, self._read_to = (server, epoch), last
        channels = None if lists is None else [name for each in lists for name in each.split(b"\n")]
        return Changes(channels, bool(more))

    async def read(self, channels: Sequence[bytes], most: int = MOST_LISTED) -> list[State]:
        """The states of the first channels: of one at least, unless Redis has just lost the rooms."""
        keys = self.log.keys.presence()
        answer = await self.log.primary(0).run(_READ, keys, (self.epoch, most, *channels[:ROOMS_AT_ONCE]))
        return [State(count, tuple(entries)) for count, entries in answer or ()]

    async def state_of(self, channel: bytes, most: int) -> State:
        deadline = time.monotonic() + _MENDING_SECONDS
        while self.mending or not (states := await self.log.with_retries(lambda: self.read([channel], most))):
            if time.monotonic() > deadline:
                raise Problem("unavailable", "presence is being rebuilt after a fault of Redis; try again")
            await self.log.with_retries(self.settle)
            await asyncio.sleep(0.25 if self.mending else 0)
        return states[0]
