"""What sent.lua finds, in one part of a sleeping channel's object."""

import re
from collections.abc import Iterator

from tailrace_shared.model import records
from tailrace_shared.model.hibernation.parts import Part
from tailrace_shared.model.positions import Position

_STRING = rb'"(?:[^"\\]|\\.)*"'
_SENDER = re.compile(rb'.(?:,"event":%b)?,"sender":(%b)' % (_STRING, _STRING))
_BODY_OF_EDIT = {edit: body for body, edit in records.EDITS.items()}
_BODY_OF_EDIT |= {edit.upper(): body.upper() for edit, body in _BODY_OF_EDIT.items()}


def sent_in(
    part: Part, sender: bytes, oldest: int, first: Position
) -> Iterator[tuple[Position, Position, bytes]]:
    """Each message's entry, its ID and its record. `sender` is JSON, and `first` the channel's first entry."""
    edits = {note for score, note in part.notes if score < 0 and note.endswith(sender)}
    for entry in part.entries:
        record = entry.record
        if entry.id.ms < oldest:
            continue
        if (kind := _BODY_OF_EDIT.get(record[:1])) is None:
            if (match := _SENDER.match(record)) and match[1] == sender:
                yield entry.id, entry.id, entry.shown
        elif edits:
            # An edit outlives its message under trimming, and then stands for it.
            id, target = bytes(entry.id), records.target(record)
            if target < first and target.ms >= oldest and b" ".join((bytes(target), id, sender)) in edits:
                labels = b',"sender":%b,"edited":"%b"' % (sender, id)
                yield entry.id, target, kind + labels + record[record.index(b"\n") :]
