"""Which blobs are this Redis's own: those that a partition lists, and those whose names bear its mark."""

from collections.abc import Sequence

from tailrace_shared.blobs import naming
from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.model.positions import position
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .parked_blobs import park
from .rule_sets import Retention
from .sweep import FIELDS_A_CALL, Pace, apply_rules, scan_list

OWNER, _PARKED = b"owner", b"parked"  # the fields of a list of blobs that are not blobs
_UNUSED, _ASLEEP = 1, 2  # answers of absent.lua
_MARK = load_script("retention/blob_mark")
_WATCH = load_script("retention/blob_watch")
_ABSENT = load_script("lua/absent")


async def own_mark(log: Log, partition: int) -> str:
    """The mark for a new blob's name. It is not cached, because flushing Redis replaces it."""
    keys, fresh = (log.keys.blobs(partition),), naming.new_mark()
    mark: bytes = await log.with_retries(lambda: log.primary(partition).run(_MARK, keys, (fresh,)))
    return mark.decode()


async def watch(
    log: Log, partition: int, grace: float, pause: float, names: Sequence[str] = (), key: bytes = b""
) -> tuple[str | None, list[str]]:
    """The partition's mark and which of `names` are unlisted, once its list has been watched for `grace`.

    Until then the mark is None: after a restore, a restart or a failover, a newer backup may still come and
    need its blobs. More than `pause` between two calls starts the grace again. Both are in seconds.
    With a `key`, it is that record's mark in place of the blobs'.
    """
    connection = await log.primary(partition).connection()
    keys = [key] if key else [log.keys.blobs(partition), log.keys.parked(partition)]
    match await connection.run(_WATCH, keys, [connection.server, int(pause * 1000), *names]):
        case [mark, watched, unlisted] if watched >= grace * 1000:
            return mark.decode(), [name.decode() for name in unlisted]
    return None, []


async def disowned(log: Log, partition: int, blobs: Sequence[str]) -> list[str]:
    """Those of `blobs` that no writer on this Redis will ever delete. This only reads."""
    if partition >= log.keys.partitions:
        return list(blobs)
    owner, *entries = await log.primary(partition).call(b"HMGET", log.keys.blobs(partition), OWNER, *blobs)
    parked = await log.primary(partition).call(b"HMGET", log.keys.parked(partition), *blobs)
    entries = [listed or asleep for listed, asleep in zip(entries, parked, strict=True)]
    ours = tuple(naming.start_of(partition, mark.decode()) for mark in (owner or b"").split()[1:2])
    return [blob for blob, entry in zip(blobs, entries, strict=True) if not (entry or blob.startswith(ours))]


async def delete_unused(
    log: Log, retention: Retention, blobs: Blobs, objects: Objects, partition: int, now: int
) -> None:
    """Delete and unlist the blobs whose entries are gone, were edited, or are past `keep_for`."""
    key, primary, pace = log.keys.blobs(partition), log.primary(partition), Pace()
    async for listed in scan_list(log, partition, key, FIELDS_A_CALL):
        listed.pop(OWNER, None)
        listed.pop(_PARKED, None)
        if not listed:
            continue
        entries = [entry.partition(b" ")[::2] for entry in listed.values()]
        expired = {
            channel
            for id, channel in entries
            if (rule := retention.rule_of(channel)) and position(id).ms < now - (rule.keep_for or now)
        }
        await apply_rules(log, retention, expired)
        keys = [each for _, channel in entries for each in log.keys.channel(partition, channel)]
        pairs = [each for (id, _), blob in zip(entries, listed, strict=True) for each in (id, blob)]
        answers = dict(zip(listed, await primary.run(_ABSENT, keys, pairs), strict=True))
        await pace.rest()
        absent = [blob for blob in listed if answers[blob] == _UNUSED]
        if asleep := {blob: entry for blob, entry in listed.items() if answers[blob] == _ASLEEP}:
            absent += await park(log, objects, partition, asleep)
            pace = Pace()
        if unused := [name.decode(errors="replace") for name in absent]:
            await blobs.delete(unused)
            await primary.call(b"HDEL", key, *unused)
            pace = Pace()  # the blob store's time is not Redis's
