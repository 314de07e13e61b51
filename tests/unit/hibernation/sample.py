"""The channel that `fixtures/object-1.bin` holds. It has each kind of entry and note."""

from tailrace_shared.model.hibernation.packing import Packer
from tailrace_shared.model.hibernation.parts import Stored
from tailrace_shared.model.positions import Position

T = 1766656800000
BLOB = "5003/0123456789abcdef0123456789abcdef"
STATE = b"%d-11 %d 2000400 90 0 4a7d5c e9" % (T + 9000, T)


def _entry(ms, n, prev_ms, offset, record, edited=None):
    return Stored(Position(T + ms, n), Position(T + prev_ms, n - 1), offset, record, edited)


ENTRIES = [
    _entry(10, 3, 0, 50, 'j,"event":"comment","sender":"ann"\n\n{"text":"Schön!"}'.encode()),
    _entry(10, 4, 10, 104, b's,"sender":"bo"\n\n', b't,"sender":"bo","edited":"%d-9"\n\nsecond' % (T + 8000)),
    _entry(500, 5, 10, 126, b"b\n\n\x00\xff\n"),
    _entry(7000, 7, 600, 140, b"J\n\n%b 2000000" % BLOB.encode()),
    _entry(8000, 9, 7000, 2000240, b'y,"target":"%d-4"\n\nsecond' % (T + 10)),
    _entry(9000, 10, 8000, 2000276, b"r\n\n%d-6" % (T + 600)),
    _entry(9000, 11, 9000, 2000294, b't,"event_id":"last"\n\nthe end'),
]
NOTES = [
    (2, b"%d-2 %d-1" % (T, T)),
    (6, b"%d-6 %d-5" % (T + 600, T + 500)),
    (8, b"%d-8 %d-7" % (T + 7000, T + 7000)),
    (-4, b'%d-4 %d-9 "bo"' % (T + 10, T + 8000)),
    (9, b"%d-9>%d-4" % (T + 8000, T + 10)),
    (10, b"%d-10" % (T + 9000)),
]


def packed():
    packer = Packer(part_bytes=200)
    packer.add(ENTRIES, NOTES)
    return b"".join(packer.finish(b"tailrace", "comments:café".encode(), STATE, T + 10**9).chunks)
