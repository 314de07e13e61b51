"""Listening for the signals of channels on which clients may send them. A flood of these delays no notice."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import anyio
import structlog

from tailrace_shared.connections.connection import Connection, Refused
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.topics import TICK_SECONDS, Topics

logger = structlog.get_logger()


class SignalListener:
    def __init__(
        self, log: Log, group: int, held: Callable[[], Iterable[bytes]], heard: Callable[[bytes], None]
    ) -> None:
        """`held` gives this process's channels with signals. Call `follow` for each new one in the group."""
        self._log = log
        self._group = group
        self._held = held
        self._heard = heard
        self._wake = asyncio.Event()
        self._topics = Topics(Primary(log.topology, group), self._needed)

    def follow(self, channel: bytes) -> None:
        self._topics.add(self._log.signal_topic_of(channel))
        self._topics.subscribe()

    async def run(self, is_wanted: Callable[[], bool]) -> None:
        fixed = [self._log.keys.metas[self._group]]
        while True:
            with suppress(Unavailable):  # the doorbell reports it
                if is_wanted() and await self._topics.listen(fixed, self._received):
                    continue  # at once, since nothing covers for a lost signal
            with anyio.move_on_after(TICK_SECONDS):
                await self._wake.wait()
            self._wake.clear()

    async def start(self) -> None:
        """For when signals have just become wanted. Returns once it listens, or has tried for a while."""
        with anyio.move_on_after(2 * TICK_SECONDS):
            while self._topics.connection is None:
                self._wake.set()
                await asyncio.sleep(TICK_SECONDS / 20)

    def _needed(self) -> set[bytes]:
        log = self._log
        return {log.signal_topic_of(each) for each in self._held() if log.group_of(each) == self._group}

    def _received(self, replies: list[Any], connection: Connection) -> None:
        for reply in replies:
            if isinstance(reply, Refused):
                logger.warning(
                    "Redis refuses sharded Pub/Sub, so no signal arrives", cause=reply.cause, every=3600
                )
                connection.close()
            elif reply[0] == b"smessage":
                self._heard(reply[2])
            elif reply[0] == b"sunsubscribe":  # the slot has moved
                connection.close()
