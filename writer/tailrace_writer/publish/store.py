"""Messages on their way to the log: each gets its request's trace, and a large body goes to a blob first."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.http.response import Pending, Response, refusal
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import check_key
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.blob_owners import own_mark
from tailrace_shared.telemetry import metrics, tracing

Trace = tracing.Publishing | None


def prepare(
    channel: str,
    rule: Rule,
    kind: bytes,
    body: bytes,
    event: str | None,
    sender: str | None,
    info: bytes | None,
    key: str | None,
    type_label: bytes = b"",
) -> Append:
    labels = records.labels(event, sender, info) + type_label if event or sender or info else type_label
    append = Append(channel.encode(), rule, records.pack(kind, body, labels))
    if key:
        append.key = digest(append.channel, (sender or "").encode(), check_key(key).encode())
        # `info` is left out, because a retry under a renewed token is still the same message.
        append.content = digest(*records.plain(kind, body), (event or "").encode())
    return append


@lru_cache(maxsize=4096)
def receipt_start(channel: bytes) -> bytes:
    return b'{"channel":%b,"id":"' % jsontext.encode(channel.decode())


def answer(append: Append) -> Response:
    """The response to a single message, once it has its outcome."""
    if append.problem is not None:
        return refusal(append.problem)
    return Response(200 if append.repeated else 201, receipt_start(append.channel) + append.id + b'"}')


async def awaited(pending: Pending) -> Response:
    answered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    pending.then(answered.set_result)
    response: Response = await asyncio.shield(answered)
    return response


class Store:
    def __init__(self, log: Log, appender: Appender, blobs: Blobs | None, threshold: int) -> None:
        self.offloading: set[asyncio.Task[None]] = set()
        self._log = log
        self._appender = appender
        self._blobs = blobs
        self._threshold = threshold

    def submit(self, appends: Sequence[Append], respond: Callable[[], Response], trace: Trace) -> Pending:
        """Store `appends`, and answer with `respond()` when each has its outcome."""
        if trace is not None and (traceparent := trace.appending()):
            for append in appends:
                append.record = records.with_trace(append.record, traceparent)
        pending = Pending()

        def done() -> None:
            pending.resolve(respond())

        if self._blobs is not None and (large := list(filter(self._is_large, appends))):
            self._log.require_open()
            self.offloading.add(task := asyncio.create_task(self._offload(self._blobs, large, appends, done)))
            task.add_done_callback(self.offloading.discard)
        else:
            self._appender.submit(appends, done)
        return pending

    def _is_large(self, append: Append) -> bool:
        record = append.record
        return len(record) > self._threshold and len(records.unpack(record)[1]) > self._threshold

    async def _offload(
        self, blobs: Blobs, large: list[Append], appends: Sequence[Append], done: Callable[[], None]
    ) -> None:
        await asyncio.gather(*(self._write_blob(blobs, append) for append in large))
        # A failed message will be sent again, so its channel's later ones fail too, and keep their order.
        failed: dict[bytes, Append] = {}
        for append in appends:
            if append.problem is not None or append.channel in failed:
                append.problem = failed.setdefault(append.channel, append).problem
        unsent = [append.blob for append in large if append.blob and append.problem]
        ready = [append for append in appends if append.problem is None]
        metrics.PUBLISHES.add(len(appends) - len(ready), "failed")
        if ready:
            stored = asyncio.Event()
            self._appender.submit(ready, stored.set)
            await stored.wait()
        done()
        # After a 503 the append may have happened, so those blobs are left to the sweep.
        refused = [a.blob for a in large if a.repeated or (a.problem and a.problem.status != 503)]
        with suppress(Unreachable):
            await blobs.delete(unsent + refused)

    async def _write_blob(self, blobs: Blobs, append: Append) -> None:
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
