"""The same promise for an audience that is served in bulk, over real sockets."""

import asyncio
import json
import socket
from collections import Counter
from contextlib import closing, suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from tailrace_edge.hub.fan_out import CROWD
from tailrace_edge.protocols.v1.sse import event_stream
from tailrace_edge.sessions import stream
from tailrace_shared.http.broadcast import write_all
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tailrace_shared.http.serving.streaming import Streaming
from tailrace_shared.model.positions import NOW
from tests.support.actors import Client
from tests.support.promise import EDGES, SETTINGS, Promise

PEERS = CROWD + 8
SOME = st.sampled_from([slice(0, 2), slice(1, None, 12), slice(-3, None), slice(None)])


class Peer(Client):
    """The far end of an event stream on the fast lane. While it is slow it does not read."""

    def __init__(self, world):
        super().__init__(world.log, world.primaries)
        self._sockets, self._rest = world.sockets, b""

    def attach(self, registry, wants):
        ours, self._theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        self.session, self._sink = event_stream(registry, wants, None, raw=False), Socket(self._sockets, ours)
        self._sink.owner = Streaming(self._sink, self.session)
        self.session.attach(self._sink, chunked=False)

    def detach(self):
        """What it has not read is lost with the connection."""
        if self.session is not None:
            self._sink.abort()
            self._theirs.close()
            self.session, self._rest = None, b""

    def pace(self, slow):
        self.slow = slow

    def read(self):
        """Returns whether anything came."""
        if self.session is None or self.slow:
            return False
        data = b""
        with suppress(BlockingIOError):
            while more := self._theirs.recv(1 << 20, socket.MSG_DONTWAIT):
                data += more
                self._sink.writable()
        *blocks, self._rest = (self._rest + data).split(b"\n\n")
        for block in blocks:
            self.take(json.loads(block.partition(b"data: ")[2]))
        if self._sink.ending:  # the edge has sent it away
            self.detach()
        return bool(data)


class Crowd(Promise):
    # These would take the crowd's steps.
    come_anew = come_anew_by_time = publish_with_an_event_id = return_to_a_changed_tail = None

    def __init__(self, sockets):
        super().__init__()
        self.sockets, self.peers = sockets, []

    @initialize(keep=st.sampled_from([None, 3]), burst=st.sampled_from([0, 500]))
    def begin(self, keep, burst):
        super().begin(keep, None, burst)
        self.peers = [Peer(self) for _ in range(PEERS)]
        self.clients += self.peers
        self.reconnect(slice(None), 0)

    @rule(some=SOME, edge=EDGES)
    def reconnect(self, some, edge):
        for who in range(len(self.clients))[-PEERS:][some]:
            self.connect(who, edge, NOW)

    @rule(some=SOME, slow=st.booleans())
    def pace_some(self, some, slow):
        for peer in self.peers[some]:
            peer.pace(slow)

    @rule(count=st.integers(1, 3), padding=st.sampled_from([0, 9000]))
    def publish(self, count, padding):
        super().publish(count, padding)

    @rule(edge=EDGES, times=st.integers(1, 3), padding=st.sampled_from([0, 0, 6000]), finish=st.booleans())
    def publish_to_the_crowd(self, edge, times, padding, finish):
        """Unless it is to finish, each message finds the last one's fan-out just past its first slice."""
        edge = self.edges[edge]
        for _ in range(times):
            edge.log.publish(padding)
            edge.ring()
            edge.read(50)
            edge.answer()
            edge.step(512 if finish else CROWD)
            self.read()

    @rule(which=st.integers(0, 2))
    def edit_while_some_are_full(self, which):
        self.reconnect(slice(None), 0)
        self.pace_some(slice(None), False)
        self.pace_some(slice(0, 2), True)
        self.publish_to_the_crowd(0, 3, 6000, True)
        self.edit(which, 2, 0)

    @rule()
    def read(self):
        for peer in self.peers:
            peer.read()

    def rest(self):
        super().rest()
        while sum(peer.read() for peer in self.peers):
            super().rest()

    def teardown(self):
        try:
            super().teardown()
        finally:
            for peer in self.peers:
                peer.detach()


def test_the_promise_holds_for_a_crowd(monkeypatch):
    async def new_sockets():
        return Sockets(Poller(), 60)

    def counted(sinks, data):
        full = write_all(sinks, data)
        if len(sinks) > CROWD // 2:
            reached["a crowd"] += 1
            reached["a crowd of which some are full"] += 0 < len(full) < len(sinks)
        reached["one who was left behind"] += len(sinks) == 1 and isinstance(sinks[0], Socket)
        return full

    reached = Counter()
    monkeypatch.setattr(stream, "write_all", counted)
    # Shrinking a crowd's failure would take minutes.
    with closing(asyncio.new_event_loop()) as loop:
        sockets = loop.run_until_complete(new_sockets())
        run_state_machine_as_test(
            lambda: Crowd(sockets),
            settings=settings(SETTINGS, max_examples=30, phases=[Phase.generate]),
        )
    assert len(reached) == 3
    assert min(reached.values()) > 0, reached
