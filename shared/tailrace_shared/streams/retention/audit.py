"""Setting the sleeping channels in Redis beside the objects in the store. This only reads."""

from collections.abc import Callable

from msgspec import Struct

from tailrace_shared.blobs.object_names import mark_of
from tailrace_shared.blobs.objects import Listed, Objects
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.sleeping import for_each

from .census import Names, asleep_of, sleepers
from .object_owners import marks_of
from .sweep import FIELDS_A_CALL, scan_list

_REST = 1  # a person is waiting


class Audit(Struct):
    asleep: int = 0
    size: int = 0  # of their objects
    missing: int = 0  # channels whose objects are gone or cut short
    example: bytes = b""
    strays: int = 0  # objects that no writer on this Redis will delete
    stray_size: int = 0


async def audit(log: Log, objects: Objects, on_stray: Callable[[Listed], None]) -> Audit:
    """Raises `Unreachable` for the wrong store too."""
    found, stored, known = Audit(), Names(), Names()
    await objects.require_markers(marks := await marks_of(log, placed=True))
    async for some in objects.listing():
        for each in some:
            stored.add(f"{each.name} {each.size}")

    async def look_again(suspect: tuple[bytes, Asleep]) -> None:
        channel, asleep = suspect  # it may have gone to sleep since the listing
        is_whole = await objects.get(channel, asleep.object, asleep.size - 1, 1)
        if not is_whole and (await asleep_of(log, [channel])).get(channel) == asleep:
            found.missing, found.example = found.missing + 1, channel

    async for batch in sleepers(log, _REST):
        for asleep in batch.values():
            known.add(asleep.object)
            found.asleep, found.size = found.asleep + 1, found.size + asleep.size
        await for_each(
            look_again, [each for each in batch.items() if f"{each[1].object} {each[1].size}" not in stored]
        )
    for partition in range(log.keys.partitions):  # after the scan, so that a wake meanwhile makes no stray
        async for retired in scan_list(log, partition, log.keys.retired(partition), FIELDS_A_CALL):
            for name in retired:
                known.add(name.decode(errors="replace"))
    marks = await marks_of(log)
    async for some in objects.listing():
        for each in some:
            if not (each.is_flag or mark_of(each.name) in marks or each.name in known):
                found.strays, found.stray_size = found.strays + 1, found.stray_size + each.size
                on_stray(each)
    return found
