"""One channel on its way to sleep: reading it in steps, and packing what was read."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from tailrace_shared.model.hibernation.packing import Packed, Packer
from tailrace_shared.model.hibernation.parts import Note, Stored
from tailrace_shared.model.positions import Position, position
from tailrace_shared.streams.keys import ChannelKeys
from tailrace_shared.streams.scripts import load_script

from .pacing import Metered

STEP_ENTRIES, STEP_BYTES = 1000, 2**20
_EDITED = load_script("hibernation/edited")


class ChangedError(Exception):
    """The channel is no longer as choose.lua found it."""


class Draft(Struct, eq=False):
    channel: bytes
    keys: ChannelKeys
    quiet: int  # the ms that it must have been without a mark
    now: int
    # As choose.lua gives them.
    state: bytes
    first: bytes
    last: bytes
    notes: int
    size: int
    largest: int
    edit: int
    lost_notes: int

    packed: Packed | None = None
    _packer: Packer = field(default_factory=Packer)
    _read_to: bytes = b""
    _notes_read: int = 0
    # The step that is read, and not yet packed.
    _raw: Sequence[Any] = ()
    _notes: Sequence[Note] = ()
    _edited: dict[bytes, bytes] = {}

    @property
    def entries(self) -> int:
        """At most."""
        return position(self.last).n - position(self.first).n + 1

    @property
    def load(self) -> float:
        """How much of a step it takes to read the whole channel."""
        return max((self.entries + self.notes) / STEP_ENTRIES, self.size / STEP_BYTES)

    async def read(self, connection: Metered) -> None:
        """By a plain XRANGE, since a script would convert every entry twice."""
        count = STEP_ENTRIES if self.size <= STEP_BYTES else STEP_BYTES // self.largest
        start = b"(" + self._read_to if self._read_to else self.first
        limit = b"COUNT", max(1, min(count, STEP_ENTRIES))
        raw = self._raw = await connection.call(b"XRANGE", self.keys.stream, start, self.last, *limit)
        if not raw or not (self._read_to or raw[0][0] == self.first):
            raise ChangedError
        after, self._read_to = position(self._read_to).n, raw[-1][0]
        if self.notes:
            upto = 2**50 if self._read_to == self.last else position(self._read_to).n
            edits = await self._read_notes(connection, -upto - 1, -after - 1)
            self._notes = edits + await self._read_notes(connection, after, upto)
            edited = {text.partition(b" ")[0] for _, text in edits}
        else:
            edited = set()
        ids = [id for id, _ in raw if id in edited or (self.lost_notes and position(id).n < self.edit)]
        await self._read_edited(connection, ids)

    async def _read_notes(self, connection: Metered, after: int, upto: int) -> list[Note]:
        notes: list[Note] = []
        while True:
            options = b"WITHSCORES", b"LIMIT", 0, STEP_ENTRIES
            flat = await connection.call(b"ZRANGEBYSCORE", self.keys.notes, b"(%d" % after, upto, *options)
            scores = [int(float(score)) for score in flat[1::2]]
            notes += [note for note in zip(scores, flat[::2], strict=True) if note[0]]  # not the purge's mark
            if len(scores) < STEP_ENTRIES:
                return notes
            after = scores[-1]

    async def _read_edited(self, connection: Metered, ids: list[bytes]) -> None:
        while ids:
            if not (records := await connection.run(_EDITED, self.keys, [STEP_BYTES, *ids[:200]])):
                raise ChangedError
            self._edited.update(zip(ids, records, strict=False))
            ids = ids[len(records) :]

    def pack(self, prefix: bytes) -> None:
        """For a thread. Raises `TooLargeError`, or ValueError for an entry that is not ours."""
        edited, entries, last_id, at = self._edited, [], b"0-0", Position(0, 0)
        for id, (p, prev, o, offset, r, record) in self._raw:
            if p != b"p" or o != b"o" or r != b"r":
                raise ValueError(f"a foreign entry, {id.decode()}")
            before, at, last_id = at if prev == last_id else position(prev), position(id), id
            entries.append(Stored(at, before, int(offset), record, edited.get(id)))
        self._packer.add(entries, self._notes)
        self._notes_read += len(self._notes)
        self._raw, self._notes, self._edited = (), (), {}
        if self._read_to == self.last:
            if self._notes_read != self.notes:  # another writer put it to sleep between two reads
                raise ChangedError
            self.packed = self._packer.finish(prefix, self.channel, self.state, self.now)
            self._packer = Packer()
