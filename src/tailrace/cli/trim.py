"""`tailrace trim`: delete now what a shortened rule hides."""

import asyncio
from typing import Any

import click

from tailrace.cli.flags import blobs_flag, data_flag, redis_flags
from tailrace.cli.output import inert
from tailrace.cli.progress import counted
from tailrace.cli.redis_target import explained, open_log
from tailrace_shared.streams.retention.trim import trim_now


@click.command()
@redis_flags
@blobs_flag
@data_flag
def trim(**flags: Any) -> None:
    """Delete the messages that the writers' rules hide, without waiting for undo_seconds.

    This cannot be undone. It works on Redis directly, also when that is full, and the servers may go on
    running. The writers' log says how many messages each rule hides.

    \b
    Example:
      tailrace trim --redis redis://redis.internal:6379
    """

    async def run() -> dict[str, tuple[int, int]]:
        pinned, blobs = await open_log(flags, create=False)
        return await trim_now(pinned.log, blobs)

    with explained("The trim was not finished. It is safe to run again."):
        deleted = asyncio.run(run())
    for match, (entries, channels) in deleted.items():
        what = f"{counted(entries, 'entry', 'entries')} of {counted(channels, 'channel')}"
        click.echo(inert(f"Deleted {what} under the rule {match!r}."))
    if not deleted:
        click.echo("Nothing to delete.")
