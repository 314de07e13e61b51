"""The checker can fail for clients of Nchan and the push stream module too."""

import pytest
from msgspec.structs import replace

from .checker import check
from .examples import (
    A1,
    A2,
    A3,
    A4,
    A5,
    B4,
    B5,
    B6,
    C2,
    FAILOVER,
    FLUSH,
    LATE,
    A,
    B,
    C,
    after,
    chain,
    deposed,
    failed_over,
    flushed,
    steady,
)
from .listening import TRANSPORTS, unserved
from .records import NOTHING, Ack, Channel, Heard, Listener

BY_TIME = {"by_time": True, "repeats": True}
OTHER = [(1500, 1), (2500, 2), (3500, 3)]


def got(*ids):
    return [Heard(LATE, "message", str(id)) for id in ids]


def gap(missed=None, at=LATE, among=0):
    return Heard(at, "gap", number=missed, among=among)


def resumed(ms, crossed=False):
    return Heard(LATE, "resumed", number=ms, crossed=crossed)


def heard(records, *events, last=None, placed=500, **traits):
    listener = Listener("reader", list(records.channels), last, placed=placed, events=list(events), **traits)
    return replace(records, listeners=[listener])


def with_other(records, **retention):
    records.channels["other"] = Channel(entries=chain(OTHER), **retention)
    records.calms[0].heads["other"] = OTHER[-1]
    return records


def retried():
    """A4 was lost, and its retry stored as B4."""
    records = failed_over()
    records.channels["news"].entries[5].text = str(A4)
    return records


def short():
    return steady(keep_messages=2)


RIGHT = {
    "everything": heard(steady(), *got(*A)),
    "two channels": heard(with_other(steady()), *got(A1, *OTHER, A2, A3, A4, A5)),
    "from the oldest kept": heard(short(), *got(A4, A5), placed=LATE),
    "from now": heard(steady(), *got(A4, A5), last=0, placed=3500),
    "the last two": heard(steady(), *got(A4, A5), last=2, placed=LATE),
    "nothing since it came": heard(steady(), last=0, placed=6000),
    "a gap": heard(short(), *got(A1), gap(2), *got(A4, A5)),
    "a gap told again": heard(short(), *got(A1), gap(2), gap(2), *got(A4, A5)),
    "a gap at the end": heard(steady(keep_for=1000), *got(A1), gap(4)),
    "a gap among a poll's messages": heard(short(), gap(2, among=3), *got(A1, A4, A5)),
    "a gap with no room to tell it": heard(short(), *got(A1, A4, A5), hears_gaps=False),
    "a failover": heard(failed_over(), *got(*A), gap(), *got(*B)),
    "a flush": heard(flushed(), *got(*A), gap(), *got(*C)),
    "a text before and after its loss": heard(retried(), *got(A1, A2, A3, A4), gap(), *got(A4, B5, B6)),
    "only the second copy of a text": heard(retried(), *got(A1, A2, A3, A4, B5, B6)),
    "repeats from a time": heard(steady(), *got(A1, A2, A3), resumed(2000), *got(A2, A3, A4, A5), **BY_TIME),
    "a time after a failover": heard(failed_over(), *got(*A), resumed(5001), *got(*B), **BY_TIME),
    "a poll's time from the other primary": heard(
        deposed(), *got(*A), resumed(7500, True), gap(), *got(A1, A2, A3, *B), by_time=True
    ),
    "a time whose repeats are gone": heard(
        short(), *got(A1, A2, A3), resumed(2000), gap(), *got(A4, A5), **BY_TIME
    ),
}

BROKEN = {
    "silent loss": {
        "in the middle": heard(steady(), *got(A1, A2, A4, A5)),
        "of the oldest": heard(steady(), *got(A2, A3, A4, A5), placed=LATE),
        "since it had a position": heard(steady(), *got(A5), last=0, placed=3500),
        "of one of the last two": heard(steady(), *got(A5), last=2, placed=LATE),
        "although trimmed": heard(short(), *got(A1, A4, A5)),
        "after an earlier gap": heard(steady(keep_messages=1), *got(A1), gap(), *got(A3, A5)),
        "after a poll with a gap": heard(steady(keep_messages=1), gap(among=1), *got(A1, A3), *got(A5)),
        "behind another channel's gap": heard(
            with_other(steady(keep_for=5000), keep_messages=1),
            Heard(4000, "message", str(A1)),
            Heard(4000, "message", str(OTHER[0])),
            gap(at=4000),
            *got(OTHER[2], A5),
        ),
        "with no room, of what is kept": heard(short(), *got(A1, A5), hears_gaps=False),
        "by a failover": heard(failed_over(), *got(*A, *B)),
        "by a time": heard(steady(), *got(A1, A2), resumed(3500), *got(A4, A5), **BY_TIME),
        "by a time, after a failover": heard(failed_over(), *got(*A), resumed(7500), *got(B5, B6), **BY_TIME),
        "by the other primary's time": heard(deposed(), *got(*A), resumed(7500), *got(B5, B6), **BY_TIME),
        "with two primaries and no resume": heard(deposed(), *got(*A, B5, B6), **BY_TIME),
        "after the time, with two primaries": heard(
            deposed(), *got(*A), resumed(6000), *got(B5, B6), **BY_TIME
        ),
        "by a time, over a flush": heard(flushed(), *got(*A), resumed(5001), *got(*C), **BY_TIME),
    },
    "duplicate": {
        "at once": heard(steady(), *got(*A, A5)),
        "by a poll": heard(steady(), *got(*A), resumed(5000), *got(A5), by_time=True),
        "from far back, with no fault": heard(steady(), *got(*A), resumed(5001, True), *got(*A), **BY_TIME),
        "from far back, on the same servers": heard(
            failed_over(), *got(*A), resumed(5001), *got(A3, *B), **BY_TIME
        ),
        "with no reconnect": heard(steady(), *got(*A, A5), **BY_TIME),
        "from before the time": heard(steady(), *got(*A), resumed(4001), *got(A4, A5), **BY_TIME),
        "twice on a connection": heard(steady(), *got(*A), resumed(4000), *got(A4, A5, A5), **BY_TIME),
        "out of order": heard(steady(), *got(*A), resumed(4000), *got(A5, A4), **BY_TIME),
    },
    "went back": {"to the old primary": heard(deposed(), *got(A1, A2, A3, B4), gap(), *got(A4))},
    "never stored": {
        "other text": heard(steady(), *got(*A), Heard(LATE, "message", "garbled")),
        "another number": heard(steady(), Heard(LATE, "message", str(A1), "news", 2)),
        "another channel": heard(with_other(steady()), Heard(LATE, "message", str(A1), "other", 1)),
    },
    "needless gap": {
        "with no retention": heard(steady(), *got(A1), gap(), *got(A2, A3, A4, A5)),
        "before any message": heard(steady(), gap(), *got(*A)),
        "in a poll": heard(steady(), gap(among=5), *got(*A)),
        "past the trimming": heard(short(), *got(A1, A2, A3), gap(), *got(A4, A5)),
        "at a place that survived": heard(failed_over(), *got(A1, A2, A3), gap(), *got(*B)),
        "at a time that is kept": heard(short(), *got(*A), resumed(4000), gap(), *got(A4, A5), **BY_TIME),
    },
    "gap too wide": {
        "over what is kept": heard(short(), *got(A1), gap(), *got(A5)),
        "after a failover": heard(failed_over(), *got(*A), gap(), *got(B5, B6)),
        "after a flush": heard(flushed(), *got(*A), gap(), *got(C2)),
    },
    "wrong count": {
        "too low": heard(short(), *got(A1), gap(1), *got(A4, A5)),
        "too high": heard(short(), *got(A1), gap(3), *got(A4, A5)),
    },
    "stuck subscriber": {
        "one short": heard(steady(), *got(A1, A2, A3, A4)),
        "in one of two channels": heard(with_other(steady()), *got(*A)),
        "with nothing": heard(steady(), placed=None),
        "never told of expiry": heard(steady(keep_for=1000), *got(A1)),
        "never told of a flush": heard(after(FLUSH, [], NOTHING), *got(*A)),
        "never told of a failover": heard(after(FAILOVER, [], A3), *got(*A)),
        "rescued later": heard(steady(), *got(A1, A2, A3, A4), Heard(LATE + 1, "message", str(A5))),
    },
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_records_pass(name):
    assert check(RIGHT[name]) == []


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in BROKEN for name in BROKEN[kind]])
def test_broken_records_fail(kind, name):
    assert kind in {violation.kind for violation in check(BROKEN[kind][name])}


def test_an_answer_with_no_id_is_held_to_its_text():
    records = replace(failed_over(), keeps_acknowledged=True)
    records.channels["news"].acks = [Ack(None, text) for text in (str(A1), str(A5), "unknown")]
    assert [each.kind for each in check(records)] == ["acknowledged and lost", "false acknowledgement"]


def test_each_transport_must_have_deliveries_on_one_channel_and_on_several():
    records = steady()
    for number, transport in enumerate(TRANSPORTS * 2):
        channels = ["news", "other"][: 1 + number // len(TRANSPORTS)]
        records.listeners.append(Listener(f"{transport}{number}", channels, events=got(A1)))
    assert unserved(records) == []
    records.listeners[-1].events = [gap()]
    assert unserved(records) == ["no deliveries to push_ws on several channels"]
