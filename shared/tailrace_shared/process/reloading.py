"""Getting new settings to every worker.

One process reads the files: the parent, or a lone worker. It posts the result in shared memory, where each
worker finds it. So workers cannot read different versions, and a replacement needs no file to be valid.
"""

import asyncio
import mmap
import pickle
import signal
import struct
import zlib
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tailrace_shared.config.locations.changes import reusing
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.config.watching import Reloads, Source, Watcher
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.telemetry import metrics

_LOOK_SECONDS = 0.2
_BOARD_BYTES = 256 * 1024 * 1024  # of address space; only what is written takes memory
_HEADER = struct.Struct("II")  # the post's length and checksum


class Reloader:
    def __init__(self, source: Source, in_force: InForce, redis: RedisAddress) -> None:
        """Call before forking. From here on SIGHUP, to any of the processes, asks for a reload."""
        self._in_force = in_force
        self._redis = redis
        self._watcher = Watcher(source, in_force.settings)
        self._reloads = self._watcher.reloads  # as this worker last took them
        self._board = mmap.mmap(-1, _BOARD_BYTES)
        self._asked = mmap.mmap(-1, 1)
        self._taken = bytes(_HEADER.size)
        signal.signal(signal.SIGHUP, self._ask)
        signal.siginterrupt(signal.SIGHUP, False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})

    def _ask(self, number: int, frame: object) -> None:
        self._asked[0] = 1

    def watch(self) -> None:
        """The reading process's part, to be repeated."""
        if asked := bool(self._asked[0]):
            self._asked[0] = 0
        if self._watcher.look(asked):
            post = pickle.dumps(self._watcher.reloads)
            self._board[: _HEADER.size + len(post)] = _HEADER.pack(len(post), zlib.crc32(post)) + post

    def inherit(self) -> None:
        """A new worker begins with what the reading process had when it forked."""
        self._adopt(self._watcher.reloads)

    def _take(self) -> bool:
        """Put the newest post in force in this worker. Returns whether there was one."""
        if (header := self._board[: _HEADER.size]) == self._taken:
            return False
        size, checksum = _HEADER.unpack(header)
        if zlib.crc32(post := self._board[_HEADER.size : _HEADER.size + size]) != checksum:
            return False  # it is being written
        self._taken = header
        self._adopt(pickle.loads(post))
        return True

    def _adopt(self, reloads: Reloads) -> None:
        self._reloads, after = reloads, reloads.settings
        locations = reusing(self._in_force.settings.locations, after.locations)
        self._in_force.settings = replace(after, locations=locations)
        self._redis.login, self._redis.sentinel_login = after.secrets.redis_logins

    async def follow(self, apply: Callable[[Settings], Awaitable[None]]) -> None:
        """`apply` is given the earlier settings. The metrics show a reload only once it has returned."""
        while True:
            metrics.CONFIG_DIGEST.set(int(self._in_force.settings.digest, 16))
            metrics.RELOADS.set(self._reloads.applied, "applied")
            metrics.RELOADS.set(self._reloads.failed, "failed")
            metrics.RELOAD_FAILING.set(bool(self._reloads.faults))
            before = self._in_force.settings
            while not self._take():
                await asyncio.sleep(_LOOK_SECONDS)
            await apply(before)
