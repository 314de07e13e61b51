"""A connection that listens to sharded Pub/Sub, on the topics of the channels that a process holds."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from tailrace_shared.connections.connection import SILENCE_SECONDS, Connection
from tailrace_shared.connections.primary import Primary

TICK_SECONDS = 1
_TIDY_TICKS = 60  # between two counts of the topics that are still needed
_SPARE_TOPICS = 256


class Topics:
    def __init__(self, primary: Primary, needed: Callable[[], set[bytes]]) -> None:
        self.connection: Connection | None = None  # while it listens
        self._primary = primary
        self._needed = needed
        self._topics: set[bytes] = set()
        self._unsent: list[bytes] = []
        self._silence = 0

    def add(self, topic: bytes) -> None:
        if topic not in self._topics and self.connection is not None:
            self._topics.add(topic)
            self._unsent.append(topic)

    def subscribe(self) -> None:
        """Ask for the topics that were added since the last call."""
        if self._unsent and self.connection is not None:
            self.connection.write(b"SSUBSCRIBE", *self._unsent)
            self._unsent.clear()

    async def listen(
        self,
        fixed: Sequence[bytes],
        received: Callable[[list[Any], Connection], None],
        stopped: Callable[[], None] = lambda: None,
    ) -> bool:
        """Listen for as long as one connection lasts. Returns True if it ended to shed unneeded topics.

        `fixed` needs one topic at least, since only a subscribed connection answers a PING with a list.
        """

        def receive(replies: list[Any]) -> None:
            self._silence = 0
            if self.connection is not None:
                received(replies, self.connection)

        def stop() -> None:
            self.connection = None
            stopped()

        try:
            connection = await self._primary.connection()
            await connection.listen(receive, stop)
            self.connection, self._topics, self._unsent, self._silence = connection, self._needed(), [], 0
            connection.write(b"SSUBSCRIBE", *fixed, *self._topics)
            return await self._keep_alive(connection)
        finally:
            self._primary.close()
            stop()

    async def _keep_alive(self, connection: Connection) -> bool:
        ticks = 0
        while connection.alive and self._primary.is_primary(connection) and self._silence <= SILENCE_SECONDS:
            connection.write(b"PING")
            await asyncio.sleep(TICK_SECONDS)
            self._silence += TICK_SECONDS
            ticks += 1
            if ticks % _TIDY_TICKS == 0 and len(self._topics) > 2 * len(self._needed()) + _SPARE_TOPICS:
                return True
        return False
