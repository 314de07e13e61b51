"""Writing channels into the log under the IDs that they already have.

Each call adds to a channel only if its head is still what was compared, so any call may be repeated.
"""

from collections.abc import Callable, Sequence
from math import gcd

from tailrace_shared.blobs.store import Blobs
from tailrace_shared.config.limits import MOST_INLINE_BYTES
from tailrace_shared.connections.connection import Argument
from tailrace_shared.model import records
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.transfer import ORIGIN, Diverged, Piece, Present, Step, TransferError, news
from tailrace_shared.streams.read.stretches import position
from tailrace_shared.streams.retention.blob_owners import own_mark
from tailrace_shared.streams.room import cost_of
from tailrace_shared.streams.scripts import load_script

from .pinned import PinnedLog
from .shortfall import Shortfall

CALL_BYTES = 1024 * 1024
CALL_STEPS = 2000
CALL_CHANNELS = 200
_SIGNATURE = b"import"  # in a head, where an append puts its Redis's name
_COMPARE, _IMPORT, _INHERIT = (
    load_script("transfer/compare"),
    load_script("transfer/import"),
    load_script("transfer/inherit"),
)


class Importer:
    """`on_refused` is told each channel that is left alone, and why."""

    def __init__(
        self, pinned: PinnedLog, blobs: Blobs | None, threshold: int, on_refused: Callable[[str, str], None]
    ) -> None:
        self.channels = self.refused = self.added = 0
        self.shortfall = Shortfall(pinned)
        self._pinned = pinned
        self._blobs = blobs
        self._threshold = threshold
        self._on_refused = on_refused
        self._waiting: dict[str, Piece] = {}
        self._bytes = self._steps = 0
        self._passing_over = False  # the rest of a refused channel

    async def add(self, piece: Piece) -> None:
        if self._passing_over:
            self._passing_over = piece.head is None
            self.shortfall.refuse(piece)
            return
        if piece.channel.name in self._waiting:
            await self.flush()
        self._waiting[piece.channel.name] = piece
        self.shortfall.offer(piece)
        self._bytes += sum(len(step.record) for step in piece.steps)
        self._steps += len(piece.steps)
        full = self._bytes >= CALL_BYTES or self._steps >= CALL_STEPS or len(self._waiting) >= CALL_CHANNELS
        if full or piece.head is None:
            await self.flush()

    async def flush(self) -> None:
        waiting, self._waiting, self._bytes, self._steps = self._waiting, {}, 0, 0
        for group, pieces in self._pinned.grouped(waiting.values(), _name).items():
            left = pieces
            while left:
                left = await self._write(group, await self._compare(group, left))
            await self.shortfall.check(group, pieces)

    async def finish(self, since: Sequence[int] | None) -> None:
        """`since` is that of each of the source's partitions, if every one of its channels was offered."""
        await self.flush()
        await self._pinned.confirm()
        if since is None or self.refused:
            return
        metas = self._pinned.log.keys.metas
        # A channel's old and new partitions leave the same remainder by any divisor of both counts.
        stride = gcd(len(since), len(metas))
        for partition, meta in enumerate(metas):
            await self._pinned.run(partition, _INHERIT, (meta,), (max(since[partition % stride :: stride]),))

    async def _compare(self, group: int, pieces: list[Piece]) -> list[tuple[Piece, bytes, Sequence[Step]]]:
        """Those that bring something new, each with the head that it follows."""
        keys = [key for piece in pieces for key in self._pinned.keys(_name(piece))]
        answers = await self._pinned.run(group, _COMPARE, keys, [each.steps[-1].id.n for each in pieces])
        due = []
        for piece, answer in zip(pieces, answers, strict=True):
            if isinstance(answer, bytes):
                self._refuse(piece, f"its keys in this Redis are damaged: {answer.decode(errors='replace')}")
                continue
            present = None
            if answer:
                head, born, server, namesake, digest = answer
                known = position(namesake) if namesake else None
                present = Present(position(head), born, server == _SIGNATURE, known, digest)
            try:
                steps = news(piece, present)
            except Diverged as reason:
                self._refuse(piece, f"it has diverged: {reason}")
                continue
            if present is not None:
                passed = piece.steps[: len(piece.steps) - len(steps)]
                self.shortfall.passed_over(piece, passed, in_use=not present.untouched)
            if steps:
                due.append((piece, bytes(present.head if present else ORIGIN), steps))
            else:
                self.channels += piece.head is not None
        return due

    async def _write(self, group: int, due: list[tuple[Piece, bytes, Sequence[Step]]]) -> list[Piece]:
        """Returns those whose heads have moved since they were compared."""
        names, again = self._pinned.log.keys, []
        keys: list[bytes] = []
        arguments: list[Argument] = [_SIGNATURE]
        for piece, head, steps in due:
            channel, name = piece.channel, _name(piece)
            keys += (*self._pinned.keys(name), names.blobs(names.partition(name)))
            first = ORIGIN if piece.head is None else piece.first
            arguments += (name, head, channel.born, channel.keep_for, channel.since)
            arguments += (b"" if first is None else bytes(first), len(steps))
            for step in steps:
                arguments += (bytes(step.id), bytes(step.prev), await self._stored_form(piece, step))
        if not due:
            return []
        size = sum(len(each) for each in arguments if isinstance(each, bytes))
        await self._pinned.require_room(group, cost_of(size, sum(len(steps) for *_, steps in due), len(due)))
        answers = await self._pinned.run(group, _IMPORT, keys, arguments)
        for (piece, _, steps), answer in zip(due, answers, strict=True):
            if isinstance(answer, bytes):
                reason = answer.decode(errors="replace")
                raise TransferError(f"cannot write {quoted(piece.channel.name)}: {reason}")
            if answer:
                self.added += sum(step.is_entry for step in steps)
                self.channels += piece.head is not None
            else:
                again.append(piece)
        return again

    async def _stored_form(self, piece: Piece, step: Step) -> bytes:
        """A blob whose entry is then not written is an orphan, which the sweep deletes."""
        most = MOST_INLINE_BYTES if self._blobs is None else self._threshold
        if len(step.record) <= most or len(body := records.unpack(step.record)[1]) <= most:
            return step.record
        if self._blobs is None:
            raise TransferError(f"{step.id} in {quoted(piece.channel.name)} is over 1 MiB; give --blobs")
        log = self._pinned.log
        partition = log.keys.partition(_name(piece))
        name = await self._blobs.put(partition, await own_mark(log, partition), body)
        return records.referring(step.record, name)

    def _refuse(self, piece: Piece, reason: str) -> None:
        self.refused += 1
        self.shortfall.refuse(piece)
        self._passing_over |= piece.head is None
        self._on_refused(piece.channel.name, reason)


def _name(piece: Piece) -> bytes:
    return piece.channel.name.encode()
