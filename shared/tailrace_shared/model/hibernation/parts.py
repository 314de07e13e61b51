"""One part of an object: a run of a channel's entries and notes, compressed."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import brotli
import msgspec
from msgspec import Struct

from tailrace_shared.model import records
from tailrace_shared.model.positions import Position

# On English comments, 9 packs no better, and 10 saves an eighth for 15 times the work.
_QUALITY = 5
_WINDOW_BITS = 16  # a larger window makes Brotli set up tables that triple the time for a short thread
_LENGTH_BYTES = 4

ENDINGS = (records.RETRACTION, records.ERASURE)
NO_MESSAGES = (*ENDINGS, *records.EDITS.values(), *(letter.upper() for letter in records.EDITS.values()))

Note = tuple[int, bytes]  # a score and a member of the channel's notes


class CorruptError(ValueError):
    """These bytes are not what was written."""


class Stored(Struct, gc=False):
    """An entry as Redis holds it."""

    id: Position
    prev: Position
    offset: int
    record: bytes
    edited: bytes | None = None  # the record that readers get instead, as `as_edited` in edits.lua gives it

    @property
    def shown(self) -> bytes:
        return self.edited or self.record


class Part(Struct):
    entries: Sequence[Stored]  # oldest first, and at least one
    notes: Sequence[Note]  # in the order of `number_of`

    def blobs(self) -> list[tuple[Position, str]]:
        """Each blob, with the ID of the entry whose own record refers to it."""
        referring = ((entry.id, records.reference(entry.record)) for entry in self.entries)
        return [(at, reference[0]) for at, reference in referring if reference]


class _Columns(Struct, array_like=True):
    """All but the records. Whatever follows from the entry before is left out."""

    times: list[int]  # each entry's, less that of the one before
    lengths: list[int]  # of each record
    breaks: dict[int, tuple[int, int, int, int]]  # by index: the entry's number, `prev` and offset
    edited: dict[int, int]  # by index: the length of a record that follows all the entries' own
    notes: list[Note]


_COLUMNS = msgspec.msgpack.Decoder(_Columns)


def size_of(record: bytes) -> int:
    """What a record adds to a channel's offsets, as in channel.lua."""
    return len(record) + (reference[1] if (reference := records.reference(record)) else 0)


def number_of(note: Note) -> int:
    """The entry that a note belongs with. An edited message's note goes with its edit, which outlives it."""
    score, text = note
    return score if score > 0 else int(text.split(b" ", 2)[1].partition(b"-")[2])


def pack_part(part: Part) -> tuple[bytes, int]:
    """Returns the part's bytes, and their length before compression."""
    columns = _Columns([], [], {}, {}, list(part.notes))
    last, offset, edited = Position(0, 0), -1, []
    for index, entry in enumerate(part.entries):
        if entry.offset != offset or entry.prev != last or entry.id.n != last.n + 1:
            columns.breaks[index] = entry.id.n, entry.prev.ms, entry.prev.n, entry.offset
        if entry.edited is not None:
            columns.edited[index] = len(entry.edited)
            edited.append(entry.edited)
        columns.times.append(entry.id.ms - last.ms)
        columns.lengths.append(len(entry.record))
        last, offset = entry.id, entry.offset + size_of(entry.record)
    numbers = msgspec.msgpack.encode(columns)
    numbers = len(numbers).to_bytes(_LENGTH_BYTES) + numbers
    texts = b"".join([entry.record for entry in part.entries] + edited)
    compressor = brotli.Compressor(quality=_QUALITY, lgwin=_WINDOW_BITS)
    # The flush gives the numbers and the text a code each.
    data = compressor.process(numbers) + compressor.flush() + compressor.process(texts) + compressor.finish()
    return data, len(numbers) + len(texts)


def unpack_part(data: bytes, length: int) -> Part:
    """The reverse of `pack_part`. Decompression stops soon after `length`."""
    try:
        plain: bytes = brotli.Decompressor().process(data, output_buffer_limit=length + 1)
        if len(plain) != length:
            raise ValueError("its length is wrong")
        return _parse(plain)
    except (brotli.error, ValueError, IndexError, KeyError) as error:
        raise CorruptError(f"a part cannot be read: {error}") from None


def _parse(plain: bytes) -> Part:
    start = _LENGTH_BYTES + int.from_bytes(plain[:_LENGTH_BYTES])
    columns = _COLUMNS.decode(plain[_LENGTH_BYTES:start])
    ends = list(accumulate([*columns.lengths, *columns.edited.values()], initial=start))
    if (
        ends[-1] != len(plain)
        or 0 not in columns.breaks
        or not 0 < len(columns.times) == len(columns.lengths)
    ):
        raise ValueError("its columns do not fit its records")
    texts = [plain[at:end] for at, end in pairwise(ends)]
    entries, last, offset = [], Position(0, 0), 0
    for index, ms in enumerate(accumulate(columns.times)):
        n = last.n + 1
        if index in columns.breaks:
            n, prev_ms, prev_n, offset = columns.breaks[index]
            last = Position(prev_ms, prev_n)
        entries.append(entry := Stored(Position(ms, n), last, offset, texts[index]))
        last, offset = entry.id, offset + size_of(entry.record)
    for index, record in zip(columns.edited, texts[len(entries) :], strict=True):
        entries[index].edited = record
    return Part(entries, columns.notes)
