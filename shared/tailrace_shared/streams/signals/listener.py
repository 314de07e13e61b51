"""Listening for the signals of channels on which clients may send them. A flood of these delays no notice."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import structlog

from tailrace_shared.connections.connection import SILENCE_SECONDS, Connection, Refused
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.streams.log import Log

logger = structlog.get_logger()

_TICK_SECONDS = 1
_TIDY_TICKS = 60  # between two counts of the topics that are still needed
_SPARE_TOPICS = 256


class SignalListener:
    def __init__(
        self, log: Log, group: int, held: Callable[[], Iterable[bytes]], heard: Callable[[bytes], None]
    ) -> None:
        """`held` gives this process's channels with signals. Call `follow` for each new one in the group."""
        self._log = log
        self._group = group
        self._held = held
        self._heard = heard
        self._primary = Primary(log.topology, group)
        self._connection: Connection | None = None
        self._topics: set[bytes] = set()
        self._silence = 0

    def follow(self, channel: bytes) -> None:
        if self._connection is not None and (topic := self._log.signal_topic_of(channel)) not in self._topics:
            self._topics.add(topic)
            self._connection.write(b"SSUBSCRIBE", topic)

    async def run(self, is_wanted: Callable[[], bool]) -> None:
        while True:
            try:
                with suppress(Unavailable):  # the doorbell reports it
                    if is_wanted() and await self._listen(await self._primary.connection()):
                        continue
            finally:
                self._connection = None
                self._primary.close()
            await asyncio.sleep(_TICK_SECONDS)

    async def _listen(self, connection: Connection) -> bool:
        """Returns True to start again at once, with only the topics that are needed."""
        await connection.listen(self._received, lambda: None)
        self._connection, self._topics, self._silence = connection, self._needed(), 0
        # One topic at least, since only a subscribed connection answers a PING with a list.
        connection.write(b"SSUBSCRIBE", self._log.keys.metas[self._group], *self._topics)
        ticks = 0
        while connection.alive and self._primary.is_primary(connection) and self._silence <= SILENCE_SECONDS:
            connection.write(b"PING")
            await asyncio.sleep(_TICK_SECONDS)
            self._silence += _TICK_SECONDS
            ticks += 1
            if ticks % _TIDY_TICKS == 0 and len(self._topics) > 2 * len(self._needed()) + _SPARE_TOPICS:
                return True
        return False

    def _needed(self) -> set[bytes]:
        log = self._log
        return {log.signal_topic_of(each) for each in self._held() if log.group_of(each) == self._group}

    def _received(self, replies: list[Any]) -> None:
        self._silence = 0
        for reply in replies:
            if isinstance(reply, Refused):
                logger.warning(
                    "Redis refuses sharded Pub/Sub, so no signal arrives", cause=reply.cause, every=3600
                )
                self._primary.close()
            elif reply[0] == b"smessage":
                self._heard(reply[2])
            elif reply[0] == b"sunsubscribe":  # the slot has moved
                self._primary.close()
