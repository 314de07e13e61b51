"""Whether the store has every sleeping channel's object, and objects that no writer will delete."""

from contextlib import suppress
from typing import TextIO

from tailrace.doctor.findings import Finding, in_bytes, judged
from tailrace_shared.blobs.objects import Listed, Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.model.problems import Problem, SetupError, quoted
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.audit import audit
from tailrace_shared.streams.retention.object_owners import marks_of
from tailrace_shared.telemetry.logs import configure_logs

_CHECK = "sleeping channels"
_AWAY = "correct --blobs, or mount the store; if it is lost for good, run `tailrace rebuild --adopt-store`"
_MISSING = "restore the store from a backup before they are written to; until then their readers get a gap"
_STRAYS = (
    "if Redis was lost, `tailrace rebuild` brings their channels back; if no Redis or backup needs them, "
    "list them with --strays FILE and delete them"
)


async def unexamined_sleeping(address: RedisAddress, prefix: str) -> list[Finding]:
    """Without --blobs, lest a report pass for good while the store is lost. This only reads."""
    configure_logs("console", "error")
    with suppress(Problem, SetupError):  # the checks of Redis tell of these
        log = Log(address, prefix, None)
        await log.topology.refresh()
        if not (partitions := await log.primary(0).call(b"HGET", log.keys.metas[0], b"partitions")):
            return []
        log = Log(address, prefix, int(partitions))
        await log.topology.refresh()
        if await marks_of(log, placed=True):
            return [Finding(_CHECK, "warn", "not checked: they are in the blob store", "give --blobs")]
    return []


async def examine_sleeping(log: Log, blobs: Blobs, paths: TextIO | None) -> list[Finding]:
    """Nothing where hibernation is not in use. `paths` is given a line for each stray object."""

    def on_stray(listed: Listed) -> None:
        if paths is not None:
            paths.write(f"{blobs.prefix}/{listed.path}\n")

    try:
        found = await audit(log, Objects(blobs), on_stray)
    except Unreachable as error:
        return [Finding(_CHECK, "fail", error.cause, _AWAY)]
    if not (found.asleep or found.strays):
        return []
    asleep, strays = f"{found.asleep:,}, with {in_bytes(found.size)} in the store", "none"
    if found.missing:
        example = quoted(found.example.decode(errors="replace"))
        asleep += f"; the objects of {found.missing:,} are missing or cut short, as for {example}"
    if found.strays:
        strays = f"{found.strays:,} ({in_bytes(found.stray_size)}) that no writer on this Redis will delete"
    return [
        judged(_CHECK, not found.missing, asleep, _MISSING, "fail"),
        judged("stray objects", not found.strays, strays, _STRAYS, "warn"),
    ]
