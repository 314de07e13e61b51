"""Resting between calls, so that sleeping or waking takes only a share of Redis's time."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from tailrace_shared.connections.connection import Argument, Connection, Script, pack_start

_REST = 9  # times as long as Redis worked, as in the sweep
_CREDIT_SECONDS = 0.1  # of longer rests, which later calls may use up
_TIME = pack_start(b"TIME", more=0)


class Metered:
    """A connection whose calls go out together, between two readings of Redis's clock.

    Most of a large read's round trip is the writer's own work, so the sweep's measure would not do.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._readings: list[asyncio.Future[Any]] = []

    async def call(self, *command: Argument) -> Any:
        self._bracket()
        return await self._connection.call(*command)

    async def run(self, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument]) -> Any:
        self._bracket()
        return await self._connection.run(script, keys, arguments)

    async def seconds(self) -> float:
        """Infinite if Redis has not told."""
        total = 0.0
        for pair in await asyncio.gather(*self._readings):
            if not all(isinstance(each, list) for each in pair):
                return float("inf")
            began, ended = (int(seconds) + int(microseconds) / 1e6 for seconds, microseconds in pair)
            total += abs(ended - began)
        return total

    def _bracket(self) -> None:
        if (connection := self._connection).alive and not connection.corked:
            ended = connection.send_last(_TIME)  # after whatever is sent in this turn of the loop
            ended.add_done_callback(lambda reading: reading.cancelled() or reading.exception())
            began = connection.send(b"TIME")
            self._readings.append(asyncio.gather(began, ended, return_exceptions=True))


class Share:
    """Like the sweep's `Pace`, but for several tasks, and work that is not Redis's counts as rest."""

    def __init__(self, rest: int = _REST) -> None:
        self._rest = rest
        self._lock = asyncio.Lock()
        self._free_at = 0.0

    @asynccontextmanager
    async def turn(self, meter: Metered | None = None) -> AsyncIterator[None]:
        """Without a meter, all of the block's time counts as Redis's."""
        async with self._lock:
            await asyncio.sleep(self._free_at - time.monotonic())
            began = time.monotonic()
            yield
            worked = min(await meter.seconds() if meter else float("inf"), time.monotonic() - began)
            self._free_at = max(self._free_at, began - _CREDIT_SECONDS) + worked + min(1, self._rest * worked)
