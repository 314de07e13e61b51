"""Large messages: a body goes to a blob before its record goes to the log."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct, field

from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import records
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append, fail
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.blob_owners import own_mark


class Offloader(Struct):
    log: Log
    appender: Appender
    blobs: Blobs
    threshold: int  # bytes
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def is_large(self, append: Append) -> bool:
        record = append.record
        return len(record) > self.threshold and len(records.unpack(record)[1]) > self.threshold

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """As `Appender.submit`, for messages of which some are large."""
        self.log.require_open()
        self.tasks.add(task := asyncio.create_task(self._offload(appends, done)))
        task.add_done_callback(self.tasks.discard)

    async def _offload(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        large = list(filter(self.is_large, appends))
        await asyncio.gather(*map(self._write_blob, large))
        # A failed message will be sent again, so its channel's later ones fail too, and keep their order.
        failed: dict[bytes, Problem] = {}
        for append in appends:
            if problem := failed.get(append.channel, append.problem):
                fail([append], failed.setdefault(append.channel, problem))
        unsent = [append.blob for append in large if append.blob and append.problem]
        if ready := [append for append in appends if append.problem is None]:
            stored = asyncio.Event()
            self.appender.submit(ready, stored.set)
            await stored.wait()
        done()
        # After a 503 the append may have happened, so those blobs are left to the sweep.
        refused = [a.blob for a in large if a.repeated or (a.problem and a.problem.status != 503)]
        with suppress(Unreachable):
            await self.blobs.delete(unsent + refused)

    async def _write_blob(self, append: Append) -> None:
        partition = self.log.keys.partition(append.channel)
        try:
            mark = await own_mark(self.log, partition)
            append.blob = await self.blobs.put(partition, mark, records.unpack(append.record)[1])
            append.record = records.referring(append.record, append.blob)
        except Unavailable as problem:
            append.problem = problem.with_traceback(None)
        except Unreachable as problem:
            append.problem = Unreachable(problem.cause)  # without the frames that hold the body
