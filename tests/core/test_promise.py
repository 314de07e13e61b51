"""Once and in order, or an explicit gap: through any order of appends, losses, slow sinks and late reads."""

import json

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tailrace_edge.hub.hub import Hub
from tailrace_edge.roster import Roster
from tailrace_edge.session import StreamSession
from tailrace_shared.chain import HEAD_GRACE_MS
from tailrace_shared.positions import EVERYTHING, NOW, Last, parse_position
from tailrace_shared.rules import Rule

from .model import Channel

CLIENTS = st.integers(0, 3)
EDGES = st.integers(0, 1)
STEPS = st.sampled_from(["ring", "peek", "hear", "read", "answer", "fail", "step"])


class Lines(StreamSession):
    def farewell(self, code, reason):
        return b""


class Edge:
    """A hub whose reads are made, and whose results arrive, only when the test says."""

    def __init__(self, log):
        self.log = log
        self.due, self.answers, self.heard, self.peeked = {}, [], None, None
        self.hub = Hub(lambda: log.now / 1000, lambda feed: self.due.setdefault(feed), lambda: None, 2**22)
        self.roster = Roster(self.hub, 1000, 25)

    def _changed(self):
        """A ring comes only when the log has changed, so that one which the hub drops is not made up for."""
        self.hear()
        before, self.heard = self.heard, (self.log.head, self.log.since, len(self.log.published))
        return self.heard != before

    def ring(self):
        if self._changed():
            self.hub.rung([b"c"])

    def peek(self):
        """A ring and its peek leave Redis. Reads may overtake them."""
        if self._changed():
            self.peeked = self.log.peek()

    def hear(self):
        newest, self.peeked = self.peeked, None
        taken = bool(newest) and self.hub.offer(b"c", newest)
        if newest is not None and not taken:
            self.hub.rung([b"c"])
        return taken

    def read(self, count, ready=None):
        due, self.due = self.due, {}
        for feed in due:
            if (start := self.hub.begin_read(feed)) is not None:
                self.answers.append((feed, self.log.read(start, count, ready)))

    def answer(self, fails=False):
        answers, self.answers = self.answers, []
        for feed, stretch in answers:
            self.hub.abandon_read(feed) if fails else self.hub.finish_read(feed, stretch)

    def settle(self):
        for _ in range(500):
            self.read(50)
            self.answer()
            if not self.hub.step(512) and not self.due:
                return
        raise AssertionError("the hub never comes to rest")


class Client:
    """A sink that checks each event as it comes against all that was ever published."""

    ending = False

    def __init__(self, log):
        self.log = log
        self.session = self.cursor = None
        self.slow = False
        self.seen = set()
        self.owed_after = None  # every later message must arrive, or be covered by a gap
        self.after_gap = False

    def write(self, data):
        for event in map(json.loads, data.splitlines()):
            getattr(self, f"on_{event['type']}", lambda *_: None)(event, at := parse_position(event["id"]))
            self.cursor = at
        return not self.slow

    def close(self):
        self.session = None

    def on_subscribed(self, _, at):
        assert self.cursor in (None, at)
        if self.cursor is None:
            self.owed_after = at

    def on_message(self, event, at):
        assert self.log.published[event["data"]] == at
        assert all(earlier < at for earlier in self.seen), "repeated or out of order"
        assert self.after_gap or not self.missing(before=at), "a silent loss"
        self.seen.add(at)
        self.owed_after, self.after_gap = at, False

    def on_gap(self, event, at):
        if event["reason"] == "trimmed":
            gone = [p for p in self.log.published if self.cursor < p <= at]
            assert event["missed"] == len(gone) or self.log.withdrawn
            assert not any(entry.id in gone for entry in self.log.messages()), "it skipped a kept message"
        else:
            assert self.log.may_have_forgotten, "a reset, though nothing was lost"
        self.after_gap = True

    def missing(self, before=None):
        later = [p for p in self.log.published if p > self.owed_after and (before is None or p < before)]
        return set(later) - self.log.withdrawn


class Promise(RuleBasedStateMachine):
    @initialize(keep=st.sampled_from([None, 1, 3]), keep_for=st.sampled_from([None, 1000]))
    def begin(self, keep, keep_for):
        self.log = Channel(Rule("*", keep_messages=keep, keep_for=keep_for), 1_766_000_000_000)
        self.log.may_have_forgotten = False
        self.edges = [Edge(self.log), Edge(self.log)]
        self.clients = [Client(self.log) for _ in range(4)]
        for who, edge in enumerate((0, 0, 1)):
            self.connect(who, edge, NOW)
        self.catch_up(0)

    @rule(count=st.integers(1, 5), padding=st.sampled_from([0, 0, 100_000]))
    def publish(self, count, padding):
        for _ in range(count):
            self.log.publish(padding)

    @rule(which=st.integers(0, 10))
    def retract(self, which):
        if messages := self.log.messages():
            self.log.retract(messages[which % len(messages)])

    @rule(what=st.sampled_from(["erase", "flush", "days"]))
    def lose(self, what):
        self.log.may_have_forgotten |= what != "erase"
        self.log.wait(2 * HEAD_GRACE_MS) if what == "days" else getattr(self.log, what)()

    @rule(ms=st.sampled_from([1, 600, 5000, 70_000]))
    def wait(self, ms):
        self.log.wait(ms)
        for edge in self.edges:
            edge.hub.tick()

    @rule(who=CLIENTS, edge=EDGES, start=st.sampled_from([NOW, EVERYTHING, Last(2)]))
    def connect(self, who, edge, start):
        client = self.clients[who]
        self.disconnect(who)
        wants = [("c", self.log.rule, client.cursor or start)]
        client.session = Lines(self.edges[edge].roster, wants, None, lambda event: event.json + b"\n")
        client.session.attach(client)

    @rule(who=CLIENTS)
    def disconnect(self, who):
        client = self.clients[who]
        if client.session is not None:
            client.session.closed()
            client.session = None

    @rule(who=CLIENTS, slow=st.booleans())
    def pace(self, who, slow):
        client = self.clients[who]
        client.slow = slow
        if client.session is not None and client.session.full:
            client.session.writable()

    @rule(edge=EDGES, steps=st.lists(STEPS, max_size=6))
    def work(self, edge, steps):
        edge = self.edges[edge]
        for step in steps:
            match step:
                case "ring" | "peek" | "hear":
                    getattr(edge, step)()
                case "read":
                    edge.read(2)
                case "answer" | "fail":
                    edge.answer(fails=step == "fail")
                case "step":
                    edge.hub.step(1)

    @rule(edge=EDGES, times=st.integers(1, 3), served=st.integers(0, 2))
    def publish_during_a_fan_out(self, edge, times, served):
        for _ in range(times):
            self.log.publish()
            self.work(edge, ["ring", "read", "answer", *["step"] * served])

    @rule(edge=EDGES, times=st.integers(1, 3), served=st.integers(0, 2))
    def publish_to_a_peek(self, edge, times, served):
        for _ in range(times):
            self.log.wait(1)
            self.log.publish()
            self.work(edge, ["peek", "hear", *["step"] * served])

    @rule(edge=EDGES, cuts=st.lists(st.integers(0, 2), min_size=1, max_size=4))
    def wait_for_blobs(self, edge, cuts):
        edge = self.edges[edge]
        for ready in cuts:
            edge.ring()
            edge.read(50, ready)
            edge.answer()
            edge.hub.step(100)

    @rule(edge=EDGES)
    def catch_up(self, edge):
        self.edges[edge].ring()
        self.edges[edge].settle()

    def teardown(self):
        """Once all is quiet, everyone who is connected has everything."""
        for who in range(len(getattr(self, "clients", ()))):
            self.pace(who, False)
        for edge in range(len(getattr(self, "edges", ()))):
            self.catch_up(edge)
        for client in getattr(self, "clients", ()):
            if client.session is not None:
                assert client.after_gap or not client.missing(), "a silent loss at the end"
                assert not client.missing() & {entry.id for entry in self.log.messages()}, "it is stuck"


TestPromise = Promise.TestCase
TestPromise.settings = settings(
    max_examples=300,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def world():
    """Three clients on two edges, and an empty channel that keeps everything."""
    world = Promise()
    world.begin(keep=None, keep_for=None)
    return world


def test_a_gap_that_ends_at_a_retracted_message_is_still_delivered(world):
    world.publish(1, 0)
    world.catch_up(0)
    world.publish(1, 0)
    world.lose("flush")
    world.publish(1, 0)
    world.retract(0)
    world.catch_up(0)
    assert world.clients[0].after_gap


@pytest.mark.parametrize("steps", [["ring"], ["ring", "read"]])
def test_now_is_after_what_an_edge_has_heard_of_and_not_yet_read(world, steps):
    world.publish(1, 0)
    world.work(0, steps)
    world.connect(3, 0, NOW)
    world.catch_up(0)
    assert [len(world.clients[who].seen) for who in (0, 3)] == [1, 0]


def test_a_feed_that_is_taken_up_again_is_not_dropped_as_unused(world):
    world.disconnect(1)
    world.connect(0, 0, NOW)
    world.wait(5000)
    world.publish(1, 0)
    world.catch_up(0)
    assert len(world.clients[0].seen) == 1


def test_a_peek_at_the_next_message_needs_no_read(world):
    edge = world.edges[0]
    for count in (1, 2):
        world.wait(1)
        world.publish(1, 0)
        edge.peek()
        assert edge.hear()
        edge.hub.step(100)
        assert (len(world.clients[0].seen), edge.due) == (count, {})


def test_a_peek_at_what_a_feed_has_needs_no_read(world):
    world.publish(1, 0)
    world.catch_up(0)
    edge = world.edges[0]
    assert edge.hub.offer(b"c", world.log.peek())
    assert not edge.hub.step(100)
    assert (len(world.clients[0].seen), edge.due) == (1, {})


def test_a_peek_at_what_a_feed_has_is_a_ring_while_a_read_may_yet_move_the_feed(world):
    world.publish(1, 0)
    world.catch_up(0)
    edge = world.edges[0]
    edge.hub.rung([b"c"])
    edge.read(50)
    assert not edge.hub.offer(b"c", world.log.peek())


@pytest.mark.parametrize("before", [0, 1])
def test_a_peek_that_skips_a_message_is_not_taken(world, before):
    world.publish(before, 0)
    world.catch_up(0)
    world.wait(1)
    world.publish(2, 0)
    world.work(0, ["peek", "hear"])
    world.catch_up(0)
    assert len(world.clients[0].seen) == before + 2


@pytest.mark.parametrize("meanwhile", ["a read is due", "a read is out", "a replay is due", "a flush"])
def test_a_peek_is_left_to_a_read_when_the_feed_has_more_to_learn(world, meanwhile):
    edge = world.edges[0]
    if meanwhile == "a flush":
        world.lose("flush")
    elif meanwhile == "a replay is due":
        world.connect(3, 0, Last(2))
    else:
        edge.hub.rung([b"c"])
    if meanwhile == "a read is out":
        edge.read(50)
    world.wait(1)
    world.publish(1, 0)
    edge.peek()
    assert not edge.hear()
    world.catch_up(0)
    assert len(world.clients[0].seen) == 1


@pytest.mark.parametrize("steps", [["wait", "peek", "hear"], ["peek", "wait", "hear"]])
def test_a_peek_at_an_expired_message_gives_a_gap(steps):
    world = Promise()
    world.begin(keep=None, keep_for=1000)
    world.publish(1, 0)
    world.wait(1)
    for step in steps:
        world.wait(5000) if step == "wait" else world.work(0, [step])
    world.catch_up(0)
    assert (world.clients[0].seen, world.clients[0].after_gap) == (set(), True)


def test_a_late_peek_does_not_repeat_a_message_that_was_lost_since(world):
    edge = world.edges[0]
    world.wait(1)
    world.publish(1, 0)
    edge.peek()
    edge.hub.rung([b"c"])
    edge.settle()
    world.lose("flush")
    edge.hub.rung([b"c"])
    edge.settle()
    assert not edge.hear()
    assert (len(world.clients[0].seen), world.clients[0].after_gap) == (1, True)
