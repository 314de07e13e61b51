"""The log as one process sees it: its partitions, and the primaries that hold them."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import structlog

from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.bus import Bus
from tailrace_shared.connections.clients import parse_info
from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.connections.topology import REFRESH_SECONDS, topology_of
from tailrace_shared.model.problems import SetupError
from tailrace_shared.streams.read.turns import Turns
from tailrace_shared.streams.scripts import load_script
from tailrace_shared.telemetry import metrics

from .keys import DEFAULT_PARTITIONS, FORMAT_VERSION, KNOWN_FORMATS, Keys

T = TypeVar("T")

logger = structlog.get_logger()

# How long a request waits for Redis to come back, or a slot to settle, before it is told 503.
PATIENCE_SECONDS = 2.5
RETRY_SECONDS = 0.1
_HISTORY_READS = 2  # at once in each group, so that live reads seldom wait behind one
_OPEN, _SPAN = load_script("lua/open"), load_script("lua/span")


class Patience:
    """How long one request goes on trying while Redis is away."""

    def __init__(self, log: "Log", seconds: float = PATIENCE_SECONDS) -> None:
        self._log = log
        self._deadline = time.monotonic() + seconds
        self._retried = False

    async def wait(self, error: Unavailable) -> None:
        """Report a failed attempt. Then pause before the next one, or raise `error` to give up."""
        self._log.report(error)
        if isinstance(error, Damaged) or (self._retried and time.monotonic() > self._deadline):
            raise error
        self._retried = True  # once at least: a silently dropped connection may have used up the time
        await asyncio.sleep(RETRY_SECONDS)


class Log:
    """Partitions that one command can span form a *group*: all of them, or on a sharded Redis each alone."""

    def __init__(self, address: RedisAddress, prefix: str, partitions: int | None) -> None:
        self.topology = topology_of(address)
        self.keys = Keys(prefix, partitions or DEFAULT_PARTITIONS)
        self.opened = asyncio.Event()  # Redis was reached once, and the number of partitions is known
        self.parts = PartCache()  # of sleeping channels; a process that has a blob store puts its own here
        self._asked_for = partitions
        self._sharded = address.kind == "cluster"  # `open` also finds shards behind a single endpoint
        self._primaries: dict[int, Primary] = {}
        self._history: dict[int, tuple[Primary, Turns]] = {}
        self.bus = Bus(self.primary(0), address, prefix)

    def group(self, partition: int) -> int:
        return partition if self._sharded else 0

    def group_of(self, channel: bytes) -> int:
        return self.group(self.keys.partition(channel))

    def topic_of(self, channel: bytes) -> bytes:
        return self.keys.topic(channel, self.topology.address.database)

    def signal_topic_of(self, channel: bytes) -> bytes:
        return self.topic_of(channel) + b":signals"

    def grouped(self, items: Iterable[T], channel_of: Callable[[T], bytes]) -> dict[int, list[T]]:
        """Sort items by the group of their channel, so that each list can go in one call."""
        groups: dict[int, list[T]] = {}
        for item in items:
            groups.setdefault(self.group_of(channel_of(item)), []).append(item)
        return groups

    def group_of_each_primary(self) -> list[int]:
        """For commands that cover a whole Redis, such as SCAN."""
        return list({self.topology.primary(group): group for group in self.groups()}.values())

    def groups(self) -> dict[int, list[int]]:
        partitions = range(self.keys.partitions)
        return {p: [p] for p in partitions} if self._sharded else {0: list(partitions)}

    def primary(self, partition: int) -> Primary:
        """All brief commands for a group share this connection."""
        group = self.group(partition)
        if group not in self._primaries:
            self._primaries[group] = Primary(self.topology, group)
        return self._primaries[group]

    @asynccontextmanager
    async def history_primary(self, channel: bytes) -> AsyncIterator[Primary]:
        """Wait for a turn on the connection for large reads."""
        group = self.group_of(channel)
        if group not in self._history:
            self._history[group] = Primary(self.topology, group), Turns(_HISTORY_READS, PATIENCE_SECONDS * 2)
        primary, turns = self._history[group]
        async with turns.take(channel):
            yield primary

    def require_open(self) -> None:
        if not self.opened.is_set():
            raise Unavailable("Redis has not been reached yet")

    async def run(self) -> None:
        """Reach Redis, however long that takes, then keep track of its primaries."""
        while not self.opened.is_set():
            try:
                await self.open(every_partition=True)
            except Unavailable as error:
                self.report(error)
                await asyncio.sleep(RETRY_SECONDS * 2)
        logger.info("reached Redis", prefix=self.keys.prefix.decode(), partitions=self.keys.partitions)
        await self._warn_of_eviction()
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            self.topology.roles.check()
            await self.topology.refresh()

    async def now(self) -> int:
        """Redis's time in ms, by partition 0's primary."""
        seconds, microseconds = await self.with_retries(lambda: self.primary(0).call(b"TIME"))
        return int(seconds) * 1000 + int(microseconds) // 1000

    async def memory_of_primaries(self) -> list[tuple[int, int]]:
        """Each primary's bytes used, and its `maxmemory` or 0."""
        reports = [await self.memory(group) for group in self.group_of_each_primary()]
        return [(info.get("used_memory", 0), info.get("maxmemory", 0)) for info in reports]

    async def memory(self, group: int) -> dict[str, Any]:
        return parse_info(await self.primary(group).call(b"INFO", b"memory"))

    async def _warn_of_eviction(self) -> None:
        with suppress(Unavailable):  # a slot has no owner
            asked = map(self.memory, self.group_of_each_primary())
            answers = await asyncio.gather(*asked, return_exceptions=True)
            policies = {info.get("maxmemory_policy") for info in answers if isinstance(info, dict)}
            for policy in policies - {"noeviction", None}:
                logger.warning(
                    "Redis may evict whole channels, and their subscribers then get a gap",
                    maxmemory_policy=policy,
                    fix="set maxmemory-policy noeviction",
                )

    async def open(self, every_partition: bool = False) -> None:
        await self.topology.refresh()
        try:
            await self.open_partition(0)
        except Unavailable as error:
            if not (self._sharded or isinstance(error, Damaged)) or not await self._open_another():
                raise
        try:
            if not self._sharded:
                await self.primary(0).run(_SPAN, self.keys.metas, ())
        except Damaged:  # a proxy in front of shards: each words its refusal to span slots in its own way
            self._sharded = True
        if every_partition:
            # Before any cursor is given out, since a partition vouches only for the time after its opening.
            # One that fails now is opened at its first use, which also reports the fault.
            others = map(self.open_partition, range(1, self.keys.partitions))
            await asyncio.gather(*others, return_exceptions=True)
        self.opened.set()

    async def _open_another(self) -> bool:
        """Learn the number of partitions while partition 0 is down, from a `meta` that already exists."""
        keys = self.keys
        others = range(1, keys.partitions)
        asked = (self.primary(other).call(b"HGET", keys.metas[other], b"version") for other in others)
        for other, version in zip(others, await asyncio.gather(*asked, return_exceptions=True), strict=True):
            if isinstance(version, bytes) and await self.try_opening(other) is None:
                return True
        return False

    async def open_partition(self, partition: int, version: int = 1) -> bytes:
        """Create or check a partition's `meta`, with at least this format. Returns its last ring."""
        keys = self.keys
        stored, count, ring = await self.primary(partition).run(
            _OPEN, (keys.metas[partition], keys.bells[partition]), (FORMAT_VERSION, keys.partitions, version)
        )
        prefix = keys.prefix.decode()
        if stored not in KNOWN_FORMATS:
            raise SetupError(
                f"the data under the prefix {prefix!r} has format version {stored.decode()!r}, and this "
                f"release knows none after {FORMAT_VERSION}; run a newer release, or use another --prefix"
            )
        if int(count) != keys.partitions:
            if self._asked_for or self.opened.is_set():
                raise SetupError(
                    f"the prefix {prefix!r} has {int(count)} partitions, not {keys.partitions}; "
                    "the number is fixed when a prefix is first used"
                )
            self.keys = Keys(prefix, int(count))
        return bytes(ring)

    async def try_opening(self, partition: int) -> Damaged | None:
        """Like `open_partition`, but returns damage, so that the caller can go on with other partitions."""
        try:
            await self.open_partition(partition)
        except Damaged as error:
            return error
        return None

    async def with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt`, which must be safe to repeat, through a short absence of Redis."""
        patience = Patience(self)
        while True:
            try:
                self.require_open()
                return await attempt()
            except Unavailable as error:
                await patience.wait(error)

    def report(self, error: Unavailable) -> None:
        metrics.REDIS_ERRORS.add()
        logger.warning("Redis is not available", cause=error.cause, every=10)

    @contextmanager
    def reporting(self, kind: type[Unavailable]) -> Iterator[None]:
        """Report and suppress this kind of fault, for background work that will be repeated anyway."""
        try:
            yield
        except kind as error:
            self.report(error)
