"""Starts by a time, a rank or an event ID, and what a protocol can learn about its subscribers."""

import pytest

from tailrace_edge.follow.watermarks import given_until
from tailrace_edge.sessions.erasures import erased
from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import follow
from tailrace_shared.model.positions import EVERYTHING, NOW, AfterEventId, Oldest, Since
from tests.support.actors import Client, Edge
from tests.support.model import Channel

BEGAN = 1_766_000_000_000


def channel(count, **limits):
    """Message n is stored n + 1 seconds after the log began, and has the event ID "n"."""
    log = Channel(Rule("*", **limits), BEGAN)
    log.may_have_forgotten = False
    for n in range(count):
        log.wait(1000)
        log.publish(event_id=str(n))
    log.wait(10)
    return log


class Noting(Client):
    def __init__(self, edge, start):
        super().__init__(edge.log)
        self.told = []
        self.attach(edge.registry, [("c", edge.log.rule, start)])

    def take(self, event):
        super().take(event)
        if event["type"] != "subscribed":
            self.told.append(event.get("data", event.get("reason", event["type"])))


def told(log, start):
    client = Noting(edge := Edge(log), start)
    edge.settle()
    return client.told


@pytest.mark.parametrize(
    ("keep", "start", "expected"),
    [
        (None, Since(BEGAN + 3000), [2, 3]),
        (None, Since(BEGAN + 3001), [3]),
        (None, Since(BEGAN), [0, 1, 2, 3]),
        (None, Since(BEGAN - 1), ["reset", 0, 1, 2, 3]),
        (None, Since(0), [0, 1, 2, 3]),
        (None, Since(10**30), []),
        (2, Since(BEGAN + 2001), [2, 3]),
        (2, Since(BEGAN + 2000), ["trimmed", 2, 3]),
        (2, Since(-5), ["trimmed", 2, 3]),
        (3, Oldest(1), [1, 2, 3]),
        (3, Oldest(2), [2, 3]),
        (3, Oldest(32), [3]),
        (None, AfterEventId("1"), [2, 3]),
        (None, AfterEventId("3"), []),
        (None, AfterEventId("unknown"), ["trimmed"]),
        (2, AfterEventId("0"), ["trimmed"]),
    ],
)
def test_what_a_start_gives(keep, start, expected):
    assert told(channel(4, keep_messages=keep), start) == expected


def test_what_was_retracted_or_erased_since_a_time_is_no_gap():
    log = channel(4)
    log.retract(log.messages()[1].id)
    assert told(log, Since(BEGAN + 2000)) == [2, 3, "retracted"]
    log.erase()
    assert told(log, Since(BEGAN + 2000)) == ["deleted"]


def test_a_time_is_a_gap_only_if_it_is_before_a_message_that_expired_or_a_flush():
    log = channel(2, keep_for=5000)
    log.wait(9000)
    assert [told(log, Since(BEGAN + ms)) for ms in (2000, 2001)] == [["trimmed"], []]
    log.flush()
    log.wait(10)
    assert [told(log, Since(log.since + ms)) for ms in (-1, 0)] == [["reset"], []]


def counting_reads(log, monkeypatch):
    reads, read = [], log.read
    monkeypatch.setattr(log, "read", lambda start, *rest: reads.append(start) or read(start, *rest))
    return reads


def test_a_crowd_with_nearby_times_shares_one_read_and_later_ones_need_none(monkeypatch):
    edge = Edge(log := channel(30))
    reads = counting_reads(log, monkeypatch)
    times = [BEGAN + 500 * n for n in range(70, -3, -1)]
    for some in (times, times[:60]):
        crowd = {ms: Noting(edge, Since(ms)) for ms in some}
        edge.settle()
        for ms, client in crowd.items():
            owed = [n for n, at in enumerate(log.published) if at.ms >= ms]
            assert client.told == ["reset"] * (ms < BEGAN) + owed
    assert len(reads) == 1


def test_an_edge_that_has_not_heard_of_a_message_does_not_give_it_to_a_later_time():
    Noting(edge := Edge(log := channel(1)), NOW)
    edge.settle()
    log.publish()
    log.wait(1000)
    client = Noting(edge, Since(log.now - 500))
    edge.ring()
    edge.settle()
    log.publish()
    edge.ring()
    edge.settle()
    assert client.told == [2]


def test_those_who_came_to_an_empty_channel_by_time_need_no_read_for_its_first_message(monkeypatch):
    edge, crowd = Edge(log := channel(0)), []
    for ms in (-9, 5, -7, 0, 99):
        crowd.append(Noting(edge, Since(BEGAN + ms)))
        edge.settle()
        log.wait(10)
    reads = counting_reads(log, monkeypatch)
    log.publish()
    edge.ring()
    edge.settle()
    assert [each.told for each in crowd] == [["reset", 0], [0], ["reset", 0], [0], [0]]
    assert len(reads) == 1


def test_a_watermark_follows_the_doorbell_and_stalls_before_what_is_owed():
    client = Noting(edge := Edge(log := channel(1)), NOW)
    [subscriber] = client.session.subscribers

    def after(ms, *steps):
        log.wait(ms)
        for step in steps:
            step()
        return given_until(subscriber, edge.hub.heard)

    quiet = after(60_000, edge.ring, edge.settle)
    assert (after(1000), after(0, edge.ring)) == (quiet, quiet + 1000)
    assert after(10, log.publish, edge.ring) == after(1000, edge.ring) == quiet + 1000
    client.pace(True)
    assert after(0, edge.settle) == log.now - 2
    after(10, log.publish, edge.ring, edge.settle)
    assert after(1000, edge.ring) == log.head.ms - 1
    client.pace(False)
    assert after(0, edge.settle) == log.now - 2


def test_only_an_erasure_after_subscribing_counts():
    edge = Edge(log := channel(1))
    early = Noting(edge, NOW)
    edge.settle()
    early.pace(True)
    log.erase()
    late = Noting(edge, EVERYTHING)  # before the edge has heard of it
    edge.settle()
    everyone = [*early.session.subscribers, *late.session.subscribers]
    page = follow(b'"c"', EVERYTHING, stretch := log.read(log.published[0], 9), None)
    assert erased(everyone, page) == []
    assert erased(everyone, follow(b'"c"', log.published[0], stretch, None)) == everyone[:1]
