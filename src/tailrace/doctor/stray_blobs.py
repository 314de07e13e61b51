"""Whether the store holds blobs that no writer on this Redis will ever delete."""

from itertools import groupby
from typing import TextIO

from tailrace.doctor.findings import Finding, in_bytes, judged
from tailrace.doctor.sleeping import examine_sleeping
from tailrace_shared.blobs.naming import partition_of
from tailrace_shared.blobs.store import Blobs, Unreachable
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.transfer import TransferError
from tailrace_shared.streams.retention.blob_owners import disowned
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tailrace_shared.telemetry.logs import configure_logs

_CHECK = "stray blobs"
_FIX = (
    "they are another installation's, or from before a flush or a move; if no Redis or backup needs them, "
    "list them with --strays FILE and delete them"
)


async def examine_blobs(
    address: RedisAddress, prefix: str, blobs: Blobs, paths: TextIO | None
) -> list[Finding]:
    """`paths` is given a line for each stray blob or object."""
    configure_logs("console", "error")  # a fault is told once, as a finding
    pinned, count, size = PinnedLog(address, prefix), 0, 0
    try:
        await pinned.open(create=False)
        async for sizes in blobs.sizes():
            for partition, names in groupby(sorted(sizes, key=partition_of), partition_of):
                for name in await disowned(pinned.log, partition, list(names)):
                    count, size = count + 1, size + sizes[name]
                    if paths is not None:
                        paths.write(f"{prefix}/{name}\n")
        sleeping = await examine_sleeping(pinned.log, blobs, paths)
        await pinned.confirm()
    except Unreachable as error:
        return [
            Finding("store", "fail", error.cause, "correct --blobs, and the AWS_* variables for a bucket")
        ]
    except (Unavailable, SetupError, TransferError) as error:
        cause = error.cause if isinstance(error, Unavailable) else error
        return [Finding(_CHECK, "warn", f"not checked: {cause}", "give the servers' --redis and --prefix")]
    found = f"{count:,} ({in_bytes(size)}) that no writer on this Redis will delete" if count else "none"
    return [judged(_CHECK, not count, found, _FIX, "warn"), *sleeping]
