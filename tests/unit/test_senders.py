"""A worker finds its senders in slices, while sessions come and go."""

import asyncio

import pytest

from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.senders import SLICE, Senders
from tailrace_shared.streams.subscriber_count import Report, Survey
from tests.support.actors import Lines


@pytest.mark.anyio
async def test_the_loop_runs_during_a_walk_and_the_first_names_are_found():
    registry = Registry(Hub(lambda: 0, lambda feed: None, lambda: None, 2**20), None, 25)
    registry.capacity = 10 * SLICE

    def connect(sender):
        session = Lines(registry, (), Grant(2**40, sender, (), (), None), None)
        registry.admit(session)
        session.watch_token()
        return session

    names = [f"u{n:05}" for n in range(5 * SLICE)]
    for name in *names, names[11]:
        connect(name)
    report, turns = Report(0, b"", 0, 0, 0, {}, True), 0
    walk = asyncio.create_task(Senders(registry).fill(report, Survey(senders=("u*", names[9]), most=3)))
    while not walk.done():
        visitor = connect("visitor")
        await asyncio.sleep(0)
        visitor.closed()
        turns += 1
    await walk
    assert report.senders == {names[10]: 1, names[11]: 2, names[12]: 1}
    assert turns > 3
