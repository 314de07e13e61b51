"""Which objects are this Redis's own: those whose names bear a partition's mark."""

from tailrace_shared.blobs import naming
from tailrace_shared.blobs.objects import Objects
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

_MARK = load_script("retention/blob_mark")
_SET = load_script("moderation/fields")


async def object_mark(log: Log, objects: Objects, partition: int) -> str:
    """The mark for new objects' names. It is not cached, because flushing Redis replaces it.

    Its marker is placed only once. Placed again, it would make an empty folder pass for the right store.
    """
    key, primary = log.keys.objects(partition), log.primary(partition)
    mark: bytes = await log.with_retries(lambda: primary.run(_MARK, [key], [naming.new_mark()]))
    if await primary.call(b"HGET", key, b"placed") != mark:
        await objects.place_marker(mark.decode())
        await primary.run(_SET, [key], [b"placed", b"*", mark])  # a full Redis refuses a plain HSET
    return mark.decode()
