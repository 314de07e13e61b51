"""Listening for notices, which bring a change to the edges that hold its channel, and to few others.

A doorbell wakes every worker for every message, and a read must follow. A notice comes over Pub/Sub, usually
with the entry in it. It is only a shortcut: the entry is checked like any that is read, and the doorbell
still reports whatever no notice did. append/notices.lua has the format.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import structlog

from tailrace_shared.connections.connection import Connection, Refused
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.positions import position
from tailrace_shared.streams.log import Log

from .doorbell import Doorbell
from .topics import TICK_SECONDS, Topics

logger = structlog.get_logger()

_REFUSED_SECONDS = 10  # until the next try

# Channels that have changed, each with its new entry if the notice had that.
Heard = dict[bytes, Stretch | None]


class Notices:
    def __init__(
        self,
        log: Log,
        partitions: Sequence[int],
        doorbell: Doorbell,
        held: Callable[[], Iterable[bytes]],
        heard: Callable[[Heard], None],
        other: Callable[[bytes], None] = lambda parcel: None,
    ) -> None:
        """`held` gives this process's channels. Call `follow` for each new one. `other` gets signals."""
        self._log = log
        self._partitions = set(partitions)
        self._doorbell = doorbell
        self._held = held
        self._heard = heard
        self._other = other
        self._primary = Primary(log.topology, partitions[0])
        self._topics = Topics(self._primary, self._needed)
        self._refusal = ""
        self._fault: Exception | None = None

    def follow(self, channel: bytes) -> None:
        self._topics.add(self._log.topic_of(channel))

    def subscribe(self) -> None:
        """Ask for the topics of the channels that were followed since the last call."""
        self._topics.subscribe()

    async def run(self) -> None:
        """Raises what `heard` raises, as the doorbell will not repeat what `heard` was given."""
        # A script that sends no notices wakes the listeners of its doorbell's own name.
        bells = [self._log.keys.bells[partition] for partition in self._partitions]
        while True:
            with suppress(Unavailable):  # the doorbell reports it
                await self._topics.listen(bells, self._received, lambda: self._doorbell.relax(False))
            if self._fault is not None:
                raise self._fault
            refusal, self._refusal = self._refusal, ""
            if refusal:
                logger.warning(
                    "Redis refuses sharded Pub/Sub, so messages cost more", cause=refusal, every=3600
                )
            await asyncio.sleep(_REFUSED_SECONDS if refusal else TICK_SECONDS)

    def _needed(self) -> set[bytes]:
        partition = self._log.keys.partition
        return {self._log.topic_of(each) for each in self._held() if partition(each) in self._partitions}

    def _received(self, replies: list[Any], connection: Connection) -> None:
        heard: Heard = {}
        woken = False
        for reply in replies:
            if isinstance(reply, Refused):
                if isinstance(connection.explain(reply), Damaged):  # not a passing state, such as MOVED
                    self._refusal = reply.cause
                connection.close()
            elif reply[0] == b"smessage" and reply[2]:
                self._note(reply[2], connection, heard)
            elif reply[0] == b"smessage":
                woken = True
                self._doorbell.wake()
            elif reply[0] == b"pong":  # which follows the answers to the first subscriptions
                self._doorbell.relax(connection.alive)
            elif reply[0] == b"sunsubscribe" and reply[1] in self._log.keys.bells:  # the slot has moved
                connection.close()
        if heard:
            try:
                self._heard(dict.fromkeys(heard) if woken else heard)  # a retraction may have followed
            except Exception as error:  # the event loop would only log it
                self._fault = error
                connection.close()

    def _note(self, notice: bytes, connection: Connection, heard: Heard) -> None:
        try:
            ring, channel, server, stretch = parse_notice(notice)
        except (ValueError, IndexError):
            self._other(notice)
            return
        # On a Cluster, a replaced primary's notices reach its successor's listeners.
        trusted = server == connection.server and self._primary.is_primary(connection)
        heard[channel] = stretch if trusted and channel not in heard else None  # one read serves several
        self._doorbell.covered(ring, channel)


def parse_notice(notice: bytes) -> tuple[bytes, bytes, bytes, Stretch | None]:
    """The ring and the channel; and if the notice has an entry, the Redis that stored it, and the entry."""
    ring, channel, *rest = notice.split(b"\n", 3)
    if not rest:
        return ring, channel, b"", None
    id, prev, born, since, now, server = rest[0].split()
    entry = Entry(position(id), position(prev), rest[1])
    return ring, channel, server, Stretch(int(now), entry.id, int(born), int(since), [entry])
