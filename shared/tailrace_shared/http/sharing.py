"""One read for all the requests that want the same thing, and never one that began before a request came."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class _Read(Generic[T]):
    def __init__(self, read: Callable[[], Awaitable[T]], earlier: "_Read[T] | None") -> None:
        self.joinable = True
        self.waiters = 0
        self.earlier = earlier
        self.task = asyncio.create_task(self._run(read))

    async def _run(self, read: Callable[[], Awaitable[T]]) -> T:
        if self.earlier is not None:
            await asyncio.wait([self.earlier.task])
        self.joinable, self.earlier = False, None
        return await read()


class SharedReads(Generic[T]):
    """A key has one read under way. Those who come meanwhile share the next, which starts when that ends."""

    def __init__(self) -> None:
        self._newest: dict[Hashable, _Read[T]] = {}

    async def get(self, key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
        shared = self._newest.get(key)
        if shared is None or not shared.joinable:
            shared = self._newest[key] = _Read(read, shared)
        shared.waiters += 1
        try:
            return await asyncio.shield(shared.task)
        finally:
            shared.waiters -= 1
            if not shared.waiters:
                self._drop(key, shared)

    def _drop(self, key: Hashable, shared: _Read[T]) -> None:
        shared.task.cancel()
        if self._newest.get(key) is shared:
            if shared.earlier is not None and shared.earlier.waiters:
                self._newest[key] = shared.earlier
            else:
                del self._newest[key]
