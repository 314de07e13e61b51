"""The connection for the hot paths: commands out, hiredis's replies back, and nothing retried.

redis-py's client costs about three times as much a call. It also reconnects by itself, while a script and its
WAIT must share one connection, and only the caller knows whether a retry is safe.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha1
from typing import Any, cast

import hiredis

from .address import Node, RedisAddress, describe
from .errors import Damaged, Full, NoRoom, Unavailable

Argument = bytes | str | int

# Silence for this long while a reply is owed means the connection is dead, even if it never closed.
SILENCE_SECONDS = 3
_TICK = 0.5
# Errors about the server, not the key: the command did not run, and may succeed later or elsewhere.
_TEMPORARY = {"LOADING", "BUSY", "TRYAGAIN", "ASK", "MOVED", "CLUSTERDOWN", "NOREPLICAS", "MISCONF", "NOAUTH"}
_DEMOTED = {"READONLY", "MASTERDOWN", "UNBLOCKED"}


class Refused(Exception):
    """Redis's own error reply."""

    def __init__(self, reply: str) -> None:
        self.cause = reply
        self.code = reply.partition(" ")[0]


class Script:
    def __init__(self, text: str) -> None:
        self.text = text.encode()
        self.sha = sha1(self.text, usedforsecurity=False).hexdigest().encode()


def pack_argument(value: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(value), value)


def pack_start(*fixed: bytes, more: int) -> bytes:
    """The unchanging start of a command that is sent for every message. `more` arguments follow."""
    return b"*%d\r\n%b" % (len(fixed) + more, b"".join(map(pack_argument, fixed)))


class Connection(asyncio.Protocol):
    def __init__(self, node: Node) -> None:
        self.node = node
        self.alive = False
        self.corked = False  # `send_last` is about to send
        self.server = b""  # from Redis's run ID, which changes with a restart or a failover
        self.siblings: list[Connection] = []  # this process's connections to that server, kept by `RoleWatch`
        self._loop = asyncio.get_running_loop()
        self._reader = hiredis.Reader(replyError=Refused)
        self._owed: deque[asyncio.Future[Any] | Callable[[Any], None]] = deque()
        self._ahead: list[bytes] = []  # commands that will precede that one
        self._silence = 0.0
        self.listener: Callable[[list[Any]], None] | None = None  # gets every reply, once this subscribes
        self._on_close: Callable[[], None] = lambda: None

    @classmethod
    async def open(cls, node: Node, address: RedisAddress) -> "Connection":
        connection, loop = cls(node), asyncio.get_running_loop()
        tcp = partial(loop.create_connection, lambda: connection)
        await address.connect(node, tcp, partial(loop.create_unix_connection, lambda: connection))
        return connection

    @property
    def idle(self) -> bool:
        return not self._owed and not self.corked

    async def call(self, *command: Argument) -> Any:
        """A command that blocks must do so for less than SILENCE_SECONDS."""
        try:
            return await self.send(*command)
        except Refused as error:
            raise self.explain(error) from None

    async def run(self, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument]) -> Any:
        """Only scripts store anything, so only they raise `Full`."""
        try:
            try:
                return await self.send(b"EVALSHA", script.sha, len(keys), *keys, *arguments)
            except Refused as error:
                if error.code != "NOSCRIPT":
                    raise
            return await self.send(b"EVAL", script.text, len(keys), *keys, *arguments)
        except Refused as error:
            raise (Full() if error.code == "OOM" else self.explain(error)) from None

    def explain(self, error: Refused) -> Unavailable:
        """The error to raise for an error reply. A reply that shows a demotion also closes connections."""
        cause = f"{describe(self.node)} answers: {error}"
        if error.code in _DEMOTED:
            self.close_with_siblings()
            return Unavailable(cause)
        if error.code == "OOM":
            return NoRoom(cause)
        if error.code == "CROSSSLOT":
            cause += "; if this Redis has been sharded since this process started, restart the process"
        return Unavailable(cause) if error.code in _TEMPORARY else Damaged(cause)

    def send(self, *command: Argument) -> asyncio.Future[Any]:
        """Like `call`, but the command goes out at once, and an error reply raises `Refused`."""
        self._send(command, reply := self._loop.create_future())
        return reply

    def start(
        self, script: Script, keys: list[bytes], arguments: list[Argument], then: Callable[[Any], None]
    ) -> None:
        """Run a script that Redis should have, with no future. `then` gets the reply, or the exception."""
        self._send((b"EVALSHA", script.sha, b"%d" % len(keys), *keys, *arguments), then)

    def _send(
        self, command: tuple[Argument, ...], reply: asyncio.Future[Any] | Callable[[Any], None]
    ) -> None:
        if not self.alive or self._transport.is_closing():
            raise Unavailable(f"the connection to {describe(self.node)} is closed")
        packed = hiredis.pack_command(command)  # type: ignore[arg-type]
        if self.corked:
            self._ahead.append(packed)
        else:
            self._transport.write(packed)
        self._owed.append(reply)

    async def listen(self, listener: Callable[[list[Any]], None], on_close: Callable[[], None]) -> None:
        """Give this connection over to Pub/Sub. Commands then go by `write`."""
        while self._owed:
            await self.call(b"PING")
        self.listener, self._on_close = listener, on_close

    def write(self, *command: Argument) -> None:
        if self.alive and not self._transport.is_closing():
            self._transport.write(hiredis.pack_command(command))  # type: ignore[arg-type]

    def send_last(self, packed: bytes) -> asyncio.Future[Any]:
        """Send a command that blocks, a turn of the loop later, so that other tasks' commands precede it."""
        self.corked = True
        self._loop.call_soon(self._flush, packed, reply := self._loop.create_future())
        return reply

    def _flush(self, packed: bytes, reply: asyncio.Future[Any]) -> None:
        ahead, self._ahead, self.corked = self._ahead, [], False
        self._owed.append(reply)
        if self.alive and not self._transport.is_closing():
            self._transport.write(b"".join([*ahead, packed]))
        else:
            self.close("is closed")

    def close(self, cause: str = "was closed") -> None:
        if self.alive:
            self.alive = False
            self._watchdog.cancel()
            self._transport.abort()
            self._on_close()
        while self._owed:
            error = Unavailable(f"the connection to {describe(self.node)} {cause}")
            if callable(reply := self._owed.popleft()):
                reply(error)
            elif not reply.done():
                reply.set_exception(error)

    def close_with_siblings(self) -> None:
        """For a Redis that is no longer a primary."""
        for connection in (self, *self.siblings):
            connection.close("was closed, as that Redis has become a replica")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._watchdog = self._loop.call_later(_TICK, self._watch)
        self.alive = True

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("was lost")

    def data_received(self, data: bytes) -> None:
        self._silence = 0
        self._reader.feed(data)
        try:
            if self.listener is not None:
                self.listener(list(iter(self._reader.gets, False)))
                return
            while (value := self._reader.gets()) is not False:
                if callable(reply := self._owed.popleft()):
                    reply(value)
                elif reply.done():
                    pass  # its caller was cancelled
                elif isinstance(value, Refused):
                    reply.set_exception(value)
                else:
                    reply.set_result(value)
        except (hiredis.ProtocolError, IndexError):
            self.close("does not speak Redis's protocol")

    def _watch(self) -> None:
        # Counting ticks, not time, keeps a pause of this process from looking like Redis's silence.
        self._silence = self._silence + _TICK if self._owed else 0
        self._watchdog = self._loop.call_later(_TICK, self._watch)
        if self._silence > SILENCE_SECONDS:
            self.close("went silent")
            # A NAT that dropped this connection has dropped the idle ones too, and each would time out.
            for sibling in self.siblings:
                if sibling.idle:
                    sibling.close()
