"""Connects the hub to the log and the event loop: doorbells in, reads out, deliveries in slices."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial

import anyio

from tailrace_edge.hub.feed import Feed
from tailrace_edge.hub.hub import Hub
from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.rules import Rule
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.chain import Stretch
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.streams.read.doorbell import Doorbell
from tailrace_shared.streams.read.notices import Heard, Notices
from tailrace_shared.streams.read.sleeping import Lacking
from tailrace_shared.streams.read.stretches import Read, read, read_again
from tailrace_shared.streams.signals.listener import SignalListener

from .schedule import ReadQueue, abandon_read, begin_read, recheck, start_at_head, take_notice
from .watermarks import Watermarks

SLICE = 512  # subscribers served in one turn of the event loop: about 3 ms of plain streams
CHANNELS_A_CALL = 200
PAGES_WAITING = 64  # to be delivered, past which no more are read for replays
DAMAGED_RETRY_SECONDS = 1
PARTS_SECONDS = 0.5  # for which a catch-up in a sleeping channel holds up that channel's other subscribers
# An empty channel's position is a time, and a resume from an old one may cost a gap.
REFRESH_EMPTY_SECONDS = 1800


class Reader:
    def __init__(
        self, log: Log, fetcher: Fetcher, tail_bytes: int, needs_watermarks: Callable[[], bool]
    ) -> None:
        self.hub = Hub(time.monotonic, self._need_read, self._need_step, tail_bytes)
        self.watermarks = Watermarks(self.hub, log.topology, needs_watermarks)
        self.doubts = 0  # how often rings may have been missed
        self.signalled: Callable[[bytes], None] = lambda parcel: None
        self.expects_signals: Callable[[], bool] = lambda: False  # whether any rule lets clients send them
        self._listeners: dict[int, SignalListener] = {}  # by group
        self._log = log
        self._doorbells: dict[int, Doorbell] = {}  # by partition
        self._fetcher = fetcher
        self._fetching: set[asyncio.Task[None]] = set()
        self._queues: dict[int, tuple[ReadQueue, asyncio.Event]] = {}  # by group, once Redis has been reached
        self._stepping = False

    async def run(self) -> None:
        hub, log = self.hub, self._log
        await log.opened.wait()
        self._queues = {group: (ReadQueue(), asyncio.Event()) for group in log.groups()}
        recheck(hub, hub.feeds)
        async with anyio.create_task_group() as tasks:
            for group, partitions in log.groups().items():
                doorbell = Doorbell(log, partitions, partial(recheck, hub), self._missed, self._lost)
                notices = Notices(log, partitions, doorbell, hub.feeds.keys, self._noticed, self.signalled)
                self._listeners[group] = SignalListener(log, group, self._with_signals, self.signalled)
                tasks.start_soon(self._listeners[group].run, self.expects_signals)
                self._doorbells |= dict.fromkeys(partitions, doorbell)
                tasks.start_soon(doorbell.run)
                tasks.start_soon(notices.run)
                tasks.start_soon(self.watermarks.follow, doorbell)
                tasks.start_soon(self._read, *self._queues[group], doorbell, notices)
            while True:
                await asyncio.sleep(REFRESH_EMPTY_SECONDS)
                recheck(
                    hub, [key for key, feed in hub.feeds.items() if feed.position and not feed.position.n]
                )

    def is_behind(self) -> bool:
        return any(len(queue.replays) >= CHANNELS_A_CALL for queue, _ in self._queues.values())

    def is_delivering(self) -> bool:
        return self._stepping

    def head(self, channel: bytes) -> Position | None:
        """A channel's head as its live subscribers have it, or None if this worker has any doubt of it."""
        if (feed := self.hub.feeds.get(channel)) is None or feed.stale or feed.reading is not None:
            return None
        doorbell = self._doorbells.get(partition := self._log.keys.partition(channel))
        return feed.position if doorbell is not None and doorbell.is_listening(partition) else None

    def give_rule(self, feed: Feed, rule: Rule) -> None:
        """What the feed has kept may be hidden now, or be of the other mode."""
        feed.rule, feed.counted = rule, None
        self.hub.tails.drop(feed)
        if rule.signals and self._listeners:
            self._listeners[self._log.group_of(feed.key)].follow(feed.key)

    async def listen_for_signals(self) -> None:
        if self.expects_signals():
            await asyncio.gather(*(each.start() for each in self._listeners.values()))

    def _with_signals(self) -> list[bytes]:
        return [key for key, feed in self.hub.feeds.items() if feed.rule.signals]

    def _missed(self, partitions: set[int]) -> None:
        self.doubts += 1
        recheck(self.hub, [key for key in self.hub.feeds if self._log.keys.partition(key) in partitions])

    def _lost(self, partitions: set[int]) -> None:
        """A new primary may lack what the tails hold, and another edge may have told a client so already."""
        for feed in list(self.hub.tails.kept):
            if self._log.keys.partition(feed.key) in partitions:
                self.hub.tails.drop(feed)

    def _noticed(self, heard: Heard) -> None:
        stepping, self._stepping = self._stepping, True
        for channel, notice in heard.items():
            if notice is None or not take_notice(self.hub, channel, notice):
                recheck(self.hub, (channel,))
        if not stepping:
            self._step()  # at once, as after a read

    def _need_read(self, feed: Feed) -> None:
        if self._queues:
            queue, wake = self._queues[self._log.group_of(feed.key) if len(self._queues) > 1 else 0]
            queue.add(feed)
            wake.set()

    async def _read(
        self, queue: ReadQueue, wake: asyncio.Event, doorbell: Doorbell, notices: Notices
    ) -> None:
        while await wake.wait():
            if not await self._read_some(queue, doorbell, notices):
                await asyncio.sleep(0)
            if not (queue.live or queue.replays):
                wake.clear()

    async def _read_some(self, queue: ReadQueue, doorbell: Doorbell, notices: Notices) -> bool:
        """Make one call, if any read is due and allowed."""
        hub, reads = self.hub, {}
        for feed in queue.take(CHANNELS_A_CALL, only_live=hub.fan_out.pages_waiting > PAGES_WAITING):
            if (start := begin_read(hub, feed)) is not None:
                reads[feed] = Read(feed.key, feed.rule, start)
                if feed.position is None:
                    notices.follow(feed.key)
                    if feed.rule.signals:
                        self._listeners[self._log.group_of(feed.key)].follow(feed.key)
        if not reads:
            return False
        notices.subscribe()
        try:
            results = await read(self._log, list(reads.values()), doorbell.free)
        except Unavailable as error:
            self._log.report(error)
            await asyncio.sleep(RETRY_SECONDS)
            results = [None] * len(reads)
        stepping, self._stepping = self._stepping, True
        # Those that the call did not reach go first in the next, or a few long replays would fill every call.
        for feed, result in zip(reads, results, strict=True):
            if result is None or reads[feed].rule is not feed.rule:
                abandon_read(hub, feed)
        for feed, result in zip(reads, results, strict=True):
            if feed.reading is None:
                continue
            if isinstance(result, Unavailable):
                self._log.report(result)
                asyncio.get_running_loop().call_later(DAMAGED_RETRY_SECONDS, abandon_read, hub, feed)
            elif isinstance(result, Lacking):
                self._aside(self._fetch_parts(feed, reads[feed], result))
            elif result and (not result.refers or self._fetcher.fill(result)):
                hub.finish_read(feed, result)
            elif result:
                self._aside(self._fetch(feed, reads[feed], result))
        if not stepping:
            self._step()  # at once: a turn of the loop would add to every message's latency
        return True

    def _aside(self, fetch: Coroutine[None, None, None]) -> None:
        """Only one feed waits for the blob store."""
        self._fetching.add(task := asyncio.create_task(fetch))
        task.add_done_callback(self._fetching.discard)

    async def _fetch(self, feed: Feed, asked: Read, stretch: Stretch) -> None:
        try:
            if stretch.refers and not self._fetcher.fill(stretch):
                stretch = await self._fetcher.complete(
                    feed.name, stretch, partial(read_again, self._log, asked)
                )
        except (Unavailable, Unreachable):
            await asyncio.sleep(RETRY_SECONDS)
            abandon_read(self.hub, feed)
        else:
            self.hub.finish_read(feed, stretch) if asked.rule is feed.rule else abandon_read(self.hub, feed)

    async def _fetch_parts(self, feed: Feed, asked: Read, lacking: Lacking) -> None:
        """If the parts are late, serve those at the head, who need none. The fetch goes on meanwhile.

        That is no answer for the others, so a session that is still opening is told in time to retry.
        """
        late, answered_at = time.monotonic() + PARTS_SECONDS, feed.answered_at
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(PARTS_SECONDS):
                await lacking.fetch()
            late = 0
        await asyncio.sleep(max(0, late - time.monotonic()))  # backoff, if the store has refused at once
        if for_others := late and not feed.own_read:
            asked = Read(feed.key, feed.rule, start_at_head(feed))
            feed.reading = asked.start
        result = None
        with self._log.reporting(Unavailable):
            [result] = await read(self._log, [asked])
        if isinstance(result, Stretch):
            del lacking
            await self._fetch(feed, asked, result)
            feed.answered_at = answered_at if for_others else feed.answered_at
        else:
            abandon_read(self.hub, feed)

    def _need_step(self) -> None:
        if not self._stepping:
            self._stepping = True
            asyncio.get_running_loop().call_soon(self._step)

    def _step(self) -> None:
        more = True  # a fault in one delivery must not stop all later ones
        try:
            more = self.hub.fan_out.step(SLICE)
        finally:
            self._stepping = more
            if more:
                asyncio.get_running_loop().call_soon(self._step)
