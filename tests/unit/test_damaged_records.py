"""A record whose target or labels cannot be read is a gap, like any damaged record."""

import pytest

from tailrace_edge.hub.tail import Tail
from tailrace_edge.protocols.v1 import formats
from tailrace_shared.model import events
from tailrace_shared.model.chain import Entry, Stretch, follow
from tailrace_shared.model.positions import Position

DAMAGED = [b"r\n\n", b"r\n\nfirst", b"x\n\n1", b'y,"target":"first"\n\nA', b'z,"target":1\n\n', b"x,{\n\n1"]
LABELS = [
    b",",
    b' "event":"a"',
    b',"event":"cut',
    b',"event":1',
    b',"sender":[]',
    b',"event_id":1',
    b',"info":"\xff"',
    b',"info":' + b"[" * 20_000,
    b',"content_type":"\\u20ac"',
]


@pytest.mark.parametrize(
    "record", DAMAGED + [b"t%b\n\ntext" % each for each in LABELS], ids=lambda each: each[:30]
)
def test_it_is_a_gap_that_the_tail_takes(record):
    ids = [Position(1000, n) for n in range(4)]
    entries = [Entry(ids[n + 1], ids[n], each) for n, each in enumerate([b"j\n\n1", record, b"j\n\n2"])]
    page = follow(b'"news"', ids[0], Stretch(2000, ids[-1], 1000, 0, entries), None)
    Tail().append(page)
    assert [event.type for event in page.events] == [b"message", b"gap", b"message"]
    assert b"\nevent: gap\n" in b"".join(page.encoded(formats.raw_sse))


def test_a_json_string_that_is_cut_short_stops_no_raw_subscriber():
    event = events.stored(b'"news"', Position(1000, 0), Position(1000, 1), b'j\n\n"cut')
    assert formats.raw_sse_fields(event) == b'data: "cut\n\n'
    assert formats.raw_websocket(event).endswith(b'"cut')
