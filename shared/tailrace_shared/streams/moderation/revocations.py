"""Revocations: storing and announcing them, and following them on an edge.

They are kept for good, since a token with no `iat` may expire at any time.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any

import anyio

from tailrace_shared.connections.errors import Damaged, Unavailable
from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.log import RETRY_SECONDS, Log
from tailrace_shared.streams.scripts import load_script

from .writes import Writes

POLL_SECONDS = 1  # for an edge that has missed an announcement
_PAGE = 1000
_TOPIC = "revocations"  # an announcement is "BEFORE SENDER"
_REVOKE = load_script("moderation/revoke")

Revocation = tuple[str, int]  # a sender, and the second before which its tokens are refused


async def revoke(log: Log, writes: Writes, sender: str) -> None:
    """`iat` is in whole seconds. So this revokes up to the next one, and returns once that has come."""
    await require_format_2(log)  # first, as it may take a while
    before = int(time.time()) + 1
    await store_revocations(log, writes, [(sender, before)])
    with suppress(Unavailable):
        await log.bus.publish(log.bus.topic(_TOPIC), f"{before} {sender}".encode())
    while 0 < (left := before - time.time()) <= 1:
        await asyncio.sleep(left)


async def store_revocations(log: Log, writes: Writes, revocations: Sequence[Revocation]) -> None:
    """A sender's later revocation stands."""
    if revocations:
        await require_format_2(log)
        arguments = [part for sender, before in revocations for part in (sender, str(before))]
        await writes.run(0, _REVOKE, [log.keys.revocations(), log.keys.revoked()], arguments)


async def all_revocations(log: Log) -> AsyncIterator[list[Revocation]]:
    """A sender that is revoked meanwhile may come twice."""
    reader = _Reader(log)
    while page := await log.with_retries(reader.read):
        yield page


class _Reader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._after = b"0-0"
        self._server = b""

    async def read(self) -> list[Revocation]:
        connection = await self._log.primary(0).connection()
        if connection.server != self._server:  # another Redis may have other entries under earlier IDs
            self._after, self._server = b"0-0", connection.server
        entries = await connection.call(b"XRANGE", self._key(), b"(" + self._after, b"+", b"COUNT", _PAGE)
        page, self._after = self._parsed(entries), entries[-1][0] if entries else self._after
        return page

    async def newest(self) -> list[Revocation]:
        return self._parsed(
            await self._log.primary(0).call(b"XREVRANGE", self._key(), b"+", b"-", b"COUNT", _PAGE)
        )

    def _key(self) -> bytes:
        return self._log.keys.revocations()

    def _parsed(self, entries: Any) -> list[Revocation]:
        try:
            return [(sender.decode(), int(before)) for _, (_, sender, _, before) in entries]
        except ValueError:
            raise Damaged(f"{self._key().decode()} holds foreign data") from None


async def follow_revocations(
    log: Log, learn: Callable[[Sequence[Revocation]], None], on_read: Callable[[bool], None]
) -> None:
    """An edge's part, for as long as it runs. `on_read` is told whether each try reached the last one."""

    def hear(announcement: bytes) -> None:
        before, _, sender = announcement.partition(b" ")
        with suppress(ValueError):
            learn([(sender.decode(), int(before))])

    async def catch_up() -> None:
        """A million take seconds to read again after a failover, and new ones must not wait for that."""
        looked_at = -float("inf")
        while len(page := await reader.read()) == _PAGE:
            learn(page)
            if time.monotonic() - looked_at > POLL_SECONDS:
                looked_at = time.monotonic()
                learn(await reader.newest())
        learn(page)

    await log.opened.wait()
    reader = _Reader(log)
    # Not asyncio's group, which cancels only once: redis-py can swallow that, and the edge would never exit.
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(log.bus.listen, log.bus.topic(_TOPIC), hear, log.report)
        while True:
            whole = False
            with log.reporting(Unavailable):
                await catch_up()
                whole = True
            on_read(whole)
            await asyncio.sleep(POLL_SECONDS if whole else 2 * RETRY_SECONDS)
