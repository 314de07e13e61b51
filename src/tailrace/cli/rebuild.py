"""`tailrace rebuild`: sleeping channels back into a Redis that has lost them."""

import asyncio
from collections import Counter
from typing import Any

import click

from tailrace.cli.flags import blobs_flag, data_flag, redis_flags
from tailrace.cli.output import note
from tailrace.cli.progress import counted, progress_bar
from tailrace.cli.redis_target import explained, open_log
from tailrace_shared.blobs.objects import Objects
from tailrace_shared.model.problems import SetupError
from tailrace_shared.streams.transfer.rebuilder import Outcome, Rebuilder, adopt_store

_WHY: dict[Outcome, str] = {
    "other": "Redis has an older state of it, or a new channel of that name. To have it, rebuild into a"
    " spare, empty Redis, export it from there, and import it here",
    "stale": "it was erased, or had a message retracted or edited, after its object was written."
    " --with-stale brings it back, with that text",
    "damaged": "its newest object is damaged. Restore that from a backup of the store",
    "unread": "the store would not give it. Run this again before the writers start",
}


@click.command()
@redis_flags
@blobs_flag
@click.option(
    "--with-stale", is_flag=True, help="Also bring back objects that hold text which was since removed."
)
@click.option(
    "--adopt-store",
    "adopts",
    is_flag=True,
    help="Declare that --blobs replaces a store that is lost for good. What it lacks becomes gaps.",
)
@data_flag
def rebuild(with_stale: bool, adopts: bool, **flags: Any) -> None:
    """Bring back the sleeping channels of a lost Redis, from their objects in the blob store.

    Stop the writers first: it leaves alone any channel that Redis has. So it is safe to run again.
    It names each channel that it cannot bring back, and the exit status is then 1.

    \b
    Examples:
      tailrace rebuild --redis redis://new:6379 --blobs s3://bucket/tailrace
      tailrace rebuild --redis redis://redis:6379 --blobs /mnt/new-disk/blobs --adopt-store
    """

    def on_skipped(outcome: Outcome, what: str) -> None:
        note(f"Skipped {what!r}: {_WHY[outcome]}.")

    async def run() -> Counter[Outcome]:
        pinned, blobs = await open_log(flags, create=True, create_store=adopts)
        if blobs is None:
            raise SetupError("give --blobs, as for the servers")
        rebuilder = Rebuilder(pinned, objects := Objects(blobs), with_stale, on_skipped)
        if adopts:
            await adopt_store(pinned, objects)
            note(f"Adopted {blobs.location} as the store of this Redis's sleeping channels.")
        counts = rebuilder.counts
        with progress_bar("Rebuilding", lambda: (rebuilder.listed, counted(counts["rebuilt"], "channel"))):
            await rebuilder.run()
        if not counts and not adopts:
            raise SetupError(f"{blobs.location} has no sleeping channel under the prefix {blobs.prefix!r}")
        return counts

    with explained("The rebuild was not finished. It is safe to run again."):
        counts = asyncio.run(run())
    there = f", beside {counts['present']:,} already there" if counts["present"] else ""
    note(f"Rebuilt {counted(counts['rebuilt'], 'channel')}{there}.")
    if skipped := sum(counts[outcome] for outcome in _WHY):
        raise click.ClickException(f"Skipped {counted(skipped, 'channel')}, named above.")
