"""What a webhook with `occupancy` reads and keeps: the log of rooms, and which it has called occupied."""

from collections.abc import AsyncIterator, Iterable
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from tailrace_shared.streams.scripts import load_script

from .directory import Directory

_STEP = 500
_TOLD, _FAILED = load_script("presence/told"), load_script("presence/failed")

Turn = tuple[bytes, bool]  # a channel, and whether it is occupied from then on


class Told(Struct):
    """What one webhook's receiver has accepted."""

    version: int = 0  # grows with each change, also across a flush
    place: bytes = b""  # in the log: its Redis, its epoch and a number; empty if the rooms must be compared
    occupied: set[bytes] = set()


class Occupancy:
    def __init__(self, directory: Directory, webhook: str) -> None:
        self._directory = directory
        self._log = directory.log
        self._webhook = webhook

    async def head(self) -> bytes:
        logged = await self._call(b"HGET", self._log.keys.presence()[0], b"logged")
        return b"%b %d" % (self._origin(), int(logged or 1))

    async def after(self, place: bytes, most: int) -> tuple[list[Turn], bytes] | None:
        """The turns that follow `place`, and the place after them. None if the log cannot say."""
        (origin, _, number), (present, _, last) = place.rpartition(b" "), (await self.head()).rpartition(b" ")
        if origin != present or int(number) > int(last):
            return None
        first, end = int(number) + 1, min(int(last), int(number) + most)
        if end < first:
            return [], place
        entries = await self._call(b"XRANGE", self._log.keys.presence()[-1], f"0-{first}", f"0-{end}")
        turns = [(text[1:], text[:1] == b"1") for _, (_, text) in entries]
        return (turns, b"%b %d" % (origin, end)) if len(turns) == end - first + 1 else None

    async def occupied(self) -> set[bytes]:
        return {channel async for channel in self._fields(self._log.keys.presence()[1])}

    async def version(self) -> int:
        return int(await self._call(b"HGET", self._log.keys.occupancy(self._webhook)[1], b"*version") or 0)

    async def load(self) -> Told | None:
        """None if it was being changed."""
        key = self._log.keys.occupancy(self._webhook)[1]
        version, place = await self._call(b"HMGET", key, b"*version", b"*place")
        occupied = {channel async for channel in self._fields(key)}
        return (
            Told(int(version), place, occupied) if version and int(version) == await self.version() else None
        )

    async def save(self, writer: str, told: Told, stored: int, turns: Iterable[Turn]) -> bool:
        """Store `told`, which is version `stored` and `turns`. Returns False if `writer` has no lease."""
        if await self.version() != stored or not stored:  # Redis has lost it, so all of it is written
            stored, turns = -1, [(channel, True) for channel in told.occupied]
        keys, rest = self._log.keys.occupancy(self._webhook), iter(dict(turns).items())
        while True:
            some = list(islice(rest, _STEP))
            version = told.version if len(some) < _STEP else 0
            pairs = chain.from_iterable((channel, b"%d" % occupied) for channel, occupied in some)
            if not await self._log.primary(0).run(_TOLD, keys, (writer, stored, version, told.place, *pairs)):
                return False
            if version:
                return True
            stored = 0

    async def failed(self, writer: str, error: str) -> None:
        await self._log.primary(0).run(_FAILED, self._log.keys.occupancy(self._webhook)[:1], (writer, error))

    async def error(self) -> str:
        """Why the last request failed, until one is accepted."""
        found: bytes | None = await self._call(b"HGET", self._log.keys.occupancy(self._webhook)[0], b"error")
        return (found or b"").decode(errors="replace")

    def _origin(self) -> bytes:
        return b"%b %b" % (self._directory.server, self._directory.epoch)

    async def _fields(self, key: bytes) -> AsyncIterator[bytes]:
        cursor = b""
        while cursor != b"0":
            cursor, found = await self._call(b"HSCAN", key, cursor or b"0", b"COUNT", _STEP)
            for field in found[::2]:
                if field and not field.startswith(b"*"):
                    yield field

    async def _call(self, *command: bytes | str | int) -> Any:
        return await self._log.primary(0).call(*command)
