"""An object gives back what was put in, or says that it is damaged."""

import tracemalloc
from random import Random
from zlib import crc32

import brotli
import pytest

from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation import packing
from tailrace_shared.model.hibernation.header import NewerError, header_end, unpack_header
from tailrace_shared.model.hibernation.packing import Packer, TooLargeError
from tailrace_shared.model.hibernation.parts import CorruptError, Stored, unpack_part
from tailrace_shared.model.positions import Position
from tests.support import CHECKOUT

from .sample import BLOB, ENTRIES, NOTES, STATE, T, packed

FIXTURE = (CHECKOUT / "tests/support/fixtures/object-1.bin").read_bytes()


def parts_of(data):
    header = unpack_header(data)
    return [
        row.unpack(data[at : at + row.size]) for row, at in zip(header.rows, header.starts(), strict=True)
    ]


def object_of(entries, notes=(), **options):
    packer = Packer(**options)
    packer.add(entries, notes)
    return b"".join(packer.finish(b"p", b"c", bytes(entries[-1].id) + b" 0 0 0 0 -", 0).chunks)


def thread(bodies):
    return [
        Stored(Position(n, n), Position(n - 1, n - 1), 0, b"b\n\n" + body) for n, body in enumerate(bodies, 1)
    ]


@pytest.mark.parametrize("data", [FIXTURE, packed()], ids=["of version 1", "made now"])
def test_an_object_describes_itself_and_holds_its_channel(data):
    header, parts = unpack_header(data), parts_of(data)
    assert (header.prefix, header.channel.decode()) == (b"tailrace", "comments:café")
    assert (header.state, header.written) == (STATE, T + 10**9)
    assert header.asleep("name") == Asleep("name", len(data), len(data), 5, f"{T + 10}-3", 50)
    assert len(parts) == 4
    assert [entry for part in parts for entry in part.entries] == ENTRIES
    assert [note for part in parts for note in part.notes] == NOTES
    assert [blob for part in parts for blob in part.blobs()] == [(Position(T + 7000, 7), BLOB)]


def test_any_entries_come_back_exactly():
    random = Random(1)
    for _ in range(50):
        entries, at, offset = [], Position(random.randrange(2**50), 0), 0
        for _ in range(random.randint(1, 30)):
            prev = random.choice([at, at, Position(random.randrange(2**50), at.n + random.randrange(3))])
            at = Position(at.ms + random.choice([0, 1, 10**10]), prev.n + random.choice([1, 1, 5]))
            entries.append(Stored(at, prev, offset, random.randbytes(random.choice([0, 3, 300]))))
            offset += len(entries[-1].record) + random.choice([0, 0, 2**40])
        parts = parts_of(object_of(entries, part_bytes=random.choice([1, 500, 10**6])))
        assert [entry for part in parts for entry in part.entries] == entries


def test_each_changed_byte_and_each_cut_is_noticed():
    for at in range(len(FIXTURE)):
        for damaged in FIXTURE[:at], FIXTURE[:at] + bytes([FIXTURE[at] ^ 2]) + FIXTURE[at + 1 :]:
            with pytest.raises(CorruptError):
                parts_of(damaged)


def test_a_later_version_is_not_taken_for_damage():
    start, body = FIXTURE[:8] + b"\x02" + FIXTURE[9:13], FIXTURE[17 : header_end(FIXTURE)]
    with pytest.raises(NewerError, match="version 2"):
        unpack_header(start + crc32(start + body).to_bytes(4) + body)


def test_a_part_is_not_inflated_far_past_its_stated_length():
    data = brotli.compress(bytes(50 * 2**20), quality=1, lgwin=18)
    tracemalloc.start()
    try:
        with pytest.raises(CorruptError):
            unpack_part(data, 1000)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_replaced_body_stays_out():
    [entry] = thread([b"the first body"])
    entry.edited = b'b,"edited":"2-2"\n\nthe second'
    [part] = parts_of(object_of([entry], [(0, b"unpurged")]))
    assert ([(each.record, each.shown) for each in part.entries], part.notes) == (
        [(b"s\n\n", entry.edited)],
        [],
    )


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 1000), ("MOST_PARTS", 9), ("MOST_NOTES", 1)])
def test_a_channel_past_a_limit_is_refused(monkeypatch, limit, value):
    entries, notes = thread(map(Random(1).randbytes, [200] * 12))[2:], [(1, b"1-1 0-0"), (2, b"2-2 1-1")]
    assert object_of(entries, notes, part_bytes=1)
    monkeypatch.setattr(packing, limit, value)
    with pytest.raises(TooLargeError):
        object_of(entries, notes, part_bytes=1)
