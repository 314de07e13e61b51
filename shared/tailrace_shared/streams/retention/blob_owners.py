"""Which blobs are this Redis's own: those that a partition lists, and those whose names bear its mark."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from tailrace_shared.blobs import naming
from tailrace_shared.connections.connection import Argument
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .sweep import KEYS_A_CALL, scan_list

OWNER = b"owner"  # the one field of a list of blobs that is not a blob
_MARK = load_script("retention/blob_mark")
_WATCH = load_script("retention/blob_watch")
_ABSENT = load_script("lua/absent")


class Listed(Struct):
    """A blob, and the entry that refers to it."""

    blob: str
    id: bytes
    channel: bytes


class Watched(Struct):
    mark: str
    seconds: float  # for which the sweep has seen this list, in this Redis, without a break
    unlisted: list[str]


async def own_mark(log: Log, partition: int) -> str:
    """The mark for a new blob's name. It is not cached, because flushing Redis replaces it."""
    keys, fresh = (log.keys.blobs(partition),), naming.new_mark()
    mark: bytes = await log.with_retries(lambda: log.primary(partition).run(_MARK, keys, (fresh,)))
    return mark.decode()


async def watch(log: Log, partition: int, pause: float, blobs: Sequence[str] = ()) -> Watched | None:
    """None if the partition has no mark. More than `pause` seconds between two calls count as a break."""
    connection = await log.primary(partition).connection()
    arguments: list[Argument] = [connection.server, int(pause * 1000), *blobs]
    if (answer := await connection.run(_WATCH, (log.keys.blobs(partition),), arguments)) is None:
        return None
    mark, ms, unlisted = answer
    return Watched(mark.decode(), ms / 1000, [name.decode() for name in unlisted])


async def disowned(log: Log, partition: int, blobs: Sequence[str]) -> list[str]:
    """Those of `blobs` that no writer on this Redis will ever delete. This only reads."""
    if partition >= log.keys.partitions:
        return list(blobs)
    owner, *entries = await log.primary(partition).call(b"HMGET", log.keys.blobs(partition), OWNER, *blobs)
    ours = tuple(naming.start_of(partition, mark.decode()) for mark in (owner or b"").split()[1:2])
    return [blob for blob, entry in zip(blobs, entries, strict=True) if not (entry or blob.startswith(ours))]


async def scan_blobs(log: Log, partition: int) -> AsyncIterator[list[Listed]]:
    async for fields in scan_list(log, partition, log.keys.blobs(partition), KEYS_A_CALL):
        fields.pop(OWNER, None)
        if fields:
            yield [
                Listed(blob.decode(errors="replace"), *entry.partition(b" ")[::2])
                for blob, entry in fields.items()
            ]


async def unused(log: Log, partition: int, listed: Sequence[Listed]) -> list[str]:
    """The blobs whose entries have left their streams."""
    streams = [log.keys.channel(partition, each.channel)[3] for each in listed]
    answers = await log.primary(partition).run(_ABSENT, streams, [each.id for each in listed])
    return [each.blob for each, absent in zip(listed, answers, strict=True) if absent]


async def unlist(log: Log, partition: int, blobs: Sequence[str]) -> None:
    await log.primary(partition).call(b"HDEL", log.keys.blobs(partition), *blobs)
