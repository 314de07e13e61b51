"""Which blobs are this Redis's own: those that a partition lists, and those whose names bear its mark."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace_shared.blobs import naming
from tailrace_shared.connections.primary import run
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

OWNER = b"owner"  # the one field of a list of blobs that is not a blob
_MARK, _WATCH = load_script("retention/blob_mark"), load_script("retention/blob_watch")


class Watched(Struct):
    mark: str
    seconds: float  # for which the sweep has seen this list, in this Redis, without a break
    unlisted: list[str]


async def own_mark(log: Log, partition: int) -> str:
    """Asked for each blob and never remembered, since a flush ends a mark."""
    keys, fresh = (log.keys.blobs(partition),), naming.new_mark()
    mark: bytes = await log.with_retries(lambda: log.primary(partition).run(_MARK, keys, (fresh,)))
    return mark.decode()


async def watch(log: Log, partition: int, pause: float, blobs: Sequence[str] = ()) -> Watched | None:
    """None if the partition has no mark. Over `pause` seconds since the last call are a break."""
    connection = await log.primary(partition).connection()
    answer = await run(
        connection, _WATCH, (log.keys.blobs(partition),), (connection.server, int(pause * 1000), *blobs)
    )
    if answer is None:
        return None
    mark, ms, unlisted = answer
    return Watched(mark.decode(), ms / 1000, [name.decode() for name in unlisted])


async def disowned(log: Log, partition: int, blobs: Sequence[str]) -> list[str]:
    """Those that no writer on this Redis will ever delete. It writes nothing."""
    if partition >= log.keys.partitions:
        return list(blobs)
    owner, *entries = await log.primary(partition).call(b"HMGET", log.keys.blobs(partition), OWNER, *blobs)
    ours = tuple(naming.start_of(partition, mark.decode()) for mark in (owner or b"").split()[1:2])
    return [blob for blob, entry in zip(blobs, entries, strict=True) if not (entry or blob.startswith(ours))]
