"""A crowd that is served at once gets the same bytes as clients that are served one by one."""

import socket
from contextlib import ExitStack, suppress

import pytest

from tailrace_edge.broadcast import broadcast
from tailrace_edge.hub.hub import GATHERED_AT_LEAST
from tailrace_edge.transports import sse
from tailrace_edge.transports.iframe import Iframe
from tailrace_edge.transports.websocket import WebSocket
from tailrace_shared.events import Event, Page
from tailrace_shared.positions import NOW, Position
from tailrace_shared.rules import Rule
from tailrace_shared.serving.lane import Streaming
from tailrace_shared.serving.poller import Poller
from tailrace_shared.serving.sockets import Socket, Sockets
from tailrace_shared.telemetry import metrics
from tailrace_shared.telemetry.instruments import BOARD
from tests.core.model import Channel
from tests.core.test_promise import Edge
from tests.harness import eventually

pytestmark = pytest.mark.anyio

RULE = Rule("*", keep_messages=None)
WANTS = [("c", RULE, NOW)]
KINDS = [
    lambda roster: WebSocket(roster, WANTS, None, None, ""),
    lambda roster: sse.event_stream(roster, WANTS, None, raw=False),
    lambda roster: sse.event_stream(roster, WANTS, None, raw=True),
    lambda roster: sse.event_stream(roster, [*WANTS, ("d", RULE, NOW)], None, raw=False),
    lambda roster: Iframe(roster, WANTS, None, ["*"]),
]


class Peer:
    def __init__(self, sockets, session, slow, cleanup):
        ours, self.theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096 if slow else 1_000_000)
        self.session, self.sink, self.slow, self.got = session, Socket(sockets, ours), slow, b""
        self.sink.owner = Streaming(self.sink, session)
        cleanup.callback(self.sink.abort)
        cleanup.enter_context(self.theirs)
        session.attach(self.sink)

    def read(self):
        with suppress(BlockingIOError):
            while data := self.theirs.recv(1 << 20, socket.MSG_DONTWAIT):
                self.got += data


async def run(how):
    """What each peer got after its greeting, and the deliveries counted."""
    log, sockets = Channel(RULE, 1_766_000_000_000), Sockets(Poller(), 60)
    edge, slot = Edge(log), metrics.DELIVERIES.slots[""]
    edge.hub._broadcast = how
    with ExitStack() as cleanup:
        peers = [
            Peer(sockets, KINDS[n % len(KINDS)](edge.roster), n % 7 == 6, cleanup)
            for n in range(GATHERED_AT_LEAST + 6)
        ]
        edge.settle()
        for peer in peers:
            peer.read()
            peer.got = b""
        counted, edge.roster.now = BOARD.own[slot], 12345
        for size in (1, 20_000, 1, 1):
            log.append(b"t\n\n" + b"x" * size)
            edge.ring()
            edge.settle()
        full = [peer.session.full for peer in peers]
        assert full == [peer.slow for peer in peers]
        assert {peer.session.spoke_at for peer in peers} == {12345}

        def caught_up():
            edge.settle()
            for peer in peers:
                peer.read()
            return not any(p.sink.backlog or p.session.subscribers[0].position != log.head for p in peers)

        await eventually(caught_up, "the slow peers")
        return [peer.got for peer in peers], BOARD.own[slot] - counted


async def test_a_silent_step_moves_a_crowd_and_puts_off_no_heartbeat():
    log = Channel(RULE, 1_766_000_000_000)
    edge = Edge(log)
    with ExitStack() as cleanup:
        peer = Peer(Sockets(Poller(), 60), KINDS[0](edge.roster), False, cleanup)
        edge.settle()
        peer.read()
        [subscriber], before = peer.session.subscribers, (peer.got, peer.session.spoke_at)
        start, end, edge.roster.now = subscriber.position, Position(log.now, 1), 12345
        assert broadcast([subscriber], start, Page(start, [Event(start, end)])) == []
        peer.read()
        assert (subscriber.position, peer.got, peer.session.spoke_at) == (end, *before)


async def test_every_kind_of_session_gets_what_it_would_alone():
    served = []

    def counting(subscribers, *page):
        others = broadcast(subscribers, *page)
        served.append(len(subscribers) - len(others))
        return others

    got, deliveries = await run(counting)
    assert (got, deliveries) == await run(None)
    assert deliveries == 4 * len(got)
    assert all(b"x" * 20_000 in each for each in got)
    assert served == [42, 42, 36, 36]  # three kinds in five, then without their slow ones
