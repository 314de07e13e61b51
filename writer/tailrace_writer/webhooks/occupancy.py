"""Telling one webhook of rooms that fill and empty, a job of its own beside the courier's.

An event is sent only if it changes what the receiver has accepted, so a channel's events alternate whatever
Redis loses. Where the log has a gap, the rooms are compared with that instead.
"""

import asyncio
import random

from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model import jsontext
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import matches
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.presence.occupancy import Occupancy, Told, Turn
from tailrace_shared.telemetry import metrics
from tailrace_writer.jobs.job import Job

from .courier import FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS, Courier

BATCH_EVENTS = 160  # with the longest names, still under the courier's BATCH_BYTES
_STEP_SECONDS = 0.5
_COPY_SECONDS = 3


class Doorkeeper:
    def __init__(self, courier: Courier, directory: Directory) -> None:
        self._courier = courier
        self._directory = directory
        self._name = name = courier.webhook.name
        self._rooms = Occupancy(directory, name)
        self.job = Job(directory.log, directory.log.keys.occupancy(name)[0], lambda: b"", {})
        self.turn = asyncio.Lock()  # held from the sending of a request until its outcome is saved
        self._told = Told()  # every writer has a copy, in case Redis loses its own
        self._request: tuple[list[Turn], bytes] | None = None  # repeated unchanged until it is accepted

    async def run(self) -> None:
        await self.job.run({self._deliver: _STEP_SECONDS})

    async def keep_copy(self) -> None:
        while True:
            with self._directory.log.reporting(Unavailable):
                if self.job.lease is None:
                    await self._catch_up()
            await asyncio.sleep(_COPY_SECONDS)

    async def _catch_up(self) -> None:
        if await self._rooms.version() > self._told.version:
            stored = await self._rooms.load()
            if stored and stored.version > self._told.version:
                self._told, self._request = stored, None

    async def _deliver(self, _: Lease) -> None:
        await self._catch_up()
        if self._request is not None and not await self._send(*self._request):
            return
        if not self._directory.mending and await self._rooms.version() != self._told.version:
            await self._save([], self._told.place)
        while not self._directory.mending:
            found = await self._rooms.after(self._told.place, BATCH_EVENTS)
            if found is None:
                await self._compare()
                return
            if found[1] == self._told.place or not await self._send(*found):
                return

    async def _compare(self) -> None:
        head, occupied = await self._rooms.head(), await self._rooms.occupied()
        await self._directory.settle()
        if self._directory.mending or await self._rooms.after(head, 0) is None:
            return  # Redis has lost the rooms meanwhile
        turns = [(channel, channel in occupied) for channel in sorted(occupied ^ self._told.occupied)]
        for at in range(0, len(turns), BATCH_EVENTS):
            if not await self._send(turns[at : at + BATCH_EVENTS], b""):
                return
        await self._save([], head)

    async def _send(self, turns: list[Turn], place: bytes) -> bool:
        """Returns False if another writer has taken over."""
        if not (turns := self._news(turns)):
            return await self._save([], place)
        events = [{"type": "occupied" if on else "vacated", "channel": name.decode()} for name, on in turns]
        body, pause = jsontext.encode({"events": events}), FIRST_RETRY_SECONDS
        identity = digest(self._name.encode(), b"%d" % self._told.version, body)
        self._request = turns, place
        while True:
            async with self.turn:
                # A writer that was paused must not repeat what its successor has since taken back.
                if not await self.job.renew() or await self._rooms.version() > self._told.version:
                    return False
                if not (error := await self._courier.post(identity, body)):
                    metrics.WEBHOOK_EVENTS.add(len(turns), self._name)
                    return await self._save(turns, place)
            metrics.WEBHOOK_FAILURES.add(1, self._name)
            with self._directory.log.reporting(Unavailable):
                await self._rooms.failed(self.job.writer, self._courier.report(f"occupancy: {error}"))
            await asyncio.sleep(pause * random.uniform(0.75, 1))
            pause = min(2 * pause, LAST_RETRY_SECONDS)

    def _news(self, turns: list[Turn]) -> list[Turn]:
        news, latest, told = [], dict[bytes, bool](), self._told.occupied
        for channel, occupied in turns:
            wanted = not occupied or matches(self._courier.webhook.match, channel.decode())
            if wanted and latest.get(channel, channel in told) != occupied:
                latest[channel] = occupied
                news.append((channel, occupied))
        return news

    async def _save(self, turns: list[Turn], place: bytes) -> bool:
        told, stored, self._request = self._told, self._told.version, None
        for channel, occupied in turns:
            (told.occupied.add if occupied else told.occupied.discard)(channel)
        told.version, told.place = max(stored + 1, int(self._directory.now() * 1000)), place
        return await self._rooms.save(self.job.writer, told, stored, turns)
