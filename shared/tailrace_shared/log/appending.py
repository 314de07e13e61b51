"""Appending. Whatever arrives while one call is out goes in the next, so there is no timer to wait on."""

import asyncio
import secrets
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from ..problems import Problem
from ..rules import Rule
from ..telemetry import metrics
from .faults import Damaged, Full, Unavailable
from .keys import FORMAT_VERSION
from .line import Line, Script, call, run
from .link import Argument, Link
from .store import Store

CALL_MESSAGES = 1000
CALL_BYTES = 4 * 1024 * 1024
QUEUE_BYTES = 128 * 1024 * 1024  # accepted and not yet stored; past this a publish is told `busy`
WAIT_MS = 1000
_APPEND = Script("append")
_APPEND_FULL = Script("append_full")
_CHANNEL, _RECORD, _KEY, _BLOB = map(attrgetter, ("channel", "record", "key", "blob"))


class Append(Struct, gc=False):
    """A message to store. Afterwards it has either an `id` or a `problem`."""

    channel: bytes
    rule: Rule
    record: bytes
    key: bytes = b""  # from `digest`: names the attempt, so that a repeat stores nothing
    content: bytes = b""  # from `digest`: tells a repeat from another message under the same key
    blob: str = ""  # the one that `record` refers to
    id: bytes = b""
    repeated: bool = False
    problem: Problem | None = None


def digest(*parts: bytes) -> bytes:
    hasher = blake2b(digest_size=15)
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return urlsafe_b64encode(hasher.digest())


def retention(rule: Rule) -> tuple[int, ...]:
    """A rule as `rule_at` in lua/channel.lua reads it."""
    return rule.keep_messages or 0, rule.keep_for or 0, rule.keep_bytes or 0


async def replicated(link: Link, replicas: int) -> None:
    """Wait for replicas to have all that was written on this link."""
    if replicas and (have := await call(link, b"WAIT", replicas, WAIT_MS)) < replicas:
        raise Unavailable(f"{have} of the {replicas} replicas needed have confirmed a write")


class _Ticket(Struct):
    left: int
    done: Callable[[], None]


class _Bundle(Struct):
    """Messages of one channel that follow each other in one request. They go in one call."""

    appends: Sequence[Append]
    size: int
    ticket: _Ticket


class Appender:
    def __init__(self, store: Store, wait_replicas: int = 0) -> None:
        self._store = store
        self._wait_replicas = wait_replicas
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

    def _find_queue(self, channel: bytes) -> "_Queue":
        store = self._store
        store.require_open()  # from then on the number of partitions is fixed
        group = store.group(store.keys.partition(channel))
        if group not in self._queues:
            self._queues[group] = _Queue(store, group, self._wait_replicas)
        return self._queues[group]


def _bundles(appends: list[Append], ticket: _Ticket) -> list[_Bundle]:
    """One bundle, or as many as it takes for each to fit a call."""
    size, half = sum(map(len, map(_RECORD, appends))), len(appends) // 2
    if half and (len(appends) > CALL_MESSAGES or size > CALL_BYTES):
        return _bundles(appends[:half], ticket) + _bundles(appends[half:], ticket)
    return [_Bundle(appends, size, ticket)]


class _Queue:
    """One group's appends. One call is out at a time, which keeps the order and makes retries safe."""

    def __init__(self, store: Store, group: int, wait_replicas: int) -> None:
        self._store = store
        self._wait_replicas = wait_replicas
        self._line = Line(store.topology, group)  # its own, because WAIT blocks it
        self._record = store.keys.call(group, secrets.token_hex(8).encode())
        self._calls = 0
        self._waiting: deque[_Bundle] = deque()
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None

    def put(self, bundle: _Bundle) -> None:
        if self._bytes > QUEUE_BYTES:
            _fail([bundle], Problem("busy", "the writer has too much waiting for Redis; try again"))
            asyncio.get_running_loop().call_soon(_settle, [bundle], True)
            return
        self._waiting.append(bundle)
        self._bytes += bundle.size
        if self._task is None:
            self._task = asyncio.create_task(
                self._drain(), context=Context()
            )  # not this request's log fields

    async def _drain(self) -> None:
        try:
            while self._waiting:
                taken = self._take()
                behind = bool(self._waiting)
                try:
                    unusual = await self._send(taken)
                except Exception as error:
                    problem = error if isinstance(error, Problem) else Damaged(str(error))
                    if isinstance(problem, Unavailable):
                        self._store.complain(problem)
                        while self._waiting:  # they would wait as long again for the same answer
                            taken += self._take()
                    _fail(taken, problem)
                    unusual = True
                if behind:  # the next call goes first, so that Redis works while we answer
                    asyncio.get_running_loop().call_soon(_settle, taken, unusual)
                else:
                    _settle(taken, unusual)
        finally:
            self._task = None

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

    async def _send(self, bundles: list[_Bundle]) -> bool:
        """Returns whether any message was a repeat, or failed."""
        by_channel: dict[bytes, list[Append]] = {}
        for bundle in bundles:
            by_channel.setdefault(bundle.appends[0].channel, []).extend(bundle.appends)
        names = self._store.keys
        keys, partitions = [self._record], set()
        arguments: list[Argument] = []
        for channel, some in by_channel.items():
            partitions.add(partition := names.partition(channel))
            keys += names.channel(partition, channel)
            if listed := any(map(_BLOB, some)):
                keys.append(names.blobs(partition))
            rule, keyed = some[0].rule, any(map(_KEY, some))
            arguments += (
                channel,
                *retention(rule),
                rule.dedupe_for if keyed else b"",
                int(listed),
                len(some),
            )
            arguments += map(_RECORD, some)
            if keyed:
                arguments += [append.content for append in some]
                keys += [names.dedupe(partition, append.key) for append in some if append.key]
        self._calls += 1
        answer = await self._store.patiently(partial(self._attempt, keys, arguments, partitions))
        lines, unusual = iter(answer.split(b"\n")), False
        for some in by_channel.values():
            for append, line in zip(some, lines, strict=False):
                if line[0] not in b"=?#!":
                    append.id = line
                else:
                    self._unusual(append, line)
                    unusual = True
        return unusual

    async def _attempt(self, keys: list[bytes], arguments: list[Argument], partitions: set[int]) -> bytes:
        for _ in range(3):
            link = await self._line.link()
            first = self._calls, link.server, FORMAT_VERSION
            try:
                answer = await run(link, _APPEND, keys, [*first, 0, *arguments])
            except Full:
                answer = await run(link, _APPEND_FULL, keys, [*first, 1, *arguments])
            if answer is not None:
                await replicated(link, self._wait_replicas)
                return bytes(answer)
            for partition in partitions:
                await self._store.try_opening(partition)
        raise Unavailable("a partition's record cannot be created")

    def _unusual(self, append: Append, line: bytes) -> None:
        if line.startswith(b"="):
            append.id, append.repeated = line[1:], True
        elif line == b"#":
            append.problem = Full()
        elif line == b"?":
            append.problem = Problem("key_reused", "this idempotency key was used for another message")
        else:
            append.problem = Damaged(f"cannot append to {append.channel.decode()!r}: {line[1:].decode()}")
            self._store.complain(append.problem)


def _fail(bundles: list[_Bundle], problem: Problem) -> None:
    for bundle in bundles:
        for append in bundle.appends:
            append.problem = problem


def _settle(bundles: list[_Bundle], unusual: bool) -> None:
    stored = sum([len(bundle.appends) for bundle in bundles])
    for bundle in bundles if unusual else ():
        for append in bundle.appends:
            if append.repeated or append.problem is not None:
                metrics.PUBLISHES.add(1, "repeated" if append.problem is None else "failed")
                stored -= 1
    metrics.PUBLISHES.add(stored, "stored")
    for bundle in bundles:
        ticket = bundle.ticket
        ticket.left -= len(bundle.appends)
        if not ticket.left:
            ticket.done()
