"""Many clients resuming at once cost reads by channel, not by client."""

import random

from tailrace_shared.config.rules import Rule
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
