"""Channels as an export carries them, and whether an import continues what the target has."""

import re
from collections.abc import Sequence
from hashlib import sha1

from msgspec import Struct

from . import records, verbatim
from .bans import Ban
from .positions import Position

ORIGIN = Position(0, 0)
# These take the place of a record in a step. No real record equals them, since each holds line breaks.
TOMBSTONE = b"tombstone"  # a retracted message, or an edit that is superseded
MISSING = b"missing"  # stands for all entries after `prev`, up to `id`
_EDITED = re.compile(rb'[^\n]*(,"edited":"[0-9-]+")\n')
_EDIT_WITH_SENDER = re.compile(rb'.,"target":"[0-9-]+"(,"sender":[^\n]*)\n')


class TransferError(Exception):
    """An export or import cannot go on. The text is for the person who ran it."""


class Diverged(Exception):
    """Neither the source's channel nor the target's is a prefix of the other."""


class Channel(Struct, frozen=True, gc=False):
    name: str
    born: int  # when entry 1 was stored
    keep_for: int  # 0 is for ever
    since: int  # the source has lost nothing from this time on


class Step(Struct, gc=False):
    """A link in a channel's chain from ORIGIN to its head. The record never refers to a blob.

    An edited message has its newest body and the label `edited`. An edit has its message's `sender`.
    """

    id: Position
    prev: Position
    record: bytes

    @property
    def is_entry(self) -> bool:
        return self.record not in (TOMBSTONE, MISSING)

    @property
    def is_message(self) -> bool:
        return self.is_entry and records.KINDS[self.record[:1]].event == b"message"

    @property
    def is_edit(self) -> bool:
        return self.record[:1].lower() in records.EDITS.values()

    @property
    def is_edited(self) -> bool:
        return bool(_EDITED.match(self.record))

    @property
    def is_plain(self) -> bool:
        """Whether version 1 of the export file can hold it."""
        return not (self.is_edit or self.is_edited or verbatim.has_labels(self.record))

    @property
    def stored(self) -> bytes:
        """The record without those two labels, which Redis keeps in a note."""
        found = (_EDIT_WITH_SENDER if self.is_edit else _EDITED).match(self.record)
        return self.record[: found.start(1)] + self.record[found.end(1) :] if found else self.record


class Chunk(Struct, gc=False):
    """Some consecutive steps of a channel. Only a last chunk may have none, and only in an export."""

    channel: Channel
    steps: list[Step]
    head: Position | None = None  # set on a channel's last chunk
    first: Position | None = None  # on the last chunk: the oldest entry that the source still had
    unstored: int = 0  # on the last chunk: the number of the last message that had store_messages off


class Lock(Struct, frozen=True):
    channel: str


class Revocation(Struct, frozen=True):
    sender: str
    before: int  # in seconds: tokens that were signed earlier are refused


Restriction = Ban | Lock | Revocation


class Existing(Struct, gc=False):
    """What the target has of a channel."""

    head: Position
    born: int
    only_imported: bool  # nothing has been appended since the last import
    same_number: Position | None  # its ID with the same number as the chunk's last step, if still known
    digest: bytes  # of its last record; empty if that is gone or in a blob


def new_steps(chunk: Chunk, existing: Existing | None) -> Sequence[Step]:
    """The steps that the target lacks. A channel that has diverged raises before any step is returned."""
    steps = chunk.steps
    if existing is None:
        if steps[0].prev != ORIGIN:
            raise Diverged("it vanished from this Redis during the import")
        return steps
    head = existing.head
    # If the IDs to compare have been trimmed, a copy that only imports have written to is trusted.
    trusted = existing.only_imported and existing.born == chunk.channel.born
    for index, step in enumerate(steps):
        if step.id == head:
            digest = sha1(step.stored, usedforsecurity=False).hexdigest().encode()
            if step.is_entry and not step.is_edited and existing.digest not in (b"", digest):
                raise Diverged(f"this Redis has another message as {head}")
            return steps[index + 1 :]
        if step.id.n >= head.n:
            inside = step.record == MISSING and step.prev.n < head.n < step.id.n and head.ms <= step.id.ms
            if step.prev == head or (inside and trusted):
                return steps[index:]
            raise Diverged(f"this Redis has it up to {head}, which is not in the export")
    if existing.same_number not in (None, steps[-1].id):
        raise Diverged(f"this Redis has {existing.same_number} in place of {steps[-1].id}")
    if chunk.head is None or existing.same_number or trusted:
        return ()
    raise Diverged(f"this Redis has it up to {head}, with no trace of the export's last ID, {chunk.head}")
