"""The frame reader, against the `websockets` library's own server."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.protocol import SERVER, Protocol

from tailrace_shared.http.websocket.frames import FrameReader, frame, lone_frame
from tests.support.frames import STREAMS, messages
from tests.support.seeded import CUTS, pieces, seeded

pytestmark = pytest.mark.interpreter

MOST = 300


def read(chunks):
    """As a connection does, which keeps a reader only while it holds something."""
    reader, results = FrameReader(MOST), []
    for chunk in chunks:
        results += reader.feed(chunk)
        if results and results[-1][0] is Opcode.CLOSE:
            break
        reader = FrameReader(MOST) if reader.idle else reader
    return results


@seeded(100)
@given(st.lists(messages(), max_size=4), CUTS)
def test_messages_come_out_as_they_went_in(sent, cuts):
    results = read(pieces(b"".join(data for _, data in sent), cuts))
    assert [each for each in results if each[0] in (Opcode.TEXT, Opcode.BINARY)] == [each for each, _ in sent]


@seeded(200)
@given(STREAMS | st.binary(max_size=40), CUTS)
def test_any_split_of_any_bytes_gives_the_same_result(data, cuts):
    assert read([data]) == read(pieces(data, cuts)) == read(pieces(data, range(len(data))))


@seeded(200)
@given(STREAMS)
def test_it_closes_whenever_the_library_would(data):
    library = Protocol(SERVER, max_size=None)
    library.receive_data(data)
    results = read([data])
    closed = bool(results) and results[-1][0] is Opcode.CLOSE
    if closed and int.from_bytes(results[-1][1][2:4]) in (1007, 1009):
        return  # the library leaves UTF-8 to its caller, and was given no limit
    assert closed == (library.close_sent is not None)


@seeded(30)
@given(st.sampled_from([0, 124, 65534]), st.binary(max_size=3))
def test_our_frames_are_the_librarys(size, rest):
    payload = b"x" * size + rest
    assert frame(payload) == Frame(Opcode.TEXT, payload).serialize(mask=False)


PAYLOADS = st.sampled_from(
    [b"", b"\x03\xe8", b"\x03\xe9", b"\x03\xed", b"\x03\xe8\xff", b"\xff", "é".encode()]
)


@seeded(500)
@given(
    st.sampled_from([0x81, 0x88, 0xC1, 0xC8, 0x82, 0x89, 0x01, 0x80, 0x91]),
    PAYLOADS | st.sampled_from([1, 125, 126, MOST, MOST + 1]).map(lambda size: b"x" * size),
    st.sampled_from(["whole", "packed", "unmasked", "cut", "followed"]),
    st.booleans(),
)
def test_a_lone_frame_is_read_as_the_reader_reads_it(first, payload, form, inflates):
    if form == "packed":
        state = zlib.compressobj(wbits=-15)
        payload = (state.compress(payload) + state.flush(zlib.Z_SYNC_FLUSH))[:-4]
    data = bytes([first]) + Frame(Opcode.BINARY, payload).serialize(mask=form != "unmasked")[1:]
    data = {"cut": data[:-1], "followed": data + b"\x81"}.get(form, data)
    reader = FrameReader(MOST, inflates)
    results = [*reader.feed(data)]
    if lone := lone_frame(data, MOST, inflates):
        assert results == [(Opcode.CLOSE if lone[0] else Opcode.TEXT, lone[1])]
        assert (reader.idle, reader.broken) == (True, False)
    else:
        assert not (
            reader.idle and len(results) == 1 and results[0][0] is Opcode.TEXT and results[0][1].isascii()
        )
