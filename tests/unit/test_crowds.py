"""A crowd that is served at once gets the same bytes as clients that are served one by one."""

import socket
from contextlib import AsyncExitStack, ExitStack, suppress
from itertools import cycle, islice, pairwise
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tailrace_edge.hub.fan_out import CROWD
from tailrace_edge.hub.tail import PAGE_BYTES
from tailrace_edge.protocols.v1 import sse
from tailrace_edge.protocols.v1.iframe import Iframe
from tailrace_edge.protocols.v1.websocket import WebSocket
from tailrace_edge.sessions import stream
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.broadcast import write_all
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tailrace_shared.http.serving.streaming import Streaming
from tailrace_shared.http.websocket.frames import frame
from tailrace_shared.model.counted import Meter
from tailrace_shared.model.events import Event, Large, Page
from tailrace_shared.model.positions import NOW, Position
from tailrace_shared.telemetry import metrics
from tailrace_shared.telemetry.instruments import VALUES
from tests.support import TRANSPORTS, eventually
from tests.support.actors import Edge
from tests.support.model import Channel

pytestmark = pytest.mark.anyio

RULE = Rule("*", keep_messages=None)
WANTS = [("c", RULE, NOW)]
KINDS = [
    lambda registry: WebSocket(SimpleNamespace(registry=registry), WANTS, None, "", raw=False),
    lambda registry: sse.event_stream(registry, WANTS, None, raw=False),
    lambda registry: sse.event_stream(registry, WANTS, None, raw=True),
    lambda registry: sse.event_stream(registry, [*WANTS, ("d", RULE, NOW)], None, raw=False),
    lambda registry: Iframe(registry, WANTS, None, ["*"]),
]


class Peer:
    def __init__(self, sockets, session, slow, cleanup):
        ours, self.theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096 if slow else 1_000_000)
        self.session, self.sink, self.slow, self.got = session, Socket(sockets, ours), slow, b""
        self.sink.owner = Streaming(self.sink, session)
        cleanup.callback(self.sink.abort)
        cleanup.enter_context(self.theirs)
        session.attach(self.sink, chunked=False)

    def read(self):
        with suppress(BlockingIOError):
            while data := self.theirs.recv(1 << 20, socket.MSG_DONTWAIT):
                self.got += data


async def run(at_once):
    """What each peer got after its greeting, and the deliveries counted."""
    log, sockets = Channel(RULE, 1_766_000_000_000), Sockets(Poller(), 60)
    edge, slot = Edge(log), metrics.DELIVERIES.slots[""]
    with ExitStack() as cleanup:
        peers = [
            Peer(sockets, KINDS[n % len(KINDS)](edge.registry), n % 7 == 6, cleanup) for n in range(CROWD + 6)
        ]
        edge.settle()
        for peer in peers:
            peer.read()
            peer.got = b""
        counted, edge.registry.now = VALUES.own[slot], 12345
        for size in (1, 20_000, 1, 1):
            log.append(b"t\n\n" + b"x" * size)
            edge.ring()
            edge.read(50)
            edge.answer()
            while edge.step(at_once):
                pass
        full = [peer.session.full for peer in peers]
        assert full == [peer.slow for peer in peers]
        assert {peer.session.spoke_at for peer in peers} == {12345}

        def caught_up():
            edge.settle()
            for peer in peers:
                peer.read()
            return not any(p.sink.backlog or p.session.subscribers[0].position != log.head for p in peers)

        await eventually(caught_up, "the slow peers")
        return [peer.got for peer in peers], VALUES.own[slot] - counted


@pytest.fixture
def writes(monkeypatch):
    """How many sinks each write was for."""
    counts = []
    monkeypatch.setattr(
        stream, "write_all", lambda sinks, data: counts.append(len(sinks)) or write_all(sinks, data)
    )
    return counts


async def test_every_kind_of_session_gets_what_it_would_alone(writes):
    got, deliveries = await run(512)
    assert (
        writes[:16] == [14] * 8 + [12] * 8
    )  # four kinds in five share their bytes, then without their slow ones
    writes.clear()
    assert (got, deliveries) == await run(1)
    assert writes[:200] == [1] * 200
    assert deliveries == 4 * len(got)
    assert all(b"x" * 20_000 in each for each in got)


@pytest.fixture
async def crowd():
    """An edge, and WebSockets that have had their greeting."""
    edge, sockets = Edge(Channel(RULE, 1_766_000_000_000)), Sockets(Poller(), 60)
    with ExitStack() as cleanup:
        peers = [Peer(sockets, KINDS[0](edge.registry), False, cleanup) for _ in range(CROWD)]
        edge.settle()
        for peer in peers:
            peer.read()
            peer.got, [peer.subscriber] = b"", peer.session.subscribers
        yield edge, peers


def page_of(start, *jsons):
    steps = [start, *(Position(start.ms, n + 1) for n in range(len(jsons)))]
    return Page(
        start, [Event(*step, b"message", json) for step, json in zip(pairwise(steps), jsons, strict=True)]
    )


async def test_those_who_are_behind_opening_or_full_are_left_out_of_a_crowds_write(crowd):
    edge, peers = crowd
    behind, opening, full, asgi = odd = peers[:4]
    start = behind.subscriber.position
    behind.subscriber.position = Position(start.ms - 1, 0)
    opening.subscriber.live = False
    full.session.full = True
    asgi.session.sink = Mock(write=lambda _: False)  # a sink that is not a socket
    edge.log.publish()
    edge.ring()
    edge.read(50)
    edge.answer()
    edge.step(512)
    message = frame(edge.hub.feeds[b"c"].tail.after[start].json)
    for peer in peers:
        peer.read()
        assert peer.got == (b"" if peer in odd else message)
        assert (peer.subscriber.position == edge.log.head) == (peer not in odd[:3])
    assert asgi.session.full
    BUDGET.release(asgi.session.sink)


async def test_a_page_in_several_pieces_arrives_whole(crowd):
    edge, (peer, *_) = crowd
    page = page_of(peer.subscriber.position, b"1", b"2", b"3")
    page.events[1].large = Large(page.events[1], Meter())
    assert len(page.encoded(peer.session.format)) == 3
    edge.hub.fan_out.start(peer.subscriber, page)
    peer.read()
    assert peer.got == frame(b"1") + frame(b"2") + frame(b"3")


async def test_a_silent_step_moves_a_crowd_and_puts_off_no_heartbeat(crowd):
    edge, (peer, *_) = crowd
    page, spoke_at, edge.registry.now = page_of(peer.subscriber.position, b""), peer.session.spoke_at, 12345
    edge.hub.fan_out.start(peer.subscriber, page)
    peer.read()
    assert (peer.subscriber.position, peer.got, peer.session.spoke_at) == (page.end, b"", spoke_at)


async def test_a_slow_client_at_the_front_does_not_slow_the_rest(crowd, writes):
    edge, (slow, *rest) = crowd
    slow.session.full = True
    for _ in range(2):
        edge.log.publish()
        edge.ring()
        edge.settle()
    assert {peer.subscriber.position for peer in rest} == {edge.log.head}
    assert writes == [len(rest)] * 2


async def test_a_crowd_several_pages_behind_reaches_the_head(crowd):
    edge, peers = crowd
    for full, sizes in [(True, [PAGE_BYTES // 3] * 2), (False, [1])]:
        for peer in peers:
            peer.session.full = full
        for size in sizes:
            edge.log.append(b"t\n\n" + b"x" * size)
        edge.ring()
        edge.settle()
    assert {peer.subscriber.position for peer in peers} == {edge.log.head}


@pytest.mark.parametrize(("size", "served"), [(1, 64), (30_000, 16), (300_000, 2)])
async def test_a_step_serves_fewer_the_larger_the_page(crowd, size, served):
    edge, peers = crowd
    edge.log.append(b"t\n\n" + b"x" * size)
    edge.ring()
    edge.read(50)
    edge.answer()
    edge.step(64)
    assert sum(peer.subscriber.position == edge.log.head for peer in peers) == served


async def test_a_real_crowd_gets_every_message(stack, channel):
    async with AsyncExitStack() as cleanup:
        kinds = islice(cycle(TRANSPORTS), 2 * CROWD)
        crowd = [await cleanup.enter_async_context(kind(stack.edge).subscribe(channel)) for kind in kinds]
        for values in (["one"], ["two", "x" * 100_000, "four"]):
            await stack.publish(channel, values)
            for events in crowd:
                assert [(await events.next()).data for _ in values] == values
