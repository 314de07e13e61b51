"""Whether the store has every sleeping channel's object, and objects that no writer will delete."""

from typing import TextIO

from tailrace.doctor.findings import Finding, in_bytes, judged
from tailrace_shared.blobs.objects import Listed, Objects
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.model.problems import quoted
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.audit import audit

_CHECK = "sleeping channels"
_AWAY = "correct --blobs, or mount the store; if it is lost for good, run `tailrace rebuild --adopt-store`"
_MISSING = "restore the store from a backup before they are written to; until then their readers get a gap"
_STRAYS = (
    "if Redis was lost, `tailrace rebuild` brings their channels back; if no Redis or backup needs them, "
    "list them with --strays FILE and delete them"
)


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
