"""Clients' sockets: bytes in and out, and deadlines. They know nothing of HTTP.

An idle socket has no task, queue, timer or buffer. What the kernel will not take yet is kept by reference,
so a page that goes to many slow clients is still in memory once.
"""

import asyncio
import os
import socket
import struct
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import structlog
from msgspec import Struct

from tailrace_shared.http.budget import BUDGET, SMALL_BYTES

from .backlogs import swap
from .poller import Poller

logger = structlog.get_logger()

NO_WAIT = int(socket.MSG_DONTWAIT)
READ_BYTES = 64 * 1024
_READS_AT_ONCE = 64  # which bounds the bytes that are read, and not yet counted in the budget
_CORKED_BYTES = 4096
# Closing with unread input resets the connection, which can destroy our last answer on its way.
# So we read on for this long first.
_LINGER_SECONDS = 2

Accepted = list[tuple[socket.SocketType, str]]  # new connections, each with its peer's address


class Owner(Protocol):
    """What speaks a protocol on a socket."""

    def data_received(self, data: bytes) -> None: ...

    def input_ended(self) -> None:
        """The peer will send no more. The owner calls `abort`, or `stop_reading` if it still owes bytes."""

    def writable(self) -> None: ...

    def expired(self) -> None: ...

    def closed(self) -> None: ...


class Sockets:
    """What all the sockets of a process share."""

    def __init__(self, poller: Poller, stall_seconds: float) -> None:
        self.poller = poller
        poller.on_readable = self._read_all
        self.stall_seconds = stall_seconds
        self.loop = asyncio.get_running_loop()
        self.corked: list[Socket] | None = None  # while it is a list, small writes wait in their prefaces
        self.deadlines: dict[Socket, float] = {}  # when each owner's `expired` is called
        self.stalls: dict[Socket, float] = {}  # when each backlog must have moved, or a closing have ended

    def _read_all(self, ready: list["Socket"]) -> None:
        """Read all, serve all, then write all: Python runs far slower between system calls."""
        if len(ready) == 1:
            ready[0].consume(ready[0].receive())
            return
        for at in range(0, len(ready), _READS_AT_ONCE):
            received = [(each, each.receive()) for each in ready[at : at + _READS_AT_ONCE]]
            self.corked = []
            for each, data in received:
                each.consume(data)
            self.uncork()

    def uncork(self) -> None:
        corked, self.corked = self.corked, None
        for each in corked or ():
            if each.preface and each.backlog is None and not each.ending:
                data, each.preface = each.preface, b""
                each.send(data)

    def abort_all(self) -> None:
        for each in list(self.poller.watched.values()):
            each.abort()

    def expire(self) -> None:
        now = time.monotonic()
        for each in [each for each, deadline in self.stalls.items() if deadline <= now]:
            if not each.ending:
                each.cause = "stalled"
            each.abort()
        for each in [each for each, deadline in self.deadlines.items() if deadline <= now]:
            del self.deadlines[each]
            if each.owner is not None:
                each.owner.expired()


class Socket(Struct, eq=False):
    """One connection, and the `Sink` of a stream on it."""

    _all: Sockets
    raw: socket.SocketType
    owner: Owner | None = None
    backlog: deque[memoryview] | None = None  # what the kernel has not taken yet
    preface: bytes = b""  # goes out with the next write, to save a system call
    trailer: bytes = b""  # goes out last, if the connection is closed in good order
    ending: bool = False
    cause: str = "client"
    peer_done: bool = False  # the peer has finished sending, and may still be reading
    batch_fd: int = 0  # its descriptor, once `for_batches` has been called
    _reading: bool = True

    def __post_init__(self) -> None:
        self._all.poller.add(self.raw.fileno(), self)

    def write(self, data: bytes) -> bool:
        if self.backlog is not None or self.ending:
            if self.backlog is not None and not self.ending:
                self.backlog.append(memoryview(data))
                BUDGET.share(self, data, len(data))
            return False
        if self._all.corked is not None and len(self.preface) + len(data) < _CORKED_BYTES:
            self.preface += data
            self._all.corked.append(self)
            return True
        if self.preface:
            if len(data) > SMALL_BYTES:  # apart, so that a page that clients share is not copied
                self._flush()
                return self.write(data)
            data, self.preface = self.preface + data, b""
        return self.send(data)

    def _flush(self) -> None:
        data, self.preface = self.preface, b""
        if not self.ending:
            self.send(data)

    def send(self, data: bytes, sent: int | None = None) -> bool:
        """The end of `write`, once nothing is ahead of `data`. `sent` is how much of it has already gone."""
        try:
            if sent is None and (sent := self.raw.send(data, NO_WAIT)) == len(data):
                return True
        except BlockingIOError:
            sent = 0
        except OSError:
            self.ending = True
            self._all.loop.call_soon(self.abort)  # later: the caller may be iterating over subscribers
            return False
        self.backlog = deque([memoryview(data)[sent:]])
        BUDGET.share(self, data, len(data))
        self._all.stalls[self] = time.monotonic() + self._all.stall_seconds
        self._watch()
        return False

    def withhold(self, pieces: Sequence[bytes]) -> None:
        if self.preface:
            self._flush()
        if self.backlog is None and not self.ending:
            self.backlog = deque()
            self._all.stalls[self] = time.monotonic() + self._all.stall_seconds
        for piece in pieces:
            self.write(piece)

    def release(self, pieces: Sequence[bytes], instead: Sequence[bytes]) -> bool:
        if self.backlog is None:
            return False
        self._watch()
        return swap(self, self.backlog, pieces, instead)

    def for_batches(self) -> int:
        """`io_submit` takes no MSG_DONTWAIT. This is a system call, so a connect does not pay for it."""
        self.batch_fd = self.raw.fileno()
        os.set_blocking(self.batch_fd, False)
        return self.batch_fd

    def close(self) -> None:
        if self.trailer:
            self.write(self.trailer)
        if self.preface:
            self._flush()
        if not self.ending:
            self.ending = True
            self.read(True)
            if self.backlog is None:
                self._linger()

    def abort(self) -> None:
        if (fd := self.raw.fileno()) < 0:
            return
        if self.backlog is not None:
            BUDGET.release(self)
        owner, self.owner, self.backlog, self.ending = self.owner, None, None, True
        self._all.poller.remove(fd)
        self._all.deadlines.pop(self, None)
        self._all.stalls.pop(self, None)
        self.raw.close()
        if owner is not None:
            owner.closed()

    def evict(self) -> None:
        """Close with a reset. The kernel would otherwise go on holding what waits for the peer."""
        self.cause = "evicted"
        with suppress(OSError):
            self.raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.abort()

    def was_reset(self) -> bool:
        return self.raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0

    def read(self, wanted: bool) -> None:
        if wanted != self._reading and not self.peer_done and self.raw.fileno() >= 0:
            self._reading = wanted
            self._watch()

    def stop_reading(self) -> None:
        """For good. From now on the socket is readable only when the connection is over."""
        self.read(False)
        self.peer_done = True

    def receive(self) -> bytes | None:
        """None if nothing has come yet, and empty bytes at the end of the input."""
        try:
            return self.raw.recv(READ_BYTES, NO_WAIT)
        except BlockingIOError:
            return None
        except OSError as error:
            if isinstance(error, TimeoutError):  # the kernel has given up on the peer
                self.cause = "stalled"
            self.peer_done = True
            return b""

    def consume(self, data: bytes | None) -> None:
        """Give the owner what `receive` returned."""
        if data is None:
            return
        try:
            if data:
                if not self.ending and self.owner is not None:
                    self.owner.data_received(data)
            elif self.owner is None or self.peer_done or (self.ending and self.backlog is None):
                self.abort()
            else:
                self.owner.input_ended()
        except Exception:
            self.fail()

    def fail(self) -> None:
        """Log the exception that is being handled, and drop the connection."""
        logger.exception("a connection failed")
        self.abort()

    def writable(self) -> None:
        backlog = self.backlog
        if backlog is None:
            return
        try:
            while backlog:
                sent = self.raw.send(backlog[0], NO_WAIT)
                self._all.stalls[self] = time.monotonic() + self._all.stall_seconds
                BUDGET.moved(self, sent)
                if sent < len(backlog[0]):
                    backlog[0] = backlog[0][sent:]
                    return
                backlog.popleft()
        except BlockingIOError:
            return
        except OSError as error:
            if isinstance(error, TimeoutError):  # the kernel has given up on the peer
                self.cause = "stalled"
            self.abort()
            return
        self.backlog = None
        BUDGET.release(self)
        del self._all.stalls[self]
        self._watch()
        if self.ending:
            self._linger()
        elif self.owner is not None:
            self.owner.writable()

    def _watch(self) -> None:
        self._all.poller.want(self.raw.fileno(), self._reading, self.backlog is not None)

    def _linger(self) -> None:
        self._all.stalls[self] = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self.raw.shutdown(socket.SHUT_WR)
