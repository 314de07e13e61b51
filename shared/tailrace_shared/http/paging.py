"""The order in which pages of history are read.

Every page is first tried as a small one. A page that turns out large is queued and read again, one at a time,
so that small pages never wait for large ones. A page that is large in bytes also needs room in the budget,
and gives up its turn to wait for room in a second queue. Both queues serve channels in rotation.
"""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.model import records
from tailrace_shared.model.chain import Stretch
from tailrace_shared.streams.read.sleeping import Lacking
from tailrace_shared.streams.read.turns import Turns

from .budget import BUDGET

BLOB_SECONDS = 5
SMALL_MESSAGES, SMALL_PAGE_BYTES = 100, 128 * 1024

Reading = Callable[[], Awaitable[Stretch]]


class NotSmallError(Exception):
    """The page has to wait for its turn among the large ones."""


class Queues:
    """Where one primary's large pages wait."""

    def __init__(self, patience_seconds: float) -> None:
        self.to_read = Turns(1, patience_seconds)
        self.for_room = Turns(1, patience_seconds)


def _size(stretch: Stretch) -> int:
    return sum(100 + len(entry.record) for entry in stretch.entries)


class SmallPage:
    """Gives up before anything is encoded, which for control characters costs far more than reading."""

    def __init__(self) -> None:
        self._bytes = 0

    def bounds(self, count: int, size: int) -> tuple[int, int]:
        return min(count, SMALL_MESSAGES + 1), min(size, SMALL_PAGE_BYTES)

    async def read(self, _: bytes, read: Reading) -> Stretch:
        stretch = await read()
        self._bytes += _size(stretch)
        if stretch.refers or self._bytes > SMALL_PAGE_BYTES:
            raise NotSmallError
        return stretch

    async def wait(self, lacking: Lacking) -> None:
        await lacking.fetch()


class LargePage(AsyncExitStack):
    """Has its turn from the first read to the end of its block, except while it waits for room or a fetch."""

    def __init__(self, queues: Queues, channel: bytes, fetcher: Fetcher) -> None:
        super().__init__()
        self._queues = queues
        self._bytes = 0
        self._has_room = False
        self._channel = channel
        self._fetcher = fetcher
        self._has_turn = False

    def bounds(self, count: int, size: int) -> tuple[int, int]:
        return count, size

    async def read(self, name: bytes, read: Reading) -> Stretch:
        if not self._has_turn:
            await self._take_turn()
        stretch = await read()
        self._bytes += _size(stretch)
        if not self._has_room and (stretch.refers or self._bytes > SMALL_PAGE_BYTES):
            self._has_room = True
            if BUDGET.is_short:
                del stretch  # or every page that waits would hold one
                await self._wait_for_room()
                stretch = await read()
        if not stretch.refers or self._fetcher.fill(stretch):
            return stretch
        await self._leave_turn()
        # The other entries will be read again, so do not hold them while the blobs are fetched.
        stretch.entries = [entry for entry in stretch.entries if records.reference(entry.record)]
        return await self._fetcher.complete(name, stretch, partial(self._in_turn, read), BLOB_SECONDS)

    async def wait(self, lacking: Lacking) -> None:
        await self._leave_turn()
        await lacking.fetch()
        await self._take_turn()

    async def _take_turn(self) -> None:
        await self.enter_async_context(self._queues.to_read.take(self._channel))
        self._has_turn = True

    async def _leave_turn(self) -> None:
        self._has_turn = False
        await self.aclose()

    async def _wait_for_room(self) -> None:
        await self._leave_turn()
        await self.enter_async_context(self._queues.for_room.take(self._channel))
        await BUDGET.room()
        await self._take_turn()

    async def _in_turn(self, read: Reading) -> Stretch:
        await self._take_turn()
        try:
            return await read()
        finally:
            await self._leave_turn()


Attempt = SmallPage | LargePage
