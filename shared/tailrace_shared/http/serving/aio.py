"""Sending to many sockets with one system call, Linux's `io_submit`.

It writes to a non-blocking socket at once, as `send` does. io_uring is hardly faster, and container runtimes
refuse it by default.
"""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys
from array import array
from collections.abc import Sequence
from functools import cache

import structlog

logger = structlog.get_logger()

AT_ONCE = 512
_CALLS = {"x86_64": (206, 209, 208), "aarch64": (0, 2, 4)}  # io_setup, io_submit, io_getevents
_WRITE = 1  # IOCB_CMD_PWRITE
_Long = ctypes.c_long


class Batcher:
    """Raises OSError, with the cause, where the call cannot be used."""

    def __init__(self) -> None:
        if sys.platform != "linux" or sys.maxsize < 2**32 or platform.machine() not in _CALLS:
            raise OSError(errno.ENOSYS, "this is not 64-bit Linux on x86 or Arm")
        setup, submit, collect = map(_Long, _CALLS[platform.machine()])
        self._call = ctypes.PyDLL(None, use_errno=True).syscall
        context = _Long()
        if self._call(setup, _Long(AT_ONCE), ctypes.byref(context)):
            raise OSError(ctypes.get_errno(), f"io_setup: {os.strerror(ctypes.get_errno())}")
        # Each `struct iocb` has the command at byte 16, the file at 20, and the data and its length at 24.
        self._blocks = array("Q", struct.pack("16xH46x", _WRITE) * AT_ONCE)
        first = self._blocks.buffer_info()[0]
        self._pointers = array("Q", range(first, first + 64 * AT_ONCE, 64))
        self._events = array("q", bytes(32 * AT_ONCE))  # each `struct io_event` has its result at byte 16
        self._files = memoryview(self._blocks).cast("B").cast("I")
        self._submit = submit, context, _Long(self._pointers.buffer_info()[0])
        self._collect = collect, context, _Long(self._events.buffer_info()[0])
        self._try_out()

    def _try_out(self) -> None:
        """A sandbox may have the call, and not treat sockets as Linux does."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(False)
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
            results = self.send([ours.fileno()] * 8, bytes(4096))
        if results[0] <= 0 or results[-1] != -errno.EAGAIN or results != sorted(results, reverse=True):
            raise OSError(errno.EINVAL, "io_submit does not write to sockets as `send` does")

    def send(self, files: Sequence[int], data: bytes) -> list[int]:
        """For up to AT_ONCE non-blocking sockets: the bytes that each took, or less than 0 after an error."""
        count, blocks = len(files), self._blocks
        self._files[5 : 16 * count : 16] = array("I", files)
        blocks[3 : 8 * count : 8] = array("Q", bytes(ctypes.c_char_p(data))) * count  # the pointer's value
        blocks[4 : 8 * count : 8] = array("Q", [len(data)]) * count
        submit, context, pointers = self._submit
        taken = max(0, self._call(submit, context, _Long(count), pointers))
        collect, context, events = self._collect
        # The writes are over, so this does not wait, and their results are in order.
        self._call(collect, context, wanted := _Long(taken), wanted, events, None)
        return self._events[2 : 4 * taken : 4].tolist() + [-1] * (count - taken)


@cache
def batcher() -> Batcher | None:
    """This process's batcher, if it can have one. A forked process cannot use its parent's."""
    try:
        return Batcher()
    except OSError as error:
        logger.info("sending to each socket with a call of its own", cause=error.strerror)
        return None
