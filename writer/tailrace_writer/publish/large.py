"""The way to the log for messages of any size: a large body is written to the store for blobs first."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import records
from tailrace_shared.streams.append.appender import Append, Appender
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.blob_owners import own_mark
from tailrace_shared.telemetry import metrics


class Offloader:
    def __init__(self, log: Log, appender: Appender, blobs: Blobs | None, threshold: int) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._log = log
        self._appender = appender
        self._blobs = blobs
        self._threshold = threshold

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """As `Appender.submit`."""
        if self._blobs is None or not (large := [each for each in appends if self._is_large(each.record)]):
            self._appender.submit(appends, done)
            return
        self._log.require_open()
        self.tasks.add(task := asyncio.create_task(self._offload(self._blobs, large, appends, done)))
        task.add_done_callback(self.tasks.discard)

    def _is_large(self, record: bytes) -> bool:
        return len(record) > self._threshold and len(records.unpack(record)[1]) > self._threshold

    async def _offload(
        self, blobs: Blobs, large: list[Append], appends: Sequence[Append], done: Callable[[], None]
    ) -> None:
        await asyncio.gather(*(self._write(blobs, append) for append in large))
        # A channel's later messages must not overtake one that is to be sent again.
        held_up: dict[bytes, Append] = {}
        for append in appends:
            if append.problem is not None or append.channel in held_up:
                append.problem = held_up.setdefault(append.channel, append).problem
        unsent = [append.blob for append in large if append.blob and append.problem]
        ready = [append for append in appends if append.problem is None]
        metrics.PUBLISHES.add(len(appends) - len(ready), "failed")
        if ready:
            stored = asyncio.Event()
            self._appender.submit(ready, stored.set)
            await stored.wait()
        done()
        # After a 503 the append may have happened, so those are left to the sweep.
        refused = [a.blob for a in large if a.repeated or (a.problem and a.problem.status != 503)]
        with suppress(Unreachable):
            await blobs.delete(unsent + refused)

    async def _write(self, blobs: Blobs, append: Append) -> None:
        partition = self._log.keys.partition(append.channel)
        try:
            mark = await own_mark(self._log, partition)
            name = await blobs.put(partition, mark, records.unpack(append.record)[1])
        except Unavailable as problem:
            append.problem = problem.with_traceback(None)
        except Unreachable as problem:
            append.problem = Unreachable(problem.cause)  # without the frames that hold the body
        else:
            append.record, append.blob = records.referring(append.record, name), name
