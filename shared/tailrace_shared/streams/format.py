"""Raising the stored format to 2, which edits, bans, locks and revocations need.

An edge of format 1 would serve superseded text and accept revoked tokens, and goes on running when the
version is raised. So the version stays 1, and a rollback stays possible, until something needs format 2.
"""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.model.problems import Problem

from .log import Log
from .scripts import load_script
from .subscriber_count import FORMAT_2_TOPIC, TOPIC

logger = structlog.get_logger()

_EARLIER = load_script("lua/format")


async def require_format_2(log: Log, channel: bytes | None = None) -> None:
    """Make sure of the channel's partition, or of all. Raises a 503 while an earlier release is running."""
    await log.with_retries(partial(_require, log, channel))


async def _require(log: Log, channel: bytes | None) -> None:
    every = range(log.keys.partitions)
    needed = every if channel is None else [log.keys.partition(channel)]
    asked = [log.primary(each).call(b"HGET", log.keys.metas[each], b"version") for each in needed]
    if set(await asyncio.gather(*asked)) == {b"2"}:
        return
    await _refuse_beside_earlier_release(log)
    for partition in every:
        with suppress(*() if partition in needed else (Unavailable,)):  # its own next use raises it
            await log.open_partition(partition, version=2)
    logger.info("raised the stored format to 2, on which earlier releases do not run", every=60)


async def _refuse_beside_earlier_release(log: Log) -> None:
    topics = [log.bus.topic(TOPIC), log.bus.topic(FORMAT_2_TOPIC)]
    look = partial(log.primary(0).run, _EARLIER, [log.keys.sweep()], topics)
    edges, wait = await look()
    if wait and edges <= 0:
        await asyncio.sleep(wait / 1000 + 0.05)
        edges, wait = await look()
    if edges > 0 or wait:
        who = "an edge" if edges > 0 else "a writer"
        raise Problem(
            "unavailable",
            f"{who} of an earlier release is still running; "
            "edits, bans, locks and revocations work once every edge and writer is upgraded",
        )
