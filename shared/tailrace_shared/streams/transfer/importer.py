"""Writing channels into the log under the IDs that they already have.

Each call adds to a channel only if its head has not moved since the comparison, so any call may be repeated.
"""

from collections.abc import Callable, Sequence
from math import gcd
from typing import Any

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.config.limits import MOST_INLINE_BYTES, Limits
from tailrace_shared.config.rules import Rules
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.connections.connection import Argument
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.positions import position
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.transfer import ORIGIN, Chunk, Diverged, Existing, Step, TransferError, new_steps
from tailrace_shared.streams.firehose.listing import firehose_for
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.read.sleeping import for_each
from tailrace_shared.streams.retention.blob_owners import own_mark
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room, cost_of
from tailrace_shared.streams.scripts import load_script

from .headroom import Headroom
from .pinned import PinnedLog
from .sleeping import LostError, SleepingChannels
from .unrestored import Unrestored

CALL_BYTES = 1024 * 1024
CALL_STEPS = 2000
CALL_CHANNELS = 200
_SIGNATURE = b"import"  # stored in a channel's state, where an append stores its Redis's run ID
_COMPARE, _IMPORT = load_script("transfer/compare"), load_script("transfer/import")
_INHERIT = load_script("transfer/inherit")
_Due = tuple[Chunk, bytes, Sequence[Step]]  # a chunk, the head that it continues, and its new steps


class Importer:
    """`on_refused` is told each channel that is left alone, and why. `on_wait` is as for `Headroom`."""

    def __init__(
        self,
        pinned: PinnedLog,
        blobs: Blobs | None,
        threshold: int,
        on_refused: Callable[[str, str], None],
        on_wait: Callable[[], None],
    ) -> None:
        self.channels = self.refused = self.added = 0
        self._sleeping = SleepingChannels(blobs)
        self.unrestored = Unrestored(pinned, self._sleeping)
        self._pinned, self._log = pinned, pinned.log
        self._blobs = blobs
        unruled = Retention(self._log, InForce(Settings(Rules([]), Limits())))  # a wake trims nothing
        self._waker = Waker(self._log, unruled, Room(self._log), blobs)
        self._headroom = Headroom(pinned, on_wait)
        self._threshold = threshold
        self._on_refused = on_refused
        self._waiting: dict[str, Chunk] = {}
        self._bytes = self._steps = 0
        self._skipping = False  # the remaining chunks are those of a refused channel

    async def add(self, chunk: Chunk) -> None:
        if self._skipping:
            self._skipping = chunk.head is None
            self.unrestored.refuse(chunk)
            return
        if chunk.channel.name in self._waiting:
            await self.flush()
        self._waiting[chunk.channel.name] = chunk
        self.unrestored.offer(chunk)
        self._bytes += sum(len(step.record) for step in chunk.steps)
        self._steps += len(chunk.steps)
        full = self._bytes >= CALL_BYTES or self._steps >= CALL_STEPS or len(self._waiting) >= CALL_CHANNELS
        if full or chunk.head is None or self._headroom.is_short:
            await self.flush()
        if chunk.head is not None and self._headroom.is_short:
            await self._headroom.make()

    async def flush(self) -> None:
        waiting, self._waiting, self._bytes, self._steps = self._waiting, {}, 0, 0
        for group, chunks in self._log.grouped(waiting.values(), _name).items():
            left = chunks
            while left:
                left = await self._write(group, await self._compare(group, left))
            await self.unrestored.check(group, chunks)

    async def finish(self, since: Sequence[int] | None) -> None:
        """`since` has a time for each of the source's partitions, or is None if channels were left out."""
        await self.flush()
        await self._pinned.confirm()
        if self.added:
            await self._headroom.hurry()
        if since is None or self.refused:
            return
        metas = self._log.keys.metas
        # A channel's old and new partitions leave the same remainder by any divisor of both counts.
        stride = gcd(len(since), len(metas))
        for partition, meta in enumerate(metas):
            await self._pinned.run(partition, _INHERIT, (meta,), (max(since[partition % stride :: stride]),))

    async def _compare(self, group: int, chunks: list[Chunk]) -> list[_Due]:
        """The chunks that bring something new. Refuses those whose channels have diverged."""
        keys = [key for chunk in chunks for key in self._log.keys.of(_name(chunk))]
        answers = await self._pinned.run(group, _COMPARE, keys, [each.steps[-1].id.n for each in chunks])
        pairs, due = list(zip(chunks, answers, strict=True)), []
        lost: dict[str, str] = {}

        async def from_object(pair: tuple[Chunk, list[Any]]) -> None:
            chunk, answer = pair
            asleep, head, n = Asleep.parse(answer.pop()), position(answer[0]), chunk.steps[-1].id.n
            try:
                answer[3:] = await self._sleeping.compare(_name(chunk), asleep, head, n)
            except LostError as error:
                lost[chunk.channel.name] = str(error)

        await for_each(
            from_object, [pair for pair in pairs if isinstance(pair[1], list) and len(pair[1]) > 5]
        )
        for chunk, answer in pairs:
            if chunk.channel.name in lost:
                self._refuse(chunk, lost[chunk.channel.name])
                continue
            if isinstance(answer, bytes):
                self._refuse(chunk, f"its keys in this Redis are damaged: {answer.decode(errors='replace')}")
                continue
            existing = _existing(*answer) if answer else None
            try:
                steps = new_steps(chunk, existing)
            except Diverged as reason:
                self._refuse(chunk, f"it has diverged: {reason}")
                continue
            if existing is not None:
                passed = chunk.steps[: len(chunk.steps) - len(steps)]
                self.unrestored.passed_over(chunk, passed, in_use=not existing.only_imported)
            if steps:
                due.append((chunk, bytes(existing.head if existing else ORIGIN), steps))
            else:
                self.channels += chunk.head is not None
        return due

    async def _write(self, group: int, due: list[_Due]) -> list[Chunk]:
        """Returns the chunks whose heads have moved since they were compared."""
        if not due:
            return []
        if any(step.is_edit for *_, steps in due for step in steps):
            await self._pinned.require_format_2()
        layout, again = self._log.keys, []
        keys: list[bytes] = []
        arguments: list[Argument] = [_SIGNATURE]
        for chunk, head, steps in due:
            channel, name = chunk.channel, _name(chunk)
            keys += (*layout.of(name), layout.blobs(partition := layout.partition(name)))
            keys += (*layout.for_removal(partition, name), *layout.for_firehose(group))
            first = ORIGIN if chunk.head is None else chunk.first
            arguments += (name, head, channel.born, channel.keep_for, channel.since)
            rule = await self._pinned.rule_of(channel.name)
            arguments += (b"" if first is None else bytes(first), chunk.unstored)
            arguments += (firehose_for(self._log, name, rule), len(steps))
            for step in steps:
                arguments += (bytes(step.id), bytes(step.prev), await self._stored_form(chunk, step))
                arguments.append(jsontext.encode(records.sender(step.record)) if step.is_edit else b"")
        size = sum(len(each) for each in arguments if isinstance(each, bytes))
        cost = cost_of(size, sum(len(steps) for *_, steps in due), len(due))
        self._headroom.note(group, await self._pinned.require_room(group, cost), cost)
        answers = await self._pinned.run(group, _IMPORT, keys, arguments)
        for (chunk, _, steps), answer in zip(due, answers, strict=True):
            if isinstance(answer, bytes):
                reason = answer.decode(errors="replace")
                raise TransferError(f"cannot write {quoted(chunk.channel.name)}: {reason}")
            if answer > 0:
                self.added += sum(step.is_entry for step in steps)
                self.channels += chunk.head is not None
            else:
                again.append(chunk)
        asleep = [_name(chunk) for (chunk, _, _), answer in zip(due, answers, strict=True) if answer < 0]
        await for_each(self._wake, asleep)  # the writers put them back to sleep
        return again

    async def _wake(self, channel: bytes) -> None:
        await self._waker.wake(channel)

    async def _stored_form(self, chunk: Chunk, step: Step) -> bytes:
        """The record, with a large body moved to a blob. The sweep deletes a blob that gets no entry."""
        record = step.stored
        most = MOST_INLINE_BYTES if self._blobs is None else self._threshold
        if len(record) <= most or len(body := records.unpack(record)[1]) <= most:
            return record
        if self._blobs is None:
            raise TransferError(f"{step.id} in {quoted(chunk.channel.name)} is over 1 MiB; give --blobs")
        partition = self._log.keys.partition(_name(chunk))
        name = await self._blobs.put(partition, await own_mark(self._log, partition), body)
        return records.referring(record, name)

    def _refuse(self, chunk: Chunk, reason: str) -> None:
        self.refused += 1
        self.unrestored.refuse(chunk)
        self._skipping |= chunk.head is None
        self._on_refused(chunk.channel.name, reason)


def _existing(head: bytes, born: int, server: bytes, id: bytes, digest: bytes) -> Existing:
    return Existing(position(head), born, server == _SIGNATURE, position(id) if id else None, digest)


def _name(chunk: Chunk) -> bytes:
    return chunk.channel.name.encode()
