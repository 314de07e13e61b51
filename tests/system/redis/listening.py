"""A doorbell and its notices in the test's own process, which note how each change was told."""

import asyncio
from contextlib import asynccontextmanager

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.doorbell import Doorbell
from tailrace_shared.streams.read.notices import Notices
from tests.support import eventually
from tests.support.witnesses import partition


class Listener:
    def __init__(self, log):
        self.log = log
        self.ready = self.lost = False
        self.entries = {}  # each channel's last notice with an entry
        self.heard = []  # channel and how: "entry", "name" or "rung"

    def rung(self, names):
        self.heard += [(name.decode(), "rung") for name in names]
        return False

    def missed(self, _):
        self.ready = True

    def lose(self, _):
        self.lost = True

    def noticed(self, heard):
        self.entries |= {name.decode(): stretch for name, stretch in heard.items() if stretch}
        self.heard += [(name.decode(), "entry" if stretch else "name") for name, stretch in heard.items()]

    async def hear(self, channel, change):
        """Await a change to a channel, and say how its notice told of it, or else "rung"."""
        self.heard.clear()
        await change
        await eventually(lambda: channel in dict(self.heard), "a notice or a ring")
        await self.catch_up()
        return min(how for name, how in self.heard if name == channel)

    async def catch_up(self):
        _, rings = await self.doorbell.last_rings()
        await eventually(lambda: self.doorbell.has_heard(rings), "the doorbell")
        self.doorbell.relax(False)
        self.notices._topics.connection.write(b"PING")
        await eventually(lambda: self.doorbell._relaxed, "the notices to answer a ping")


@asynccontextmanager
async def listening(address, *channels):
    """To channels of one group."""
    await (log := Log(address, "tailrace", None)).open()
    listener, partitions = Listener(log), log.groups()[log.group(partition(channels[0]))]
    doorbell = listener.doorbell = Doorbell(log, partitions, listener.rung, listener.missed, listener.lose)
    notices = Notices(log, partitions, doorbell, lambda: map(str.encode, channels), listener.noticed)
    listener.notices = notices
    tasks = listener.tasks = [asyncio.create_task(each.run()) for each in (doorbell, notices)]
    try:
        await eventually(lambda: listener.ready and doorbell._relaxed, "the doorbell and the notices")
        yield listener
        assert not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for primary in (doorbell._primary, *map(log.primary, log.groups())):
            primary.close()
        for client in log.topology._clients.values():
            await client.aclose()
