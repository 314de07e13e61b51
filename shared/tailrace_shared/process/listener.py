"""The listening socket, its TCP options, and accepting from it."""

import asyncio
import errno
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import structlog

from tailrace_shared.http.serving.sockets import Accepted
from tailrace_shared.model.problems import SetupError

logger = structlog.get_logger()

BACKLOG = 65535  # the kernel lowers this to net.core.somaxconn
SEND_BUFFER_BYTES = 192 * 1024  # in flight to a client, so about 3 MB a second over 100 ms
RECEIVE_BUFFER_BYTES = 64 * 1024
GATHER_SECONDS = 0.002
RUSH = 16  # connections; so many at more than one in GATHER_SECONDS start the gathering
_OUT_OF_FILES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_OUT_OF_FILES_SECONDS = 0.1


def parse_bind(text: str, default_port: int, flag: str = "--bind") -> tuple[str, int]:
    """HOST:PORT, either half alone, or [IPv6]:PORT. With no host it is loopback."""
    text = text.strip()
    host, colon, port = text.rpartition(":")
    if text.endswith("]") or not (colon or text.isdecimal()):
        host, port = text, str(default_port)
    if not port.isdecimal() or not 0 < int(port) < 65536 or "/" in host:
        raise SetupError(f"{flag} {text!r} must look like 127.0.0.1:{default_port}")
    return host.strip("[]") or "127.0.0.1", int(port)


def raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Where there is no hard limit, the kernel still has one of its own.
    for wanted in (hard, 1 << 20, 10240):
        if wanted > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return


def listen(address: tuple[str, int], count: int, stall_seconds: int) -> list[socket.socket]:
    """A socket for each of `count` workers. Linux spreads connections evenly over them."""
    try:
        family, _, _, _, where = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        # Without SO_REUSEPORT first, or a second Tailrace would quietly share the port.
        sockets = [socket.create_server(where, family=family, backlog=BACKLOG)] * count
        if count > 1 and sys.platform == "linux":
            sockets[0].close()
            sockets = [
                socket.create_server(where, family=family, backlog=BACKLOG, reuse_port=True)
                for _ in range(count)
            ]
    except OSError as error:
        cause = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise SetupError(f"cannot listen on {address[0]}:{address[1]}: {cause}") from None
    for each in sockets:
        tune(each, stall_seconds)
    return sockets


def tune(listener: socket.socket, stall_seconds: int) -> None:
    """Accepted sockets inherit these, so a connection costs no further system call."""
    listener.setblocking(False)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # Left alone, the kernel lets each grow to megabytes. Linux doubles what is asked for.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
    for name, value in {
        "TCP_NODELAY": 1,
        "TCP_KEEPIDLE": 60,
        "TCP_KEEPINTVL": 10,
        # A heartbeat that is never acknowledged ends a dead peer.
        "TCP_USER_TIMEOUT": min(stall_seconds * 1000, 2**31 - 1),
        "TCP_NOTSENT_LOWAT": 32 * 1024,  # bounds what the kernel holds for a client that stops reading
        "TCP_DEFER_ACCEPT": 1,  # wake once, when the request is there
    }.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Acceptor:
    """With `gathers`, a rush of connections is taken in batches, GATHER_SECONDS apart.

    A connection that is served alone finds the processor's caches cold, and costs twice as much.
    """

    def __init__(
        self, listener: socket.socket, take: Callable[[Accepted], None], a_turn: int, gathers: bool = False
    ) -> None:
        """`take` gets up to `a_turn` connections in each turn of the loop."""
        self._a_turn = a_turn
        self._gathers = gathers
        self._listener = listener
        self._family = int(listener.family)
        self._take = take
        self._loop = asyncio.get_running_loop()
        self._lately, self._since = 0, 0.0  # how many connections have come, and since when
        self._listen()

    def close(self) -> None:
        self._accept(64)  # closing resets the connections that are still queued
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._on_readable)

    def _on_readable(self) -> None:
        if (count := self._accept(self._a_turn)) is None:
            self._pause(_OUT_OF_FILES_SECONDS, self._listen)
            return
        self._lately += count
        if self._gathers and self._lately >= RUSH and count < self._a_turn:
            now = self._loop.time()
            if now - self._since < self._lately * GATHER_SECONDS:
                self._pause(GATHER_SECONDS, self._gather)
            self._lately, self._since = 0, now

    def _pause(self, seconds: float, then: Callable[[], None]) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._loop.call_later(seconds, then)

    def _gather(self) -> None:
        """Goes on only while waiting pays, so it holds up neither a flood nor one sequential client."""
        if self._listener.fileno() < 0:
            return
        count = None
        try:
            count = self._accept(self._a_turn)
        finally:
            if count is not None and 1 < count < self._a_turn:
                self._loop.call_later(GATHER_SECONDS, self._gather)
            else:
                self._since = self._loop.time()
                self._listen()

    def _accept(self, most: int) -> int | None:
        """How many were taken, or None if there are no files for more."""
        accepted: Accepted = []
        starved = False
        for _ in range(most):
            try:
                # `accept` itself wraps each socket in Python, which costs as much as the system call.
                fd, peer = self._listener._accept()  # type: ignore[attr-defined]
            except BlockingIOError:
                break
            except OSError as error:
                if not (starved := error.errno in _OUT_OF_FILES):
                    continue
                logger.warning("cannot accept connections for now", cause=error.strerror, every=10)
                break
            accepted.append((socket.SocketType(self._family, 1, 0, fd), peer[0]))
        self._take(accepted)
        return None if starved else len(accepted)
