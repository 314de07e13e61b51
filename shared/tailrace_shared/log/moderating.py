"""Retracting a message, erasing a channel, and describing one."""

from collections.abc import Sequence

from .. import records
from ..positions import Position
from ..rules import Rule
from .appending import replicated, retention
from .line import Line, Script, run
from .link import Argument
from .store import Store

_RETRACT, _ERASE, _DESCRIBE = Script("retract"), Script("erase"), Script("describe")


class Moderator:
    def __init__(self, store: Store, wait_replicas: int) -> None:
        self._store = store
        self._wait_replicas = wait_replicas
        self._lines: dict[int, Line] = {}  # its own, because WAIT blocks them

    async def retract(self, channel: bytes, rule: Rule, target: Position) -> bool:
        """Returns whether there is, or was, such a message."""
        record = records.pack(records.RETRACTION, bytes(target))
        return await self._write(_RETRACT, channel, (bytes(target), record, *retention(rule)))

    async def erase(self, channel: bytes, rule: Rule) -> None:
        await self._write(_ERASE, channel, (records.pack(records.ERASURE, b""), *retention(rule)))

    async def describe(self, channel: bytes, rule: Rule) -> tuple[int, str | None]:
        """How many messages the channel retains, and its last ID."""
        store = self._store

        async def attempt() -> tuple[int, str | None]:
            partition = store.keys.partition(channel)
            keys = store.keys.channel(partition, channel)
            count, last = await store.line(partition).run(_DESCRIBE, keys, retention(rule))
            return count, last.decode() or None

        return await store.patiently(attempt)

    async def _write(self, script: Script, channel: bytes, arguments: Sequence[Argument]) -> bool:
        store = self._store

        async def attempt() -> bool:
            partition = store.keys.partition(channel)
            group = store.group(partition)
            link = await self._lines.setdefault(group, Line(store.topology, group)).link()
            done = await run(
                link, script, store.keys.channel(partition, channel), (link.server, channel, *arguments)
            )
            await replicated(link, self._wait_replicas)
            return bool(done)

        return await store.patiently(attempt)
