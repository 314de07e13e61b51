"""Channels on their way between two logs, and the decision whether one continues another. No I/O."""

from collections.abc import Sequence
from hashlib import sha1

from msgspec import Struct

from .positions import Position

ORIGIN = Position(0, 0)
# In place of a record. Neither can be one, since a record holds line breaks.
TOMBSTONE = b"tombstone"
MISSING = b"missing"  # stands for all entries after `prev`, up to `id`


class TransferError(Exception):
    """An export or import cannot go on. The text is for the person who ran it."""


class Diverged(Exception):
    """The target's channel is not a beginning of the source's, nor the other way round."""


class Channel(Struct, frozen=True, gc=False):
    name: str
    born: int  # when entry 1 was stored
    keep_for: int  # 0 is for ever
    since: int  # from when its source has forgotten nothing


class Step(Struct, gc=False):
    """A channel is a chain of these from ORIGIN to its head. A message's body is always in its record."""

    id: Position
    prev: Position
    record: bytes

    @property
    def is_entry(self) -> bool:
        return self.record not in (TOMBSTONE, MISSING)


class Piece(Struct, gc=False):
    """Some consecutive steps of a channel. Only a last piece may have none, and only in an export."""

    channel: Channel
    steps: list[Step]
    head: Position | None = None  # set on a channel's last piece
    first: Position | None = None  # on the last piece: the oldest entry that the source still had


class Present(Struct, gc=False):
    """What the target has of a channel."""

    head: Position
    born: int
    untouched: bool  # nothing but imports has moved its head since the last one
    namesake: Position | None  # its ID with the number of the piece's last, if it still knows that
    digest: bytes  # of its last record, if that is at hand


def news(piece: Piece, present: Present | None) -> Sequence[Step]:
    """The steps that the target lacks. It raises before it has ever returned any for that channel."""
    steps = piece.steps
    if present is None:
        if steps[0].prev != ORIGIN:
            raise Diverged("it vanished from this Redis during the import")
        return steps
    head = present.head
    # Where trimming has taken the proof, a copy that nobody has written to is taken on trust.
    trusted = present.untouched and present.born == piece.channel.born
    for index, step in enumerate(steps):
        if step.id == head:
            digest = sha1(step.record, usedforsecurity=False).hexdigest().encode()
            if step.is_entry and present.digest not in (b"", digest):
                raise Diverged(f"this Redis has another message as {head}")
            return steps[index + 1 :]
        if step.id.n >= head.n:
            inside = step.record == MISSING and step.prev.n < head.n < step.id.n and head.ms <= step.id.ms
            if step.prev == head or (inside and trusted):
                return steps[index:]
            raise Diverged(f"this Redis has it up to {head}, which is not in the export")
    if present.namesake not in (None, steps[-1].id):
        raise Diverged(f"this Redis has {present.namesake} in place of {steps[-1].id}")
    if piece.head is None or present.namesake or trusted:
        return ()
    raise Diverged(f"this Redis has it up to {head}, with no trace of the export's last ID, {piece.head}")
