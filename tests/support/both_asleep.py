"""`Both`, with going to sleep and waking as steps. The model has neither: nobody may be able to tell."""

import re

from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.read.stretches import read_again
from tailrace_shared.streams.room import Room

from .both import Both
from .stored_objects import plain


class BothAsleep(Both):
    def __init__(self, log, rule, purge, random, folder):
        super().__init__(log, rule, purge, random)
        self.keys = log.keys.of(b"c")
        self._folder, blobs = folder, Blobs(str(folder), "tailrace")
        log.parts = PartCache(blobs, 2**24)
        self.waker = Waker(log, self.retention, Room(log), blobs)
        self.appender = Appender(log, self.retention, Room(log), 0, self.waker)
        self.moderator = Moderator(log, self.retention, 0, self.waker)

    async def asleep(self):
        return Asleep.of(await self.primary.call(b"GET", self.keys.state))

    async def sleep(self):
        """The object holds no removed body, whether or not a purge has been."""
        model = self.model
        if await self.waker.sleeper.sleep([b"c"], now=True):
            assert not await self.primary.call(b"EXISTS", self.keys.stream, self.keys.notes)
            [file] = self._folder.rglob(f"*.{(await self.asleep()).object}")
            found = {model.published[int(n)] for n in re.findall(rb"\n\n(\d+) ", plain(file.read_bytes()))}
            assert not found & model.removers.keys()
        assert await self.asleep() or not model.messages()

    async def wake(self):
        await self.waker.wake(b"c")
        assert not await self.asleep()

    async def read(self, reads):
        return [await read_again(self.log, each) for each in reads]

    async def sweep(self):
        await self.wake()
        await super().sweep()
