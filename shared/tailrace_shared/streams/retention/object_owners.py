"""Which objects are this Redis's own: those whose names bear a partition's mark."""

from tailrace_shared.blobs import naming
from tailrace_shared.blobs.objects import Objects
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

_MARK = load_script("retention/blob_mark")
_SET = load_script("moderation/fields")


async def mark_in_redis(log: Log, partition: int) -> bytes:
    keys, fresh = [log.keys.objects(partition)], naming.new_mark()
    return bytes(await log.with_retries(lambda: log.primary(partition).run(_MARK, keys, [fresh])))


async def marks_of(log: Log, placed: bool = False) -> dict[str, int]:
    """The partition of each mark that this Redis has. This only reads, and leaves out one that is down.

    With `placed`, only those whose marker is in the store.
    """
    marks = {}
    for partition in range(log.keys.partitions):
        with log.reporting(Unavailable):
            key = log.keys.objects(partition)
            owner, in_store = await log.primary(partition).call(b"HMGET", key, b"owner", b"placed")
            for mark in (owner or b"").split()[1:2]:
                if mark == in_store or not placed:
                    marks[mark.decode(errors="replace")] = partition
    return marks


async def object_mark(log: Log, objects: Objects, partition: int) -> str:
    """The mark for new objects' names. It is not cached, because flushing Redis replaces it.

    Its marker is placed only once. Placed again, it would make an empty folder pass for the right store.
    For the same reason it is placed only beside the other partitions' markers.
    """
    key, primary = log.keys.objects(partition), log.primary(partition)
    mark = await mark_in_redis(log, partition)
    if await primary.call(b"HGET", key, b"placed") != mark:
        await objects.require_markers(await marks_of(log, placed=True))
        await objects.place_marker(mark.decode())
        await primary.run(_SET, [key], [b"placed", b"*", mark])  # a full Redis refuses a plain HSET
    return mark.decode()
