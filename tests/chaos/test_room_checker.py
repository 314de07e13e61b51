"""The checker of rooms and latest channels passes a good record, and fails each kind of bad one."""

import msgspec
import pytest

from .checker import check
from .records import (
    COUNTED,
    LATEST,
    LISTED,
    Attendance,
    Channel,
    Entry,
    Fault,
    Presence,
    Records,
    RollCall,
    Rooms,
    Seen,
    stand_in,
)

ANN, BO = ({"sender": name, "info": {"name": name}} for name in ("ann", "bo"))


def value(number, id=None):
    return Seen(500, "message", id or (100 + number, number), f"v{number}")


def reset():
    return Seen(500, "gap", stand_in(400, (0, 0)), "reset")


@pytest.fixture
def records():
    """Ann has two tabs and stays, as does someone anonymous. Bo has left."""
    ann = Attendance("ann", [LISTED, COUNTED, LATEST], "ann", ANN["info"], [0], values=[value(1), value(3)])
    ann.presence = [
        Presence(10, COUNTED, {"count": 1}),
        Presence(10, LISTED, {"count": 3, "members": [BO, ANN]}),
        Presence(900, LISTED, {"count": 2, "joined": [], "left": ["bo"]}),
    ]
    tab = Attendance("tab", [LISTED], "ann", ANN["info"], [0])
    tab.presence = [Presence(900, LISTED, {"count": 2, "members": [ANN]})]
    anonymous = Attendance(
        "anonymous", [LISTED], connects=[0], presence=[Presence(900, LISTED, {"count": 2})]
    )
    bo = Attendance("bo", [LISTED], "bo", BO["info"], [0], left=100)
    score = Channel(entries=[Entry((100 + n, n), (99 + n, n - 1), f"v{n}") for n in (1, 2, 3)])
    rooms = Rooms({LATEST: score}, [ann, tab, anonymous, bo], [RollCall(600, 1000, "v3")])
    return Records(False, {}, rooms=rooms)


def kinds(records):
    kept = msgspec.json.decode(msgspec.json.encode(records), type=Records)
    return {violation.kind for violation in check(kept)}


def test_a_good_record_passes(records):
    assert kinds(records) == set()


@pytest.mark.parametrize(
    ("member", "room", "event", "expected"),
    [
        (0, COUNTED, {"count": 2}, {"wrong count"}),
        (2, LISTED, {"count": 1}, {"wrong count"}),
        (0, LISTED, {"count": 2, "joined": [BO], "left": []}, {"wrong list"}),
        (0, LISTED, {"count": 2, "members": [ANN, ANN]}, {"wrong list"}),
        (0, LISTED, {"count": 2, "members": [{"sender": "ann"}]}, {"wrong list"}),
        (0, LISTED, {"count": 2}, {"wrong list"}),
        (0, LISTED, {}, {"wrong count", "wrong list"}),
        (0, LISTED, {"count": 2, "joined": [], "left": ["bo"]}, {"difference does not fit"}),
        (0, LISTED, {"count": 2, "joined": [ANN], "left": []}, {"difference does not fit", "wrong list"}),
        (2, LISTED, {"count": 2, "members": [ANN]}, {"list disclosed"}),
        (0, COUNTED, {"count": 1, "members": [ANN]}, {"list disclosed"}),
    ],
)
def test_a_wrong_last_event_fails(records, member, room, event, expected):
    records.rooms.members[member].presence.append(Presence(950, room, event))
    assert kinds(records) == expected


def test_a_new_connection_needs_the_whole_state_first(records):
    difference = {"count": 2, "joined": [ANN], "left": []}
    records.rooms.members[0].presence += [Presence(950, LISTED), Presence(960, LISTED, difference)]
    assert kinds(records) == {"difference does not fit"}


def test_the_truth_must_come_before_the_roll_call_and_within_thirty_seconds(records):
    records.rooms.members[2].presence[0].at = 30_700
    assert kinds(records) == {"wrong count"}
    records.rooms.roll_calls[0].at = 30_800
    assert kinds(records) == {"slow roll call"}


@pytest.mark.parametrize(
    ("values", "loses", "expected"),
    [
        ([value(1), value(2)], "nothing", {"stale value"}),
        ([], "nothing", {"stale value"}),
        ([value(3), reset()], "all", {"stale value"}),
        ([value(2), value(1), value(3)], "nothing", {"position went back", "value went back"}),
        ([value(3), value(3, stand_in(401, (103, 3)))], "all", {"value went back"}),
        ([value(3), reset(), value(3, stand_in(401, (103, 3)))], "newest", set()),
        ([value(3), reset(), value(3, stand_in(401, (103, 3)))], "nothing", {"needless gap"}),
        ([Seen(500, "gap", (102, 2), "trimmed"), value(3)], "all", {"needless gap"}),
        ([value(0), value(3)], "nothing", {"value never stored"}),
        ([value(1, (102, 2)), value(3)], "nothing", {"value never stored"}),
    ],
)
def test_values_only_rise_and_end_with_the_newest(records, values, loses, expected):
    records.rooms.members[0].values = values
    records.faults.append(Fault("Redis", 300, 400, loses))
    assert kinds(records) == expected


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault("Redis", 90, 102, "newest"), set()),
        (Fault("Redis", 90, 102, "nothing"), {"stored twice"}),
        (Fault("Redis", 90, 100, "newest"), {"stored twice"}),
        (Fault("Redis", 105, 200, "newest"), {"stored twice"}),
    ],
)
def test_a_value_is_stored_again_only_after_a_loss(records, fault, expected):
    records.rooms.channels[LATEST].entries.append(Entry((104, 4), (103, 3), "v1"))
    records.rooms.members[0].values = [value(1), value(3), value(1, (104, 4))]
    records.rooms.roll_calls[0].newest = "v1"
    records.faults.append(fault)
    assert kinds(records) == expected
