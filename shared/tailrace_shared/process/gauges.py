"""The metrics that have to be looked up: the event loop's lag, what the process uses, and Redis's health."""

import asyncio
import os
import resource
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.telemetry import metrics
from tailrace_shared.telemetry.instruments import VALUES

_LAG_SECONDS = 0.1
_LOOK_SECONDS = 1
_FILES_A_STEP = 1000
_STEP_SECONDS = 0.2


async def watch(log: Log) -> None:
    metrics.RESTARTS.add(any(VALUES.inherited))
    metrics.FILE_LIMIT.set(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    # Apart, so that a Redis that hangs does not freeze the other figures.
    await asyncio.gather(_watch_loop(), _watch_process(), _watch_redis(log))


async def _watch_loop() -> None:
    while True:
        due = time.monotonic() + _LAG_SECONDS
        await asyncio.sleep(_LAG_SECONDS)
        metrics.LOOP_LAG.observe(max(0.0, time.monotonic() - due))


async def _watch_process() -> None:
    while True:
        began, used = time.monotonic(), time.process_time()
        with suppress(OSError):  # these need a file themselves, and there may be none left
            metrics.OPEN_FILES.set(await _open_files())
            pages = int(Path("/proc/self/statm").read_bytes().split()[1])
            metrics.MEMORY.set(pages * resource.getpagesize())
        await asyncio.sleep(_LOOK_SECONDS)
        metrics.CPU.set(round((time.process_time() - used) / (time.monotonic() - began), 3))


async def _open_files() -> int:
    with suppress(FileNotFoundError):
        if count := os.stat("/proc/self/fd").st_size:  # since Linux 6.2
            return count
    return await count_slowly("/dev/fd")


async def count_slowly(folder: str) -> int:
    """Listing 100,000 open files at once would hold up every delivery."""
    count = 0
    with os.scandir(folder) as entries:
        while (step := len(list(islice(entries, _FILES_A_STEP)))) == _FILES_A_STEP:
            count += step
            await asyncio.sleep(_STEP_SECONDS)
    return count + step


async def _watch_redis(log: Log) -> None:
    await log.opened.wait()
    while True:
        try:
            primaries = await log.memory_of_primaries()
        except Problem:
            metrics.REDIS_UP.set(0)
        else:
            used, limit = max(primaries, key=lambda each: (each[0] / each[1] if each[1] else 0, each[0]))
            metrics.REDIS_UP.set(1)
            metrics.REDIS_MEMORY.set(used)
            metrics.REDIS_MEMORY_LIMIT.set(limit)
        await asyncio.sleep(_LOOK_SECONDS)
