"""Which channels an edge's clients have just written to, so that a reload shows a client its own post.

The receipt can come before the ring, and the reload can reach another worker. So all workers share one table.
"""

import mmap
import time
import zlib

_SLOTS = 16384  # channels that share one cost each other a read from Redis, and no more


class Writes:
    def __init__(self) -> None:
        """Call before forking."""
        self._stamps = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("q")

    def note(self, channel: str) -> None:
        """Call once the writer has answered or failed, and before the client is told."""
        self._stamps[zlib.crc32(channel.encode()) % _SLOTS] = time.monotonic_ns()

    def stamp(self, channel: bytes) -> int:
        """A number that changes with each write."""
        return self._stamps[zlib.crc32(channel) % _SLOTS]
