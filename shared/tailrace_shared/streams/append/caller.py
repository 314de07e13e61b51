"""Making calls of append.lua: finding room for each, and repeating it until Redis answers."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextvars import Context

from tailrace_shared.connections.connection import Connection, Refused
from tailrace_shared.connections.errors import Full, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.streams.log import PATIENCE_SECONDS, Log, Patience
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.retention.sweep import free_surplus
from tailrace_shared.streams.room import Room, cost_of
from tailrace_shared.streams.scripts import load_script

from .call import BACKENDS, EVERYONE, NOBODY, Append, ByChannel, Call, replicated

_APPEND = load_script("append/append")
_APPEND_FULL = load_script("append/append_full")


class Caller:
    """Makes one group's calls, one at a time. `on_end` gets each call's failure, or None."""

    # Of the call that is out.
    _call: Call
    _cost: int
    _began: float
    _connection: Connection  # of its first attempt

    def __init__(
        self,
        log: Log,
        retention: Retention,
        room: Room,
        wait_replicas: int,
        group: int,
        on_end: Callable[[Exception | None], None],
    ) -> None:
        self._log = log
        self._retention = retention
        self._room = room
        self._wait_replicas = wait_replicas
        self._group = group
        self._on_end = on_end
        self._primary = Primary(log.topology, group)  # not the shared one, because WAIT blocks a connection
        self._record = log.keys.call(group, secrets.token_hex(8).encode())
        self._calls = 0
        self._task: asyncio.Task[None] | None = None

    def send(self, by_channel: ByChannel, count: int, size: int, posts: bool) -> None:
        """Store `count` messages, whose records have `size` bytes. `posts` is whether any is a client's.

        A call that has nothing to wait for is first tried without a task, which saves a sixth of its cost.
        """
        self._calls += 1
        call = Call(
            self._log, self._retention, self._group, self._record, self._calls, by_channel, count, posts
        )
        self._call, self._cost, self._began = call, cost_of(size, count, len(by_channel)), time.monotonic()
        try:
            if (
                not self._wait_replicas
                and (connection := self._primary.current()) is not None
                and (gauge := self._room.fresh_gauge(connection, self._cost)) is not None
                and gauge.admits(self._cost, posts)
            ):
                self._connection = connection
                keys, arguments = call.packed(connection.server, EVERYONE)
                connection.start(_APPEND, keys, arguments, self._replied)
            else:
                self._replied(None)
        except Exception as error:
            self._replied(error)

    def _replied(self, reply: bytes | Exception | None) -> None:
        if isinstance(reply, bytes):
            self._end(reply)
        else:
            # An empty context keeps a request's fields out of the task's log lines.
            self._task = asyncio.create_task(self._persist(reply), context=Context())

    def _end(self, answer: bytes) -> None:
        try:
            self._call.take_answer(answer)
        except Exception as error:
            del self._call
            self._on_end(error)
        else:
            del self._call  # or an idle writer would hold its last messages
            self._on_end(None)

    async def _persist(self, failure: Exception | None) -> None:
        """Make the call, whatever that takes. `failure` is what a first attempt met."""
        try:
            spent = time.monotonic() - self._began
            await self._retention.asked.wait()  # before `_primary` is opened, so before any first attempt
            patience = Patience(self._log, PATIENCE_SECONDS - spent)
            if isinstance(failure, Refused):
                failure = None if failure.code in ("NOSCRIPT", "OOM") else self._connection.explain(failure)
            if isinstance(failure, Unavailable):
                await patience.wait(failure)
            elif failure is not None:
                raise failure
            answer = await self._ask(patience)
        except Exception as error:
            del self._call
            self._on_end(error)
        else:
            self._end(answer)

    async def require_room(self, post: Append) -> None:
        connection = await self._log.primary(self._group).connection()
        if await self._make_room(connection, cost_of(len(post.record)), posts=True) != EVERYONE:
            raise Full

    async def _ask(self, patience: Patience) -> bytes:
        while True:
            try:
                for _ in range(3):
                    connection = await self._primary.connection()
                    if (answer := await self._run_with_room(connection)) is not None:
                        await replicated(connection, self._wait_replicas)
                        return answer
                    for partition in set(map(self._log.keys.partition, self._call.by_channel)):
                        await self._log.try_opening(partition)
                raise Unavailable("a partition's record cannot be created")
            except Unavailable as error:
                await patience.wait(error)

    async def _run_with_room(self, connection: Connection) -> bytes | None:
        while True:
            try:
                room_for = await self._make_room(connection, self._cost, self._call.posts)
                return await self._run(connection, room_for)
            except Full:
                if not await self._free_surplus(connection):
                    return await self._run(connection, NOBODY)

    async def _make_room(self, connection: Connection, cost: int, posts: bool) -> int:
        """Returns whose messages fit. The surplus of bursts is deleted before any message is refused."""
        while not (gauge := await self._room.gauge(connection, cost)).admits(cost, from_client=posts):
            if not await self._free_surplus(connection):
                return BACKENDS if gauge.admits(cost, from_client=False) else NOBODY
        return EVERYONE

    async def _free_surplus(self, connection: Connection) -> bool:
        return await free_surplus(self._log, self._retention, self._room.partitions_on(connection))

    async def _run(self, connection: Connection, room_for: int) -> bytes | None:
        script = _APPEND_FULL if room_for == NOBODY else _APPEND
        answer: bytes | None = await connection.run(script, *self._call.packed(connection.server, room_for))
        return answer
