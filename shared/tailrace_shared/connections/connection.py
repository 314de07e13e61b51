"""One connection to one Redis: commands out, hiredis's replies back, and nothing retried.

It does so little because the log must decide every retry itself (a blind one can append twice), must keep a
script and its WAIT on one connection, and pays for each call on the path of every message.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any, cast

import hiredis

from .address import Login, Node, RedisAddress, describe
from .errors import Unavailable

Argument = bytes | str | int

CONNECT_SECONDS = 2
# Silence for this long while a reply is owed means the connection is dead, even if it never closed.
SILENCE_SECONDS = 3
_TICK = 0.5
_OTHER_NAME = (62, 64)  # OpenSSL's codes for a certificate that names another host, or another IP address


class Refused(Exception):
    """Redis's own error reply."""

    @property
    def word(self) -> str:
        return str(self).partition(" ")[0]


def pack_argument(value: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(value), value)


def pack_start(*fixed: bytes, more: int) -> bytes:
    """The unchanging start of a command that is sent for every message. `more` arguments follow."""
    return b"*%d\r\n%b" % (len(fixed) + more, b"".join(map(pack_argument, fixed)))


class Connection(asyncio.Protocol):
    def __init__(self, node: Node) -> None:
        self.node = node
        self.alive = False
        self.yielding = False  # commands that go last have yet to be sent
        self.server = b""  # tells one run of one Redis from any other
        self.kin: list[Connection] = []  # the process's links to that same run, kept by its roll
        self.on_message: Callable[[bytes], None] | None = None  # for a connection that subscribes
        self._loop = asyncio.get_running_loop()
        self._reader = hiredis.Reader(replyError=Refused)
        self._owed: deque[asyncio.Future[Any]] = deque()
        self._ahead: list[bytes] = []  # and these wait to go in their packet
        self._silence = 0.0

    @classmethod
    async def open(cls, node: Node, address: RedisAddress, login: Login) -> "Connection":
        connection, (host, port) = cls(node), node
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if port:
                    await connection._connect(address)
                else:
                    await connection._loop.create_unix_connection(lambda: connection, host)
        except OSError as error:
            raise Unavailable(f"cannot connect to {describe(node)}: {str(error) or 'timed out'}") from None
        if login.password is not None or login.user is not None:
            try:
                await connection.call("AUTH", login.user or "default", login.password or "")
            except Refused as error:
                connection.close()
                raise Unavailable(f"{describe(node)} refused the login: {error}") from None
            except asyncio.CancelledError:
                connection.close()
                raise
        return connection

    async def _connect(self, address: RedisAddress) -> None:
        if address.tls is None:
            await self._loop.create_connection(lambda: self, *self.node)
            return
        mismatches = []
        for name in address.certified_names(self.node):
            try:
                await self._loop.create_connection(
                    lambda: self, *self.node, ssl=address.tls, server_hostname=name
                )
                return
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _OTHER_NAME:
                    raise
                mismatches.append(error)
        raise mismatches[0]

    @property
    def idle(self) -> bool:
        return not self._owed and not self.yielding and self.on_message is None

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        """Send a command. One that blocks must do so for less than SILENCE_SECONDS."""
        if not self.alive or self._transport.is_closing():
            raise Unavailable(f"the connection to {describe(self.node)} is closed")
        packed = hiredis.pack_command(command)  # type: ignore[arg-type]
        if self.yielding:
            self._ahead.append(packed)
        else:
            self._transport.write(packed)
        reply = self._loop.create_future()
        self._owed.append(reply)
        return reply

    def call_last(self, *command: Argument) -> asyncio.Future[Any]:
        return self.pipeline([hiredis.pack_command(command)], last=True)[0]  # type: ignore[arg-type]

    def pipeline(self, commands: list[bytes], last: bool) -> list[asyncio.Future[Any]]:
        """Send packed commands in one packet.

        With `last`, for one that blocks, whatever the tasks now ready will send goes ahead in that packet.
        """
        replies = [self._loop.create_future() for _ in commands]
        if last:
            self.yielding = True
            self._loop.call_soon(self._send, commands, replies)
        else:
            self._send(commands, replies)
        return replies

    def _send(self, commands: list[bytes], replies: list[asyncio.Future[Any]]) -> None:
        ahead, self._ahead, self.yielding = self._ahead, [], False
        self._owed += replies
        if self.alive and not self._transport.is_closing():
            self._transport.write(b"".join(ahead + commands))
        else:
            self.close("is closed")

    def close(self, cause: str = "was closed") -> None:
        if self.alive:
            self.alive = False
            self._watchdog.cancel()
            self._transport.abort()
        while self._owed:
            if not (reply := self._owed.popleft()).done():
                reply.set_exception(Unavailable(f"the connection to {describe(self.node)} {cause}"))

    def leave(self) -> None:
        """Close every link to this Redis, which is no longer a primary."""
        for connection in (self, *self.kin):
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
            while (value := self._reader.gets()) is not False:
                if self.on_message is not None and isinstance(value, list) and value[0] == b"message":
                    self.on_message(value[2])
                elif (reply := self._owed.popleft()).done():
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
            for connection in self.kin:
                if (
                    connection.idle
                ):  # a NAT that forgot one has forgotten these, and each would cost the same wait
                    connection.close()
