"""Many clients resuming at once cost reads by channel, not by client."""

import json
import random

import pytest

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.positions import EVERYTHING
from tests.support.actors import Client, Edge, Lines
from tests.support.model import Channel


def test_clients_at_different_old_positions_share_reads():
    log = Channel(Rule("*", keep_messages=None), 1_766_000_000_000)
    for _ in range(3000):
        log.publish(200)
    edge, reads, read = Edge(log), [], log.read
    log.read = lambda start, *_: reads.append(start) or read(start, 1000)
    sessions = []
    for position in random.Random(1).sample(log.published[:2000], 300):
        client = Client(log)
        client.write = lambda data: True
        sessions.append(Lines(edge.registry, [("c", log.rule, position)], None, lambda event: b"."))
        sessions[-1].attach(client, chunked=False)
    edge.settle()
    assert {session.subscribers[0].position for session in sessions} == {log.head}
    assert len(reads) < 30


@pytest.mark.parametrize("stored", [0, 2, 5])
def test_clients_that_come_one_by_one_for_the_oldest_share_reads_until_it_changes(stored):
    log = Channel(Rule("*", keep_messages=3), 1_766_000_000_000)
    for _ in range(stored):
        log.publish()
    edge, reads, read = Edge(log), [], log.read
    log.read = lambda start, *more: reads.append(start) or read(start, *more)

    def arrive():
        client, lines = Client(log), []
        client.write = lambda data: lines.extend(data.splitlines()) or True
        client.attach(edge.registry, [("c", log.rule, EVERYTHING)])
        edge.settle()
        return [json.loads(line)["id"] for line in lines[1:]]

    for _ in range(2):
        assert [arrive() for _ in range(20)] == [list(map(str, log.published[-3:]))] * 20
        log.publish()
        edge.ring()
        edge.settle()
    assert reads.count(EVERYTHING) <= 3
