"""The checker can fail: records that are right pass, and each way of breaking them is named."""

import pytest
from msgspec.structs import replace

from .checker import check
from .examples import (
    A1,
    A2,
    A3,
    A4,
    A5,
    AT_A3,
    AT_A5,
    B4,
    B5,
    B6,
    C1,
    C2,
    EMPTY,
    FAILOVER,
    FLUSH,
    LATE,
    REOPENED,
    A,
    B,
    C,
    after,
    and_then,
    asking,
    cursor,
    deposed,
    failed_over,
    flushed,
    messages,
    polling,
    reset,
    steady,
    subscribed,
    trimmed,
)
from .records import NOTHING, Ack, Entry, Fault, Records, Seen, Subscription, Trim, stand_in


def verdict(records):
    return {violation.kind for violation in check(records)}


RIGHT = {
    "everything": steady(subscribed(EMPTY), *messages(*A)),
    "a reconnect": steady(subscribed(A2), *messages(A3), subscribed(A3), *messages(A4, A5)),
    "trimmed by count": steady(subscribed(A1), trimmed(A3, 2), *messages(A4, A5), keep_messages=2),
    "trimmed by age": steady(subscribed(EMPTY), trimmed(A4, 4), *messages(A5), keep_for=5500),
    "trimmed by hand": steady(subscribed(A1), trimmed(A4, 3), *messages(A5), trims=[Trim(6000, 6001, 4)]),
    "a lost position": failed_over(subscribed(A5), reset(AT_A3), *messages(*B)),
    "a reconnect after a reset": failed_over(subscribed(A5), reset(AT_A3), subscribed(AT_A3), *messages(*B)),
    "a reset and then nothing": after(FAILOVER, [], A3, subscribed(A5), reset(AT_A3)),
    "trimmed after a reset": failed_over(
        subscribed(A5), reset(AT_A3), trimmed(B5, 2), *messages(B6), keep_messages=1
    ),
    "trimmed after a burst": steady(
        subscribed(A1), trimmed(A3, 2), *messages(A4, A5), keep_messages=2, burst=7000
    ),
    "a start that no burst widens": asking(
        None, subscribed(A3), *messages(A4, A5), keep_messages=2, burst=LATE
    ),
    "a position that survived": failed_over(subscribed(A3), *messages(*B)),
    "a flush": flushed(subscribed(A5), reset((7000, 0)), *messages(*C)),
    "a flush while empty": flushed(subscribed(EMPTY), reset((7000, 0)), *messages(*C)),
    "a flush and then nothing": after(FLUSH, [], NOTHING, subscribed(A5), reset((6500, 0))),
    "now": asking(0, subscribed(A5)),
    "the last two": asking(2, subscribed(A3), *messages(A4, A5)),
    "the last nine of five": asking(9, subscribed((1000, 0)), *messages(*A)),
    "the last three of two": asking(3, subscribed(A3), *messages(A4, A5), keep_messages=2),
    "all that is kept": asking(None, subscribed(A2), *messages(A3, A4, A5), keep_messages=3),
    "a poll for all": polling(*messages(*A)),
    "a poll for all that is kept": polling(*messages(A4, A5), keep_messages=2),
    "a poll when all has expired": polling(cursor(A5), keep_for=1000),
}

BROKEN = {
    "silent loss": {
        "in the middle": steady(subscribed(EMPTY), *messages(A1, A2, A4, A5)),
        "of the first": steady(subscribed(EMPTY), *messages(A2, A3, A4, A5)),
        "although trimmed": steady(subscribed(A1), *messages(A4, A5), keep_messages=2),
        "with consecutive numbers": failed_over(subscribed(A4), *messages(B5, B6)),
        "after a stand-in": failed_over(subscribed(A5), reset(AT_A3), *messages(B5, B6)),
        "by a flush": flushed(subscribed(A5), *messages(*C)),
        "of a channel's whole life": flushed(subscribed(EMPTY), subscribed((6500, 0)), *messages(*C)),
        "after a gap": steady(subscribed(A1), trimmed(A3, 2), *messages(A5), keep_messages=2),
        "of one of the last two": asking(2, subscribed(A4), *messages(A5)),
        "of the oldest kept": asking(None, subscribed(A2), *messages(A3, A4, A5), keep_messages=4),
        "of a poll's first": polling(*messages(A2, A3, A4, A5)),
        "of all that a poll asked for": polling(cursor(A5)),
        "by starting in the future": steady(Seen(3500, "subscribed", A4), *messages(A5)),
    },
    "early start": {
        "for now": asking(0, subscribed(A4), *messages(A5)),
        "for now, as if empty": asking(0, subscribed(EMPTY), *messages(*A)),
        "for the last two": asking(2, subscribed(A2), *messages(A3, A4, A5)),
        "before all that is kept": asking(None, subscribed(A1), trimmed(A3, 2), keep_messages=2),
    },
    "unknown reason": {"for a real loss": failed_over(subscribed(A5), Seen(LATE, "gap", A3, "other"))},
    "duplicate": {
        "of a poll's first": polling(*messages(A5, A5), keep_messages=1),
        "at once": steady(subscribed(A3), *messages(A4, A4, A5)),
        "after a gap": failed_over(subscribed(A2), *messages(A3, A4), reset(A2), *messages(A3, *B)),
    },
    "went back": {
        "with a reset": failed_over(subscribed(A5), reset(A3), *messages(*B)),
        "from one stand-in to another": deposed(subscribed(A5), reset(AT_A3), reset(AT_A5), reset(AT_A3)),
        "to an earlier empty position": steady(subscribed(EMPTY), subscribed((400, 0)), *messages(*A)),
        "to a message before a stand-in": failed_over(subscribed(A5), reset(AT_A3), *messages(A4)),
    },
    "reordered": {"backwards": steady(subscribed(A4), *messages(A3, A4, A5))},
    "resumed elsewhere": {
        "further on": steady(subscribed(A1), subscribed(A3), *messages(A4, A5)),
        "at what a stand-in stands for": failed_over(subscribed(A5), reset(AT_A3), subscribed(A3)),
    },
    "bad start": {
        "with no position": steady(*messages(*A)),
        "with a poll's gap": polling(trimmed(A3, 3), *messages(A4, A5), keep_messages=2),
    },
    "never stored": {
        "a poll's first": polling(Seen(LATE, "message", A5, "garbled"), keep_messages=1),
        "what a stand-in names": failed_over(subscribed(A5), reset(stand_in(5000, (3001, 3)))),
        "other data": steady(subscribed(A4), Seen(0, "message", A5, "garbled")),
        "another ID": steady(subscribed(A4), *messages((4500, 5)), *messages(A5)),
    },
    "needless gap": {
        "with no retention": steady(subscribed(A1), trimmed(A3, 2), *messages(A4, A5)),
        "one too far": steady(subscribed(A1), trimmed(A4, 3), *messages(A5), keep_messages=2),
        "before the trim": steady(subscribed(A1), trimmed(A3, 2, 4500), *messages(A4, A5), keep_messages=2),
        "before the expiry": steady(subscribed(A1), trimmed(A5, 4), keep_for=5500),
        "past a trim by hand": steady(subscribed(A1), trimmed(A5, 4), trims=[Trim(6000, 6001, 4)]),
        "over nothing": steady(subscribed(A3), trimmed(A3, 0), *messages(A4, A5), keep_messages=2),
        "within a burst": steady(
            subscribed(A1), trimmed(A3, 2), *messages(A4, A5), keep_messages=2, burst=8000
        ),
        "again at a stand-in": failed_over(subscribed(A5), reset(AT_A3), reset(stand_in(5001, A3))),
        "from a stand-in, over what could come": failed_over(subscribed(A5), reset(AT_A3), reset(B4)),
        "at the new primary's entry, with no rival": failed_over(subscribed(B4), reset(stand_in(7000, A5))),
        "at an entry from after the rivalry": deposed(subscribed(B5), reset(stand_in(8000, A5))),
        "at an entry that both primaries had": deposed(subscribed(A3), reset(stand_in(3000, A2))),
        "on the same one of two primaries": deposed(subscribed(B4), reset(B5)),
        "with no fault": steady(subscribed(A3), reset(A3), *messages(A4, A5)),
        "on an empty channel": steady(subscribed(EMPTY), reset((1000, 0)), *messages(*A)),
        "at a position that survived": failed_over(subscribed(A3), reset(A3), *messages(*B)),
        "at an empty position that survived": failed_over(subscribed(EMPTY), reset((1000, 0))),
        "before the fault": failed_over(subscribed(A4), reset(A3, at=5000), *messages(*B)),
        "at a position after the fault": flushed(subscribed(C1), reset(C1), *messages(C2)),
        "twice to an empty position": flushed(subscribed(A5), reset((5900, 0)), reset((5900, 0))),
        "twice for one flush": flushed(subscribed(A5), reset((5900, 0)), reset((7000, 0)), *messages(*C)),
        "twice to a lost position": failed_over(subscribed(A5), reset(A4), reset(A4), reset(A3)),
        "at an empty position from the flush's end": flushed(subscribed((REOPENED, 0)), reset((7000, 0))),
        "at an empty position between a flush and a failover": and_then(
            flushed(subscribed((6200, 0)), reset((7000, 0))), Fault("failover", 6300, 6400, "newest")
        ),
    },
    "gap too wide": {
        "over retained messages": failed_over(subscribed(A5), reset(B5), *messages(B6)),
        "by a stand-in for a later entry": failed_over(subscribed(A5), reset(stand_in(8000, B5))),
        "by a stand-in from a later time": failed_over(subscribed(A5), reset(stand_in(6500, A3))),
    },
    "wrong count": {
        "too low": steady(subscribed(A1), trimmed(A3, 1), *messages(A4, A5), keep_messages=2),
        "missing": steady(subscribed(A1), trimmed(A3, None), *messages(A4, A5), keep_messages=2),
        "unknowable": failed_over(subscribed(A5), reset(AT_A3, missed=2), *messages(*B)),
    },
    "stuck subscriber": {
        "one short": steady(subscribed(A3), *messages(A4)),
        "never told of a flush": after(FLUSH, [], NOTHING, subscribed(A5)),
        "at a stand-in": failed_over(subscribed(A5), reset(AT_A3)),
        "rescued later": steady(subscribed(A4), Seen(LATE + 1, "message", A5, str(A5))),
    },
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_records_pass(name):
    assert check(RIGHT[name]) == []


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in BROKEN for name in BROKEN[kind]])
def test_broken_records_fail(kind, name):
    assert kind in verdict(BROKEN[kind][name])


@pytest.mark.parametrize("name", RIGHT)
def test_no_event_can_be_dropped_or_repeated_unnoticed(name):
    records = RIGHT[name]
    [right] = records.subscriptions
    for index, event in enumerate(right.events):
        for stand_ins in [] if event.type == "subscribed" else [[], [event, event]]:
            events = [*right.events[:index], *stand_ins, *right.events[index + 1 :]]
            subscriptions = [replace(right, events=events)]
            assert check(Records(False, records.channels, subscriptions, records.faults, records.calms))


@pytest.mark.parametrize(
    "events",
    [
        [subscribed(A5), reset(AT_A3), reset(AT_A5), reset(stand_in(5001, A3)), *messages(*B)],
        [subscribed(B4), reset(stand_in(7000, A5)), reset(stand_in(7001, B4)), *messages(B5, B6)],
    ],
)
def test_each_move_between_two_primaries_may_bring_a_reset(events):
    assert check(deposed(*events)) == []


def test_two_subscribers_cannot_see_two_orders():
    records = steady(subscribed(EMPTY), *messages(*A))
    swapped = [subscribed(EMPTY), *messages(A1, A3, A2, A4, A5)]
    records.subscriptions.append(Subscription("other", "news", events=swapped))
    assert {violation.where for violation in check(records)} == {"other on news"}


@pytest.mark.parametrize(("left", "expected"), [(LATE - 1, set()), (LATE + 1, {"stuck subscriber"})])
def test_a_visitor_has_to_catch_up_only_while_it_stays(left, expected):
    records = steady(subscribed(A3), *messages(A4))
    records.subscriptions[0].left = left
    assert verdict(records) == expected


def test_a_subscriber_that_never_got_a_position_is_stuck():
    records = steady()
    records.subscriptions.append(Subscription("reader", "news"))
    assert verdict(records) == {"stuck subscriber"}


def test_an_acknowledged_message_may_be_lost_only_where_nothing_was_promised():
    records = failed_over()
    assert verdict(records) == set()
    records.keeps_acknowledged = True
    assert [violation.kind for violation in check(records)] == ["acknowledged and lost"] * 2


def test_an_acknowledged_message_may_not_be_lost_without_a_fault():
    records = failed_over()
    records.faults = [Fault("pause", 5500, 6000)]
    assert verdict(records) == {"acknowledged and lost"}


@pytest.mark.parametrize("ack", [Ack((6000, 6), "unknown"), Ack(A2, str(A3))])
def test_an_acknowledgement_names_the_stored_message(ack):
    records = steady()
    records.channels["news"].acks.append(ack)
    assert verdict(records) == {"false acknowledgement"}


@pytest.mark.parametrize(("first", "expected"), [(A3, {"stored twice"}), (A4, set())])
def test_a_retry_is_stored_again_only_if_the_first_copy_was_lost(first, expected):
    records = failed_over()
    records.channels["news"].entries[-1].text = str(first)
    assert verdict(records) == expected


def test_an_id_names_one_message():
    records = steady()
    records.channels["news"].entries.insert(0, Entry(A5, A4, "another"))
    assert verdict(records) == {"ID reused"}


def test_a_publisher_without_an_answer_fails():
    records = steady()
    records.calms[0].unanswered = 1
    assert verdict(records) == {"stuck publisher"}


def test_an_unexpected_answer_fails():
    records = steady()
    records.surprises.append("500 internal")
    assert verdict(records) == {"surprise"}
