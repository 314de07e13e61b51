"""Races that a chaos run has hit, replayed step by step on the hub."""

import pytest

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.positions import NOW, Position
from tests.support.actors import Client, Edge, Lines
from tests.support.model import Channel


class Recorder(Client):
    def __init__(self, edge, start):
        super().__init__(edge.log)
        self.types = []
        session = Lines(edge.registry, [("c", edge.log.rule, start)], None, lambda event: event.type + b" ")
        session.attach(self, chunked=False)
        edge.settle()

    def write(self, data):
        self.types += [word for word in data.decode().split() if word != "subscribed"]
        return True


@pytest.mark.parametrize(("position_is", "gaps"), [("lost", ["gap"]), ("new", [])])
def test_an_edge_that_has_yet_to_hear_of_a_flush_adds_no_gap(position_is, gaps):
    log = Channel(Rule("*"), 1_766_000_000_000)
    edge = Edge(log)
    bystander = Recorder(edge, NOW)
    log.wait(100)
    lost = Position(log.now, 0)
    log.flush()
    new = Position(log.now, 0)  # as another edge would hand out
    log.wait(100)

    arrival = Recorder(edge, lost if position_is == "lost" else new)
    log.wait(100)
    edge.ring()
    edge.settle()
    log.publish()
    edge.ring()
    edge.settle()

    assert arrival.types == [*gaps, "message"]
    assert bystander.types == ["gap", "message"]
