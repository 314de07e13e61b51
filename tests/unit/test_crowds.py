"""A crowd that is served at once gets the same bytes as clients that are served one by one."""

import socket
from contextlib import AsyncExitStack, ExitStack, suppress
from itertools import cycle, islice, pairwise

import pytest

from tailrace_edge.follow.reader import Reader
from tailrace_edge.hub.hub import GATHERED_AT_LEAST
from tailrace_edge.hub.tail import PAGE_BYTES
from tailrace_edge.protocols.v1 import sse
from tailrace_edge.protocols.v1.iframe import Iframe
from tailrace_edge.protocols.v1.websocket import WebSocket
from tailrace_edge.sessions.broadcast import broadcast
from tailrace_edge.sessions.session import StreamSession
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.asgi.sink import PageSink
from tailrace_shared.http.fast.poller import Poller
from tailrace_shared.http.fast.sockets import Socket, Sockets
from tailrace_shared.http.fast.streaming import Streaming
from tailrace_shared.http.websocket.frames import frame
from tailrace_shared.model.counted import Meter
from tailrace_shared.model.events import Event, Large, Page
from tailrace_shared.model.positions import NOW, Position
from tailrace_shared.telemetry import metrics
from tailrace_shared.telemetry.instruments import BOARD
from tests.support import TRANSPORTS, eventually
from tests.support.model import Channel

from .test_promise import Edge

pytestmark = pytest.mark.anyio

RULE = Rule("*", keep_messages=None)
WANTS = [("c", RULE, NOW)]
KINDS = [
    lambda sessions: WebSocket(sessions, WANTS, None, None, ""),
    lambda sessions: sse.event_stream(sessions, WANTS, None, raw=False),
    lambda sessions: sse.event_stream(sessions, WANTS, None, raw=True),
    lambda sessions: sse.event_stream(sessions, [*WANTS, ("d", RULE, NOW)], None, raw=False),
    lambda sessions: Iframe(sessions, WANTS, None, ["*"]),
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
            Peer(sockets, KINDS[n % len(KINDS)](edge.sessions), n % 7 == 6, cleanup)
            for n in range(GATHERED_AT_LEAST + 6)
        ]
        edge.settle()
        for peer in peers:
            peer.read()
            peer.got = b""
        counted, edge.sessions.now = BOARD.own[slot], 12345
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


@pytest.fixture
async def crowd():
    """An edge with the reader's own way of broadcasting, and WebSockets that have had their greeting."""
    edge, sockets = Edge(Channel(RULE, 1_766_000_000_000)), Sockets(Poller(), 60)
    edge.hub._broadcast = Reader(None, None, 0).hub._broadcast
    with ExitStack() as cleanup:
        peers = [Peer(sockets, KINDS[0](edge.sessions), False, cleanup) for _ in range(GATHERED_AT_LEAST)]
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


async def test_only_live_plain_sockets_at_the_position_are_served_in_bulk(crowd):
    _, peers = crowd
    behind, opening, full, quart = odd = peers[:4]
    start = behind.subscriber.position
    behind.subscriber.position = Position(start.ms - 1, 0)
    opening.subscriber.live = False
    full.session.full = True
    quart.session.sink = PageSink(None, 60)
    page = page_of(start, b"1")
    assert broadcast([peer.subscriber for peer in peers], start, page) == [peer.subscriber for peer in odd]
    for peer in peers:
        peer.read()
        assert (peer.got, peer.subscriber.position == page.end) == (
            (b"", False) if peer in odd else (frame(b"1"), True)
        )


async def test_a_page_in_several_pieces_arrives_whole(crowd):
    _, (peer, *_) = crowd
    page = page_of(peer.subscriber.position, b"1", b"2", b"3")
    page.events[1].large = Large(page.events[1], Meter())
    assert len(page.encoded(peer.session.wire)) == 3
    broadcast([peer.subscriber], page.start, page)
    peer.read()
    assert peer.got == frame(b"1") + frame(b"2") + frame(b"3")


async def test_a_silent_step_moves_a_crowd_and_puts_off_no_heartbeat(crowd):
    edge, (peer, *_) = crowd
    page, spoke_at, edge.sessions.now = page_of(peer.subscriber.position, b""), peer.session.spoke_at, 12345
    broadcast([peer.subscriber], page.start, page)
    peer.read()
    assert (peer.subscriber.position, peer.got, peer.session.spoke_at) == (page.end, b"", spoke_at)


async def test_a_slow_client_at_the_front_does_not_slow_the_rest(crowd, monkeypatch):
    edge, (slow, *rest) = crowd
    slow.session.full = True
    monkeypatch.delattr(StreamSession, "deliver")  # so that only `broadcast` can serve them
    for _ in range(2):
        edge.log.publish()
        edge.ring()
        edge.settle()
    assert {peer.subscriber.position for peer in rest} == {edge.log.head}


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
    edge.hub.step(64)
    assert sum(peer.subscriber.position == edge.log.head for peer in peers) == served


async def test_a_real_crowd_gets_every_message(stack, channel):
    async with AsyncExitStack() as cleanup:
        kinds = islice(cycle(TRANSPORTS), 2 * GATHERED_AT_LEAST)
        crowd = [await cleanup.enter_async_context(kind(stack.edge).subscribe(channel)) for kind in kinds]
        for values in (["one"], ["two", "x" * 100_000, "four"]):
            await stack.publish(channel, values)
            for events in crowd:
                assert [(await events.next()).data for _ in values] == values
