"""Turns at reading history, shared fairly between channels, so that a crowd on one delays no other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from tailrace_shared.model.problems import Problem


class Turns:
    def __init__(self, at_once: int, patience_seconds: float) -> None:
        self._at_once = at_once
        self._patience_seconds = patience_seconds
        self._all = asyncio.Semaphore(at_once)
        self._channels: WeakValueDictionary[bytes, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, channel: bytes) -> AsyncIterator[None]:
        """A channel's requests queue among themselves first, so few of them are ever in the common queue."""
        own = self._channels.setdefault(channel, asyncio.Semaphore(self._at_once))
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(self._patience_seconds):
                    await held.enter_async_context(own)
                    await held.enter_async_context(self._all)
            except TimeoutError:
                raise Problem("busy", "too many history requests are waiting; try again") from None
            yield
