"""The checker can fail: records that are right pass, and each way of breaking them is named."""

import pytest

from .checker import check
from .records import NOTHING, Ack, Calm, Channel, Entry, Fault, Records, Seen, Subscription, Trim

EMPTY = (500, 0)
# Five entries, a second apart. After a fault at 5.5 s, the log may go on from A3 or from nothing.
A1, A2, A3, A4, A5 = A = [(1000 * n, n) for n in range(1, 6)]
B4, B5, B6 = B = [(3000 + 1000 * n, n) for n in range(4, 7)]
C1, C2 = C = [(7000, 1), (8000, 2)]
FAILOVER = Fault("failover", 5500, 6000, "newest")
FLUSH = Fault("flush", 5500, 6000, "all")
LATE = 10_000


def chain(ids, prev=NOTHING):
    return [Entry(id, before, str(id)) for before, id in zip([prev, *ids], ids, strict=False)]


def subscribed(id):
    return Seen(0, "subscribed", id)


def messages(*ids):
    return [Seen(0, "message", id, str(id)) for id in ids]


def trimmed(id, missed, at=LATE):
    return Seen(at, "gap", id, "trimmed", missed)


def reset(id, at=LATE, missed=None):
    return Seen(at, "gap", id, "reset", missed)


def steady(*events, **retention):
    channel = Channel(entries=chain(A), acks=[Ack(id, str(id)) for id in A], **retention)
    subscriptions = [Subscription("reader", "news", events=list(events))] if events else []
    return Records(False, {"news": channel}, subscriptions, calms=[Calm(LATE, {"news": A5})])


def after(fault, ids, prev, *events, **retention):
    records = steady(*events, **retention)
    records.channels["news"].entries += chain(ids, prev)
    records.faults, records.calms = [fault], [Calm(LATE, {"news": ids[-1] if ids else prev})]
    return records


def failed_over(*events, **retention):
    return after(FAILOVER, B, A3, *events, **retention)


def flushed(*events):
    return after(FLUSH, C, NOTHING, *events)


def verdict(records):
    return {violation.kind for violation in check(records)}


RIGHT = {
    "everything": steady(subscribed(EMPTY), *messages(*A)),
    "a reconnect": steady(subscribed(A2), *messages(A3), subscribed(A3), *messages(A4, A5)),
    "trimmed by count": steady(subscribed(A1), trimmed(A3, 2), *messages(A4, A5), keep_messages=2),
    "trimmed by age": steady(subscribed(EMPTY), trimmed(A4, 4), *messages(A5), keep_for=5500),
    "trimmed by hand": steady(subscribed(A1), trimmed(A4, 3), *messages(A5), trims=[Trim(6000, 6001, 4)]),
    "a lost position": failed_over(subscribed(A5), reset(A3), *messages(*B)),
    "a position that survived": failed_over(subscribed(A3), *messages(*B)),
    "a flush": flushed(subscribed(A5), reset((7000, 0)), *messages(*C)),
    "a flush while empty": flushed(subscribed(EMPTY), reset((7000, 0)), *messages(*C)),
    "a flush and then nothing": after(FLUSH, [], NOTHING, subscribed(A5), reset((6500, 0))),
}

BROKEN = {
    "silent loss": {
        "in the middle": steady(subscribed(EMPTY), *messages(A1, A2, A4, A5)),
        "of the first": steady(subscribed(EMPTY), *messages(A2, A3, A4, A5)),
        "although trimmed": steady(subscribed(A1), *messages(A4, A5), keep_messages=2),
        "with consecutive numbers": failed_over(subscribed(A4), *messages(B5, B6)),
        "by a flush": flushed(subscribed(A5), *messages(*C)),
        "of a channel's whole life": flushed(subscribed(EMPTY), subscribed((6500, 0)), *messages(*C)),
        "after a gap": steady(subscribed(A1), trimmed(A3, 2), *messages(A5), keep_messages=2),
    },
    "duplicate": {
        "at once": steady(subscribed(A3), *messages(A4, A4, A5)),
        "after a gap": failed_over(subscribed(A2), *messages(A3, A4), reset(A2), *messages(A3, *B)),
    },
    "reordered": {"backwards": steady(subscribed(A4), *messages(A3, A4, A5))},
    "resumed elsewhere": {"further on": steady(subscribed(A1), subscribed(A3), *messages(A4, A5))},
    "bad start": {"with no position": steady(*messages(*A))},
    "never stored": {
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
        "with no fault": steady(subscribed(A3), reset(A3), *messages(A4, A5)),
        "on an empty channel": steady(subscribed(EMPTY), reset((1000, 0)), *messages(*A)),
        "at a position that survived": failed_over(subscribed(A3), reset(A3), *messages(*B)),
        "at an empty position that survived": failed_over(subscribed(EMPTY), reset((1000, 0))),
        "before the fault": failed_over(subscribed(A4), reset(A3, at=5000), *messages(*B)),
        "at a position after the fault": flushed(subscribed(C1), reset(C1), *messages(C2)),
    },
    "gap too wide": {"over retained messages": failed_over(subscribed(A5), reset(B5), *messages(B6))},
    "wrong count": {
        "too low": steady(subscribed(A1), trimmed(A3, 1), *messages(A4, A5), keep_messages=2),
        "missing": steady(subscribed(A1), trimmed(A3, None), *messages(A4, A5), keep_messages=2),
        "unknowable": failed_over(subscribed(A5), reset(A3, missed=2), *messages(*B)),
    },
    "stuck subscriber": {
        "one short": steady(subscribed(A3), *messages(A4)),
        "never told of a flush": after(FLUSH, [], NOTHING, subscribed(A5)),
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
            if stand_ins and event.text == "reset" and event.id[1] == 0:
                continue  # an empty position is judged by its time alone
            subscriptions = [Subscription("reader", "news", events=events)]
            assert check(Records(False, records.channels, subscriptions, records.faults, records.calms))


def test_two_subscribers_cannot_see_two_orders():
    records = steady(subscribed(EMPTY), *messages(*A))
    swapped = [subscribed(EMPTY), *messages(A1, A3, A2, A4, A5)]
    records.subscriptions.append(Subscription("other", "news", events=swapped))
    assert {violation.where for violation in check(records)} == {"other on news"}


def test_starting_from_the_oldest_may_skip_only_what_was_trimmed():
    for keep, expected in (3, set()), (4, {"silent loss"}):
        records = steady(Seen(LATE, "subscribed", A2), *messages(A3, A4, A5), keep_messages=keep)
        records.subscriptions[0].from_oldest = True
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
