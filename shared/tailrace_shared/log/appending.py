"""Appending. Whatever arrives while one call is out goes in the next, so there is no timer to wait on."""

import asyncio
import secrets
from base64 import urlsafe_b64encode
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import lru_cache, partial
from hashlib import blake2b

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


class Appender:
    def __init__(self, store: Store, wait_replicas: int = 0) -> None:
        self._store = store
        self._wait_replicas = wait_replicas
        self._queues: dict[int, _Queue] = {}
        self._queue_of = lru_cache(maxsize=4096)(self._find_queue)

    def submit(self, appends: Sequence[Append], done: Callable[[], None]) -> None:
        """Store `appends`, in order within each channel, and call `done` when each has its outcome."""
        ticket = _Ticket(len(appends), done)
        for append in appends:
            self._queue_of(append.channel).put(append, ticket)

    def _find_queue(self, channel: bytes) -> "_Queue":
        store = self._store
        store.require_open()  # from then on the number of partitions is fixed
        group = store.group(store.keys.partition(channel))
        if group not in self._queues:
            self._queues[group] = _Queue(store, group, self._wait_replicas)
        return self._queues[group]


class _Queue:
    """One group's appends. One call is out at a time, which keeps the order and makes retries safe."""

    def __init__(self, store: Store, group: int, wait_replicas: int) -> None:
        self._store = store
        self._wait_replicas = wait_replicas
        self._line = Line(store.topology, group)  # its own, because WAIT blocks it
        self._record = store.keys.call(group, secrets.token_hex(8).encode())
        self._calls = 0
        self._waiting: deque[tuple[Append, _Ticket]] = deque()
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None

    def put(self, append: Append, ticket: _Ticket) -> None:
        if self._bytes > QUEUE_BYTES:
            append.problem = Problem("busy", "the writer has too much waiting for Redis; try again")
            asyncio.get_running_loop().call_soon(_settle, [(append, ticket)])
            return
        self._waiting.append((append, ticket))
        self._bytes += len(append.record)
        if self._task is None:
            self._task = asyncio.create_task(
                self._drain(), context=Context()
            )  # not this request's log fields

    async def _drain(self) -> None:
        try:
            while self._waiting:
                taken = self._take(CALL_MESSAGES, CALL_BYTES)
                try:
                    await self._send([append for append, _ in taken])
                except Exception as error:
                    problem = error if isinstance(error, Problem) else Damaged(str(error))
                    if isinstance(problem, Unavailable):
                        # The rest would wait as long again for the same answer.
                        self._store.complain(problem)
                        taken += self._take(len(self._waiting), self._bytes + 1)
                    for append, _ in taken:
                        append.problem = problem
                _settle(taken)
        finally:
            self._task = None

    def _take(self, count: int, size: int) -> list[tuple[Append, _Ticket]]:
        if len(self._waiting) <= count and self._bytes <= size:
            taken, self._bytes = list(self._waiting), 0
            self._waiting.clear()
            return taken
        taken, waiting, total = [], self._waiting, 0
        for _ in range(min(count, len(waiting))):
            taken.append(item := waiting.popleft())
            total += len(item[0].record)
            if total >= size:
                break
        self._bytes -= total
        return taken

    async def _send(self, appends: list[Append]) -> None:
        by_channel: dict[bytes, list[Append]] = {}
        with_blobs = set()
        for append in appends:
            by_channel.setdefault(append.channel, []).append(append)
            if append.blob:
                with_blobs.add(append.channel)
        names = self._store.keys
        keys, partitions = [self._record], set()
        arguments: list[Argument] = []
        for channel, some in by_channel.items():
            partitions.add(partition := names.partition(channel))
            keys += names.channel(partition, channel)
            if listed := channel in with_blobs:
                keys.append(names.blobs(partition))
            arguments += (channel, *retention(some[0].rule), some[0].rule.dedupe_for, int(listed), len(some))
            for append in some:
                arguments += (append.record, append.content)
                if append.key:
                    keys.append(names.dedupe(partition, append.key))
        self._calls += 1
        answer = await self._store.patiently(partial(self._attempt, keys, arguments, partitions))
        lines = iter(answer.split(b"\n"))
        for some in by_channel.values():
            for append, line in zip(some, lines, strict=False):
                if line[0] not in b"=?#!":
                    append.id = line
                else:
                    self._unusual(append, line)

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


def _settle(taken: list[tuple[Append, _Ticket]]) -> None:
    unusual = [append for append, _ in taken if append.repeated or append.problem is not None]
    metrics.PUBLISHES.add(len(taken) - len(unusual), "stored")
    for append in unusual:
        metrics.PUBLISHES.add(1, "repeated" if append.problem is None else "failed")
    for _, ticket in taken:
        ticket.left -= 1
        if not ticket.left:
            ticket.done()
