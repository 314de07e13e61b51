"""Connects the hub to the log and the event loop: doorbells in, reads out, deliveries in slices."""

import asyncio
import time
from functools import partial

import anyio

from tailrace_edge.hub.feed import Feed
from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions.broadcast import broadcast
from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.http.fast.gathering import GATHERING
from tailrace_shared.model.chain import Stretch
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.streams.read.doorbell import Doorbell
from tailrace_shared.streams.read.stretches import Read, read, read_again

from .due import Due

SLICE = 512  # subscribers served between two looks at everything else: about 3 ms of plain streams
CHANNELS_A_CALL = 200
DAMAGED_RETRY_SECONDS = 1
# An empty channel's position is a time, which vouches for less as it ages.
REFRESH_EMPTY_SECONDS = 1800


class _Group:
    def __init__(self) -> None:
        self.due = Due()
        self.idle: asyncio.Future[None] | None = None  # what its task waits on while nothing is due


class Reader:
    def __init__(self, log: Log, fetcher: Fetcher, tail_bytes: int) -> None:
        self.hub = Hub(time.monotonic, self._need_read, self._need_step, tail_bytes, GATHERING, broadcast)
        self._log = log
        self._fetcher = fetcher
        self._fetching: set[asyncio.Task[None]] = set()
        self._groups: dict[int, _Group] = {0: _Group()}
        self._stepping = False

    async def run(self) -> None:
        await self._log.opened.wait()
        early, self._groups = self._groups[0], {group: _Group() for group in self._log.groups()}
        for feed in early.due:
            self._need_read(feed)
        async with anyio.create_task_group() as tasks:
            for group, partitions in self._log.groups().items():
                doorbell = Doorbell(
                    self._log, partitions, self.hub.rung, self._missed, self._lost, self._offer
                )
                tasks.start_soon(doorbell.run)
                tasks.start_soon(self._read, self._groups[group], doorbell)
            while True:
                await asyncio.sleep(REFRESH_EMPTY_SECONDS)
                for feed in self.hub.feeds.values():
                    if feed.head is not None and not feed.head.n:
                        self.hub.recheck(feed)

    def is_behind(self) -> bool:
        return any(len(group.due.others) >= CHANNELS_A_CALL for group in self._groups.values())

    def _missed(self, partitions: set[int]) -> None:
        for channel, feed in self.hub.feeds.items():
            if self._log.keys.partition(channel) in partitions:
                self.hub.recheck(feed)

    def _lost(self, partitions: set[int]) -> None:
        self.hub.doubt(lambda feed: self._log.keys.partition(feed.key) in partitions)

    def _offer(self, newest: dict[bytes, Stretch]) -> list[bytes]:
        stepping, self._stepping = self._stepping, True
        taken = [channel for channel, stretch in newest.items() if self.hub.offer(channel, stretch)]
        if not stepping:
            self._step()  # at once, as after a read
        return taken

    def _need_read(self, feed: Feed) -> None:
        groups = self._groups
        group = groups[self._log.keys.partition(feed.key) if len(groups) > 1 else 0]
        group.due.add(feed)
        if (idle := group.idle) is not None and not idle.done():
            idle.set_result(None)

    async def _read(self, group: _Group, doorbell: Doorbell) -> None:
        hub, loop = self.hub, asyncio.get_running_loop()
        while True:
            if not group.due:
                group.idle = loop.create_future()
                await group.idle
            feeds: list[Feed] = []
            reads = []
            for feed in group.due.take(CHANNELS_A_CALL, only_live=hub.backed_up):
                if (start := hub.begin_read(feed)) is not None:
                    feeds.append(feed)
                    reads.append(Read(feed.key, feed.rule, start))
            if not feeds:
                if group.due:
                    await asyncio.sleep(0)
                continue
            try:
                results = await read(self._log, reads, doorbell.free)
            except Unavailable as error:
                self._log.report(error)
                await asyncio.sleep(RETRY_SECONDS)
                results = [None] * len(feeds)
            stepping, self._stepping = self._stepping, True
            self._take(feeds, reads, results)
            results.clear()  # they may hold blobs, whose room is wanted
            if not stepping:
                self._step()  # at once: a turn of the loop would add to every message's latency
            del feeds, reads  # or an idle task would keep them

    def _take(
        self, feeds: list[Feed], reads: list[Read], results: list[Stretch | Unavailable | None]
    ) -> None:
        hub = self.hub
        # Those that the call did not reach go first in the next, or a few long replays would fill every call.
        for feed, result in zip(feeds, results, strict=True):
            if result is None:
                hub.abandon_read(feed)
        for feed, asked, result in zip(feeds, reads, results, strict=True):
            if result is None:
                continue
            if not isinstance(result, Stretch):
                self._log.report(result)
                asyncio.get_running_loop().call_later(DAMAGED_RETRY_SECONDS, hub.abandon_read, feed)
            elif not result.refers or self._fetcher.fill(result):
                hub.finish_read(feed, result)
            else:
                self._fetching.add(task := asyncio.create_task(self._fetch(feed, asked, result)))
                task.add_done_callback(self._fetching.discard)

    async def _fetch(self, feed: Feed, asked: Read, stretch: Stretch) -> None:
        """Only this feed waits for its blobs."""
        try:
            stretch = await self._fetcher.complete(feed.name, stretch, partial(read_again, self._log, asked))
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)
            self.hub.abandon_read(feed)
        else:
            self.hub.finish_read(feed, stretch)

    def _need_step(self) -> None:
        if not self._stepping:
            self._stepping = True
            asyncio.get_running_loop().call_soon(self._step)

    def _step(self) -> None:
        more = True  # a fault in one delivery must not stop all later ones
        try:
            more = self.hub.step(SLICE)
        finally:
            self._stepping = more
            if more:
                asyncio.get_running_loop().call_soon(self._step)
