"""The metrics that have to be looked up: the event loop's lag, open files, and Redis's health."""

import asyncio
import os
import resource
import time
from contextlib import suppress

from ..log.inspecting import memory_of_primaries
from ..log.store import Store
from ..problems import Problem
from . import metrics

_LAG_SECONDS = 0.1
_LOOK_SECONDS = 1


async def watch_loop() -> None:
    while True:
        due = time.monotonic() + _LAG_SECONDS
        await asyncio.sleep(_LAG_SECONDS)
        metrics.LOOP_LAG.observe(max(0.0, time.monotonic() - due))


async def watch_resources(store: Store) -> None:
    metrics.FILE_LIMIT.set(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    while True:
        with suppress(OSError):  # listing needs a file itself, and there may be none left
            # Since Linux 6.2 the folder's size is the count.
            metrics.OPEN_FILES.set(_size("/proc/self/fd") or len(os.listdir("/dev/fd")))
        try:
            primaries = await memory_of_primaries(store)
        except Problem:
            metrics.REDIS_UP.set(0)
        else:
            used, limit = max(primaries, key=lambda each: (each[0] / each[1] if each[1] else 0, each[0]))
            metrics.REDIS_UP.set(1)
            metrics.REDIS_MEMORY.set(used)
            metrics.REDIS_MEMORY_LIMIT.set(limit)
        await asyncio.sleep(_LOOK_SECONDS)


def _size(path: str) -> int:
    return os.stat(path).st_size if os.path.exists(path) else 0
