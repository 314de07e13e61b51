"""Queues of messages for Redis. Whatever arrives while one call is out goes in the next, with no timer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room

from .call import Append, ByChannel, Caller, fail

CALL_MESSAGES = 1000
CALL_BYTES = 4 * 1024 * 1024
QUEUE_BYTES = 128 * 1024 * 1024  # accepted and not yet stored; past this a publish is told `busy`


class _Bundle(Struct):
    """Messages of one channel that follow each other in one request. They go in one call."""

    appends: Sequence[Append]
    size: int
    done: Callable[[], None]


class _Queue:
    """One group's appends. One call is out at a time, which keeps the order and makes retries safe."""

    def __init__(self, log: Log, caller: Caller) -> None:
        self.caller = caller
        self._log = log
        self._waiting: deque[_Bundle] = deque()
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None

    def put(self, bundle: _Bundle) -> None:
        if self._bytes > QUEUE_BYTES:
            fail(bundle.appends, Problem("busy", "the writer has too much waiting for Redis; try again"))
            asyncio.get_running_loop().call_soon(bundle.done)
            return
        self._waiting.append(bundle)
        self._bytes += bundle.size
        if self._task is None or self._task.done():
            # An empty context keeps this request's fields out of the task's log lines.
            self._task = asyncio.create_task(self._drain(), context=Context())

    async def _drain(self) -> None:
        while self._waiting:
            taken, by_channel, size = self._take()
            behind = bool(self._waiting)
            try:
                await self.caller.send(by_channel, size)
            except Exception as error:
                problem = error if isinstance(error, Problem) else Damaged(str(error))
                if isinstance(problem, Unavailable):
                    self._log.report(problem)
                    while self._waiting:  # the rest would wait as long again for the same answer
                        taken += self._take()[0]
                fail([append for bundle in taken for append in bundle.appends], problem)
            # With a backlog the next call goes first, so that Redis works while we answer.
            # Doing that every time would slow single publishes down.
            if behind:
                asyncio.get_running_loop().call_soon(_settle, taken)
            else:
                _settle(taken)

    def _take(self) -> tuple[list[_Bundle], ByChannel, int]:
        """As many bundles as fit one call, their messages, and their bytes."""
        taken: list[_Bundle] = []
        by_channel: ByChannel = {}
        waiting, count, size = self._waiting, 0, 0
        while waiting:
            bundle = waiting[0]
            count += len(bundle.appends)
            if taken and (count > CALL_MESSAGES or size + bundle.size > CALL_BYTES):
                break
            taken.append(waiting.popleft())
            by_channel.setdefault(bundle.appends[0].channel, []).extend(bundle.appends)
            size += bundle.size
        self._bytes -= size
        return taken, by_channel, size


class Appender:
    def __init__(self, log: Log, retention: Retention, room: Room, wait_replicas: int) -> None:
        self._log = log
        self._new_caller = partial(Caller, log, retention, room, wait_replicas)
        self._queues: dict[int, _Queue] = {}
        self._queue_of = lru_cache(maxsize=4096)(self._find_queue)

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """Store `appends`, in order within each channel, and call `done` when each has its outcome."""
        if len(appends) == 1:
            self._queue_of(appends[0].channel).put(_Bundle(appends, len(appends[0].record), done))
            return
        runs = [run for _, some in groupby(appends, attrgetter("channel")) for run in _split(list(some))]
        left = len(runs)

        def count_down() -> None:
            nonlocal left
            if not (left := left - 1):
                done()

        for run, size in runs:
            self._queue_of(run[0].channel).put(_Bundle(run, size, count_down))

    async def require_room(self, post: Append) -> None:
        """Refuse a client's post now if Redis is too full for it, before it is counted or filtered."""
        await self._log.with_retries(lambda: self._queue_of(post.channel).caller.require_room(post))

    def _find_queue(self, channel: bytes) -> _Queue:
        self._log.require_open()  # from then on the number of partitions is fixed
        if (group := self._log.group_of(channel)) not in self._queues:
            self._queues[group] = _Queue(self._log, self._new_caller(group))
        return self._queues[group]


def _split(appends: list[Append]) -> list[tuple[list[Append], int]]:
    """Halve `appends` until each part fits a call. Each part comes with its bytes."""
    size, half = sum([len(append.record) for append in appends]), len(appends) // 2
    if half and (len(appends) > CALL_MESSAGES or size > CALL_BYTES):
        return _split(appends[:half]) + _split(appends[half:])
    return [(appends, size)]


def _settle(bundles: list[_Bundle]) -> None:
    for bundle in bundles:
        bundle.done()
