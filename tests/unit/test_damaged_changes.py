"""A retraction or an edit whose target cannot be read is a gap, like any damaged record."""

import pytest

from tailrace_edge.hub.tail import Tail
from tailrace_shared.model.chain import Entry, Stretch, follow
from tailrace_shared.model.positions import Position

DAMAGED = [b"r\n\n", b"r\n\nfirst", b"x\n\n1", b'y,"target":"first"\n\nA', b'z,"target":1\n\n', b"x,{\n\n1"]


@pytest.mark.parametrize("record", DAMAGED)
def test_it_is_a_gap_that_the_tail_takes(record):
    ids = [Position(1000, n) for n in range(4)]
    entries = [Entry(ids[n + 1], ids[n], each) for n, each in enumerate([b"j\n\n1", record, b"j\n\n2"])]
    page = follow(b'"news"', ids[0], Stretch(2000, ids[-1], 1000, 0, entries), None)
    Tail().append(page)
    assert [event.type for event in page.events] == [b"message", b"gap", b"message"]
