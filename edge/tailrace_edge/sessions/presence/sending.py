"""Once a second: sample this worker's rooms, send Redis the differences, and so renew its lease."""

import asyncio
import math
import time
from contextlib import suppress

import anyio

from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.presence import Values
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.presence.shares import LEASE_SECONDS, Lost, Share
from tailrace_shared.streams.room import Room
from tailrace_shared.telemetry import metrics

from .seating import Seating

_RETRY_SAMPLES = 5  # between two offers of what a full Redis has refused
_PARTING_SECONDS = 3


class Sender:
    def __init__(self, seating: Seating, directory: Directory) -> None:
        self._seating = seating
        self._directory = directory
        self._memory = Room(directory.log)
        self._share = Share(directory, self._memory)
        self._unsent: Values = {}
        self._refused: Values = {}
        self._failures = 0  # in a row
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        directory = self._directory
        await directory.log.opened.wait()
        while True:
            second = await directory.next_second()
            async with self._turn:
                with directory.log.reporting(Unavailable):
                    await self._send(self._seating.sample(second))
            metrics.PRESENCE_ROOMS.set(len(self._seating.rooms))
            metrics.PRESENCE_UNSTORED.set(len(self._refused) + len(self._unsent))

    async def part(self) -> None:
        """After a drain: leave those who linger under leases that end when they would have gone."""
        directory, ending = self._directory, dict[int, Values]()
        with anyio.move_on_after(_PARTING_SECONDS), suppress(Unavailable, Lost):  # the lease then runs out
            await self._turn.acquire()
            for until, key, value in self._seating.roster.lingerers():
                ending.setdefault(math.ceil(directory.now() + until - time.monotonic()), {})[key] = value
            for second, values in ending.items():
                await Share(directory, self._memory).send(values, {}, second - directory.now())
            if self._share.confirmed:
                await self._share.send({}, {}, 0)

    async def _send(self, changes: Values) -> None:
        for key in changes.keys() & self._refused.keys():
            del self._refused[key]
        if self._seating.samples % _RETRY_SAMPLES == 0:
            changes, self._refused = changes | self._refused, {}
        self._unsent |= changes
        if not (self._unsent or self._share.confirmed):
            return
        self._failures += 1
        if self._failures % (4 * LEASE_SECONDS) == 0:  # in an outage, all who came and went would add up
            self._start_again()
        try:
            await self._share.send(self._unsent, self._refused)
        except Lost:
            self._start_again()
            with suppress(Lost):  # the next second finds that again, and starts once more
                await self._share.send(self._unsent, self._refused)
        self._failures, self._unsent = 0, {}  # an emptied dict keeps its table

    def _start_again(self) -> None:
        metrics.PRESENCE_RESYNCS.add()
        self._share = Share(self._directory, self._memory, self._share)
        self._unsent, self._refused = self._seating.roster.everything(), {}
