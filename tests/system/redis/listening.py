"""A doorbell in the test's own process, which always peeks, and notes what it is offered and rung for."""

import asyncio
from contextlib import asynccontextmanager

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.doorbell import Doorbell, PeekBackoff
from tests.support import eventually
from tests.support.witnesses import partition


class NoBackoff(PeekBackoff):
    def __init__(self):
        self.pause = 0

    def rang(self, offered, taken):
        pass


class Listener:
    def __init__(self, log):
        self.log = log
        self.takes = True
        self.ready = self.lost = False
        self.offered = {}  # each channel's last
        self.heard = []  # channel and how: "taken" or "rung"

    def rung(self, names):
        self.heard += [(name.decode(), "rung") for name in names]

    def missed(self, _):
        self.ready = True

    def lose(self, _):
        self.lost = True

    def offer(self, newest):
        self.offered |= {name.decode(): stretch for name, stretch in newest.items()}
        taken = list(newest) if self.takes else []
        self.heard += [(name.decode(), "taken") for name in taken]
        return taken

    async def hear(self, channel, change):
        """Await a change to a channel, and say how the doorbell told of it."""
        self.heard.clear()
        await change
        await eventually(lambda: channel in dict(self.heard), "the doorbell")
        return " and ".join(how for name, how in self.heard if name == channel)


@asynccontextmanager
async def listening(address, channel):
    """At the doorbells of the channel's group."""
    await (log := Log(address, "tailrace", None)).open()
    listener, partitions = Listener(log), log.groups()[log.group(partition(channel))]
    doorbell = Doorbell(log, partitions, listener.rung, listener.missed, listener.lose, listener.offer)
    doorbell._backoff = NoBackoff()
    doorbell._peek_loaded = False  # or its first peek could fail
    task = asyncio.create_task(doorbell.run())
    try:
        await eventually(lambda: listener.ready, "the doorbell to open")
        yield listener
        assert not task.done()
    finally:
        task.cancel()
        for primary in (doorbell._primary, *map(log.primary, log.groups())):
            primary.close()
        for client in log.topology._clients.values():
            await client.aclose()
