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
from tailrace_shared.telemetry import metrics

from .call import Append, Caller

CALL_MESSAGES = 1000
CALL_BYTES = 4 * 1024 * 1024
QUEUE_BYTES = 128 * 1024 * 1024  # accepted and not yet stored; past this a publish is told `busy`
_CHANNEL, _RECORD, _SIZE = map(attrgetter, ("channel", "record", "size"))


class _Ticket(Struct):
    """One request's count of messages that have no outcome yet."""

    left: int
    done: Callable[[], None]


class _Bundle(Struct):
    """Messages of one channel that follow each other in one request. They go in one call."""

    appends: Sequence[Append]
    size: int
    ticket: _Ticket


class Appender:
    def __init__(self, log: Log, retention: Retention, room: Room, wait_replicas: int) -> None:
        self._log = log
        self._new_caller = partial(Caller, log, retention, room, wait_replicas)
        self._queues: dict[int, _Queue] = {}
        self._queue_of = lru_cache(maxsize=4096)(self._find_queue)

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """Store `appends`, in order within each channel, and call `done` when each has its outcome."""
        ticket = _Ticket(len(appends), done)
        if len(appends) == 1:
            self._queue_of(appends[0].channel).put(_Bundle(appends, len(appends[0].record), ticket))
            return
        for channel, neighbours in groupby(appends, _CHANNEL):
            queue = self._queue_of(channel)
            for bundle in _bundles(list(neighbours), ticket):
                queue.put(bundle)

    async def require_room(self, post: Append) -> None:
        """Refuse a client's post now if Redis is too full for it, before it is counted or filtered."""
        await self._log.with_retries(lambda: self._queue_of(post.channel).caller.require_room(post))

    def _find_queue(self, channel: bytes) -> "_Queue":
        self._log.require_open()  # from then on the number of partitions is fixed
        if (group := self._log.group_of(channel)) not in self._queues:
            self._queues[group] = _Queue(self._log, self._new_caller(group))
        return self._queues[group]


def _bundles(appends: list[Append], ticket: _Ticket) -> list[_Bundle]:
    """One bundle, or as many as it takes for each to fit a call."""
    size, half = sum(map(len, map(_RECORD, appends))), len(appends) // 2
    if half and (len(appends) > CALL_MESSAGES or size > CALL_BYTES):
        return _bundles(appends[:half], ticket) + _bundles(appends[half:], ticket)
    return [_Bundle(appends, size, ticket)]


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
            _fail([bundle], Problem("busy", "the writer has too much waiting for Redis; try again"))
            asyncio.get_running_loop().call_soon(_settle, [bundle])
            return
        self._waiting.append(bundle)
        self._bytes += bundle.size
        if (
            self._task is None or self._task.done()
        ):  # in an empty context, or it would log this request's fields
            self._task = asyncio.create_task(self._drain(), context=Context())

    async def _drain(self) -> None:
        while self._waiting:
            taken = self._take()
            behind = bool(self._waiting)
            by_channel: dict[bytes, list[Append]] = {}
            for bundle in taken:
                by_channel.setdefault(bundle.appends[0].channel, []).extend(bundle.appends)
            try:
                await self.caller.send(by_channel, sum(map(_SIZE, taken)))
            except Exception as error:
                problem = error if isinstance(error, Problem) else Damaged(str(error))
                if isinstance(problem, Unavailable):
                    self._log.report(problem)
                    while self._waiting:  # they would wait as long again for the same answer
                        taken += self._take()
                _fail(taken, problem)
            # With a backlog the next call goes first, so that Redis works while we answer.
            # Doing that every time would slow single publishes down.
            if behind:
                asyncio.get_running_loop().call_soon(_settle, taken)
            else:
                _settle(taken)

    def _take(self) -> list[_Bundle]:
        taken: list[_Bundle] = []
        waiting, count, size = self._waiting, 0, 0
        while waiting:
            bundle = waiting[0]
            count += len(bundle.appends)
            if taken and (count > CALL_MESSAGES or size + bundle.size > CALL_BYTES):
                break
            taken.append(waiting.popleft())
            size += bundle.size
        self._bytes -= size
        return taken


def _fail(bundles: list[_Bundle], problem: Problem) -> None:
    for bundle in bundles:
        for append in bundle.appends:
            append.problem = problem


def _settle(bundles: list[_Bundle]) -> None:
    appends = [append for bundle in bundles for append in bundle.appends]
    unstored = [append for append in appends if append.repeated or append.problem is not None]
    for append in unstored:
        metrics.PUBLISHES.add(1, "repeated" if append.problem is None else "failed")
    metrics.PUBLISHES.add(len(appends) - len(unstored), "stored")
    for bundle in bundles:
        ticket = bundle.ticket
        ticket.left -= len(bundle.appends)
        if not ticket.left:
            ticket.done()
