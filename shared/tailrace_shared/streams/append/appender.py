"""Queues of messages for Redis. Whatever arrives while one call is out goes in the next, with no timer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import partial
from itertools import groupby
from operator import attrgetter

from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room

from .call import Append, AsleepError, Bundle, ByChannel, fail
from .caller import Caller
from .holding import Holding

CALL_MESSAGES = 1000
CALL_BYTES = 4 * 1024 * 1024
QUEUE_BYTES = 128 * 1024 * 1024  # accepted and not yet stored; past this a publish is told `busy`


class _Queue:
    """One group's appends. One call is out at a time, which keeps the order and makes retries safe."""

    def __init__(
        self, log: Log, waker: Waker, new_caller: Callable[[Callable[[Exception | None], None]], Caller]
    ) -> None:
        self.caller = new_caller(self._ended)
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._context = Context()  # an empty one keeps a request's fields out of a call's log lines
        self._waiting: deque[Bundle] = deque()
        self._bytes = 0
        self._busy = False  # a call is out, or about to go
        self._out: list[Bundle] = []
        self._behind = False  # that call had no room for all that waited
        self._holding = Holding(waker, self._put_first)
        self._held = self._holding.channels

    def put(self, bundle: Bundle) -> None:
        if self._held and bundle.appends[0].channel in self._held:
            self._holding.hold(bundle)
            return
        if self._bytes > QUEUE_BYTES:
            fail(bundle.appends, Problem("busy", "the writer has too much waiting for Redis; try again"))
            self._loop.call_soon(bundle.done)
            return
        self._waiting.append(bundle)
        self._bytes += bundle.size
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._send, context=self._context)

    def _put_first(self, bundles: list[Bundle]) -> None:
        """For a channel that has woken."""
        self._waiting.extendleft(reversed(bundles))
        self._bytes += sum(bundle.size for bundle in bundles)
        if bundles and not self._busy:
            self._busy = True
            self._loop.call_soon(self._send, context=self._context)

    def _hold_sleepers(self, answered: list[Bundle]) -> list[Bundle]:
        """Returns the bundles that are settled. What waits behind a held message must not overtake it."""
        settled = self._holding.sift(answered)
        waiting, self._waiting = self._waiting, deque()
        for bundle in waiting:
            if bundle.appends[0].channel in self._held:
                self._bytes -= bundle.size
                self._holding.hold(bundle)
            else:
                self._waiting.append(bundle)
        return settled

    def _send(self) -> None:
        """Call with as many bundles as fit."""
        by_channel: ByChannel = {}
        waiting, out, count, size, posts = self._waiting, self._out, 0, 0, False
        while waiting:
            bundle = waiting[0]
            if out and (count + len(bundle.appends) > CALL_MESSAGES or size + bundle.size > CALL_BYTES):
                break
            out.append(waiting.popleft())
            count += len(appends := bundle.appends)
            size += bundle.size
            if (channel := appends[0].channel) in by_channel:
                by_channel[channel] += appends
            else:
                by_channel[channel] = [*appends]
            for append in appends:
                posts |= append.from_client
        self._bytes -= size
        self._behind = bool(waiting)
        self.caller.send(by_channel, count, size, posts)

    def _ended(self, error: Exception | None) -> None:
        ended, self._out = self._out, []
        if error is None:
            pass
        elif isinstance(error, AsleepError):
            ended = self._hold_sleepers(ended)
        else:
            problem = error if isinstance(error, Problem) else Damaged(str(error))
            if isinstance(problem, Unavailable):
                self._log.report(problem)
                ended += self._waiting  # the rest would wait as long again for the same answer
                self._waiting.clear()
                self._bytes = 0
            fail([append for bundle in ended for append in bundle.appends], problem)
        # With a backlog the next call goes first, so that Redis works while we answer.
        # Doing that every time would slow single publishes down.
        if self._waiting and self._behind:
            self._loop.call_soon(_settle, ended)
            self._send()
            return
        self._busy = bool(self._waiting)
        if self._busy:
            self._loop.call_soon(self._send, context=self._context)
        _settle(ended)


class Appender:
    def __init__(
        self, log: Log, retention: Retention, room: Room, wait_replicas: int, waker: Waker | None = None
    ) -> None:
        self._log = log
        self._waker = waker or Waker(log, retention, room)
        self._new_caller = partial(Caller, log, retention, room, wait_replicas)
        self._queues: dict[int, _Queue] = {}
        self._only: _Queue | None = None  # unless Redis is sharded

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """Store `appends`, in order within each channel, and call `done` when each has its outcome."""
        if len(appends) == 1:
            queue = self._only or self._queue_of(appends[0].channel)
            queue.put(Bundle(appends, len(appends[0].record), done))
            return
        runs = [run for _, some in groupby(appends, attrgetter("channel")) for run in _split(list(some))]
        left = len(runs)

        def count_down() -> None:
            nonlocal left
            if not (left := left - 1):
                done()

        for run, size in runs:
            self._queue_of(run[0].channel).put(Bundle(run, size, count_down))

    async def require_room(self, post: Append) -> None:
        """Refuse a client's post now if Redis is too full for it, before it is counted or filtered."""
        await self._log.with_retries(lambda: self._queue_of(post.channel).caller.require_room(post))

    def _queue_of(self, channel: bytes) -> _Queue:
        self._log.require_open()  # from then on the number of partitions is fixed
        if (group := self._log.group_of(channel)) not in self._queues:
            self._queues[group] = _Queue(self._log, self._waker, partial(self._new_caller, group))
            if len(self._log.groups()) == 1:
                self._only = self._queues[group]
        return self._queues[group]


def _split(appends: list[Append]) -> list[tuple[list[Append], int]]:
    """Halve `appends` until each part fits a call. Each part comes with its bytes."""
    size, half = sum([len(append.record) for append in appends]), len(appends) // 2
    if half and (len(appends) > CALL_MESSAGES or size > CALL_BYTES):
        return _split(appends[:half]) + _split(appends[half:])
    return [(appends, size)]


def _settle(bundles: list[Bundle]) -> None:
    for bundle in bundles:
        bundle.done()
