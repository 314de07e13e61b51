"""One pace for all listings, so that many at once take no more of Redis than one."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

_REST = 2  # times as long as the work took: less than the sweep's, since someone is waiting
_LONGEST_STEP_SECONDS = 0.1  # a longer step was waiting for something, and not keeping Redis busy
_PACE = load_script("listing/pace")


class SharedPace:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._turn = asyncio.Lock()
        self._worked = 0  # microseconds. The next step rests for them, so a client that leaves saves no rest.

    @asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        async with self._turn:
            log, worked, self._worked = self._log, self._worked, 0
            wait = await log.primary(0).run(_PACE, (log.keys.listing(),), (worked, worked * _REST))
            await asyncio.sleep(wait / 1e6)
            began = time.monotonic()
            try:
                yield
            finally:
                self._worked = int(min(time.monotonic() - began, _LONGEST_STEP_SECONDS) * 1e6)
