"""Going through a sleeping channel's object. All here raises `Unreachable` if the store is away.

What is corrupt is fetched a second time, as it may have been spoilt on the way, and a gap is for good.
"""

import asyncio

import structlog

from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.header import Header, NewerError, header_end, unpack_header
from tailrace_shared.model.hibernation.parts import CorruptError, Part
from tailrace_shared.model.positions import Position
from tailrace_shared.telemetry import metrics

from .objects import Listed, Objects
from .store import Unreachable

logger = structlog.get_logger(every=10)

_THREAD_BYTES = 64 * 1024  # a longer part takes about a millisecond to unpack
_USUAL_HEADER_BYTES = 4096
_FETCHES = 2


class Opened:
    """Holds the object's front, and nothing else that it has fetched."""

    def __init__(self, objects: Objects, name: str, header: Header, front: bytes) -> None:
        self.header = header
        self._objects = objects
        self._name = name
        self._front = front
        self._starts = header.starts()

    async def part(self, index: int) -> Part | None:
        """The part of `header.rows[index]`, or None if it is missing or corrupt."""
        channel, row, start = self.header.channel, self.header.rows[index], self._starts[index]
        for fetch in range(_FETCHES):
            data: bytes | None = self._front[start : start + row.size]
            if fetch or start + row.size > len(self._front):
                data = await _get(self._objects, channel, self._name, start, row.size)
            if data is None:
                return None
            try:
                is_long = row.length > _THREAD_BYTES
                return await asyncio.to_thread(row.unpack, data) if is_long else row.unpack(data)
            except CorruptError as error:
                cause = str(error)
        _report(channel, self._name, cause)
        return None

    async def blobs(self) -> list[tuple[Position, str]] | None:
        """As `Part.blobs`, fetching only the parts that have any. None if one of those is damaged."""
        found: list[tuple[Position, str]] = []
        for index, row in enumerate(self.header.rows):
            if row.blobs:
                if (part := await self.part(index)) is None:
                    return None
                found += part.blobs()
        return found


async def open_object(objects: Objects, channel: bytes, asleep: Asleep) -> Opened | None:
    """One fetch. None if the object is missing, or its header is corrupt."""
    for _ in range(_FETCHES):
        if (front := await _get(objects, channel, asleep.object, 0, asleep.front)) is None:
            return None
        try:
            header = _header_in(front)
            if header.channel == channel and header.asleep(asleep.object).size == asleep.size:
                return Opened(objects, asleep.object, header, front)
            cause = "another object is in its place"
        except CorruptError as error:
            cause = str(error)
    _report(channel, asleep.object, cause)
    return None


async def open_listed(objects: Objects, listed: Listed) -> Opened | None:
    """As `open_object`, where no state says whose the object is."""
    try:
        start = await objects.get_listed(listed, 0, _USUAL_HEADER_BYTES) or b""
        if (end := header_end(start)) > len(start):
            start = await objects.get_listed(listed, 0, end) or b""
        return Opened(objects, listed.name, _header_in(start), start)
    except CorruptError:
        return None


def _header_in(front: bytes) -> Header:
    try:
        return unpack_header(front)
    except NewerError as error:
        logger.warning("a sleeping channel needs a newer release", cause=str(error))
        raise Unreachable(str(error)) from None


async def _get(objects: Objects, channel: bytes, name: str, start: int, length: int) -> bytes | None:
    metrics.OBJECT_FETCHES.add()
    if (data := await objects.get(channel, name, start, length)) is None:
        _report(channel, name, "it is missing")
    return data


def _report(channel: bytes, name: str, cause: str) -> None:
    metrics.OBJECT_DAMAGE.add()
    logger.warning(
        "a sleeping channel's object is damaged, and readers get a gap",
        channel=channel.decode(errors="replace"),
        object=name,
        cause=cause,
    )
