"""Making a channel's object, one part at a time."""

from collections.abc import Iterable
from heapq import heappop, heappush
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.model import records

from .header import MOST_PART_BYTES, MOST_PARTS, Header, Mark, Row
from .parts import NO_MESSAGES, Note, Part, Stored, number_of, pack_part

PART_BYTES = 128 * 1024  # before compression; a part ends with the entry that fills it
MOST_BYTES = 64 * 2**20  # of an object, which is held in memory until it is written
MOST_NOTES = 250_000  # in one part, and so between two entries
FRONT_MESSAGES, FRONT_BYTES = 1000, 4 * 2**20  # the default limits of a page of history
_OVERHEAD = 40  # for each entry and note, so that tiny ones fill a part too


class TooLargeError(Exception):
    """The channel stays awake."""


class Packed(Struct):
    header: Header
    chunks: list[bytes]  # the whole object


class Packer:
    """Holds only compressed parts. Compression releases the GIL, so large calls belong in a thread."""

    def __init__(self, part_bytes: int = PART_BYTES) -> None:
        self._part_bytes = part_bytes
        self._rows: list[Row] = []
        self._chunks: list[bytes] = []
        self._size = 0
        self._waiting: list[tuple[int, Note]] = []  # a heap, by number
        self._entries: list[Stored] = []
        self._notes: list[Note] = []
        self._filled = 0

    def add(self, entries: Iterable[Stored], notes: Iterable[Note] = ()) -> None:
        """Entries come oldest first, and a note no later than the entry that `number_of` names or follows."""
        for note in notes:
            if note[0] != 0:  # the mark of an unpurged channel, whose replaced bodies stay out
                heappush(self._waiting, (number_of(note), note))
        for entry in entries:
            if self._filled >= self._part_bytes:
                self._end_part(self._entries[-1].id.n)
            self._take_notes(entry.id.n)
            if entry.edited is not None:
                entry = _without_replaced(entry)
            self._entries.append(entry)
            self._filled += _OVERHEAD + len(entry.record) + len(entry.edited or b"")

    def finish(self, prefix: bytes, channel: bytes, state: bytes, now: int) -> Packed:
        """There must have been an entry."""
        self._take_notes(2**63)
        self._end_part(int(state.partition(b" ")[0].partition(b"-")[2]))
        front = messages = length = 0
        for row in reversed(self._rows):
            # A part's length holds less than twice what a page counts of it, unless it is mostly notes.
            if messages > FRONT_MESSAGES or length > 2 * FRONT_BYTES:
                break
            front, messages, length = front + 1, messages + row.messages, length + row.length
        header = Header(prefix, channel, state, now, front, self._rows)
        return Packed(header, [header.pack(), *reversed(self._chunks)])

    def _take_notes(self, n: int) -> None:
        while self._waiting and self._waiting[0][0] <= n:
            self._notes.append(note := heappop(self._waiting)[1])
            self._filled += _OVERHEAD + len(note[1])

    def _end_part(self, high: int) -> None:
        if len(self._notes) > MOST_NOTES:
            raise TooLargeError(f"it has over {MOST_NOTES:,} notes in a row")
        part = Part(self._entries, self._notes)
        data, length = pack_part(part)
        first, last = (
            Mark(each.id.ms, each.id.n, each.offset) for each in (part.entries[0], part.entries[-1])
        )
        low = self._rows[-1].last.n + 1 if self._rows else first.n
        messages = high - low + 1 - sum(low <= score <= high for score, _ in part.notes)
        blobs = sum(entry.record.startswith(records.REFERENCES) for entry in part.entries)
        self._rows.append(
            Row(len(data), length, crc32(data), first, last, len(part.entries), messages, blobs)
        )
        self._chunks.append(data)
        self._size += len(data)
        self._entries, self._notes, self._filled = [], [], 0
        if self._size > MOST_BYTES or len(self._rows) > MOST_PARTS or length > MOST_PART_BYTES:
            raise TooLargeError(f"it takes over {MOST_BYTES // 2**20} MiB, or over {MOST_PARTS:,} parts")


def _without_replaced(entry: Stored) -> Stored:
    """As the purge leaves an edited message: with its labels, and no body."""
    if entry.edited == entry.record:
        return replace(entry, edited=None)
    if entry.record.startswith(NO_MESSAGES):
        return entry  # Redis has evicted the notes
    return replace(entry, record=b"s%b\n\n" % entry.record[1:].partition(b"\n")[0])
