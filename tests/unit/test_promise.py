"""Once and in order, or an explicit gap: through any order of appends, losses, slow sinks and late reads."""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import HEAD_GRACE_MS
from tailrace_shared.model.positions import EVERYTHING, NOW, Last
from tests.support.actors import Client, Edge
from tests.support.model import Channel

CLIENTS = st.integers(0, 3)
EDGES = st.integers(0, 1)
STEPS = st.sampled_from(["ring", "peek", "hear", "read", "answer", "fail", "step"])


class Promise(RuleBasedStateMachine):
    """`log` is the newest primary. An older one takes writes for as long as an edge reads it."""

    @initialize(
        keep=st.sampled_from([None, 1, 3]),
        keep_for=st.sampled_from([None, 1000]),
        burst=st.sampled_from([0, 500]),
    )
    def begin(self, keep, keep_for, burst=0):
        self.log = Channel(Rule("*", keep_messages=keep, keep_for=keep_for, burst=burst), 1_766_000_000_000)
        self.log.may_have_forgotten = False
        self.primaries, self.replica = [self.log], self.log.replica()
        self.edges = [self.new_edge(), self.new_edge()]
        self.clients = [Client(self.log, self.primaries) for _ in range(4)]
        for who, edge in enumerate((0, 0, 1)):
            self.connect(who, edge, NOW)
        self.catch_up(0)

    def new_edge(self):
        return Edge(self.log)

    @rule()
    def replicate(self):
        self.replica = self.log.replica()

    @rule(skew=st.sampled_from([0, 0, 3, -3, -700]), followers=st.sets(EDGES))
    def promote(self, skew, followers):
        """The replica lacks all that was stored since it last heard, and has a clock of its own."""
        self.wait(1)
        self.log = self.replica.replica()
        self.log.wait(max(skew + self.primaries[0].now, self.log.since) - self.log.now)
        self.log.may_have_forgotten = True
        self.primaries.append(self.log)
        for edge in followers:
            self.edges[edge].move(self.log)

    @rule(edge=EDGES, back=st.integers(1, 2))
    def find_a_primary(self, edge, back):
        self.edges[edge].move(self.primaries[-back:][0])

    @rule(edge=EDGES, count=st.integers(1, 3))
    def publish_where_an_edge_reads(self, edge, count):
        for _ in range(count):
            self.edges[edge].log.publish()

    @rule(who=CLIENTS, first=EDGES, times=st.integers(2, 4))
    def visit_the_edges_in_turn(self, who, first, times):
        for turn in range(first, first + times):
            self.connect(who, turn % 2, EVERYTHING)
            self.edges[turn % 2].settle()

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
        self.wait(2 * HEAD_GRACE_MS) if what == "days" else getattr(self.log, what)()

    @rule(ms=st.sampled_from([1, 600, 5000, 70_000]))
    def wait(self, ms):
        for log in self.primaries:
            log.wait(ms)
        for edge in self.edges:
            edge.hub.tick()

    @rule(who=CLIENTS, edge=EDGES, start=st.sampled_from([NOW, EVERYTHING, Last(2)]))
    def connect(self, who, edge, start):
        client = self.clients[who]
        client.detach()
        client.attach(self.edges[edge].sessions, [("c", self.log.rule, client.cursor or start)])

    @rule(who=CLIENTS)
    def disconnect(self, who):
        self.clients[who].detach()

    @rule(who=CLIENTS, slow=st.booleans())
    def pace(self, who, slow):
        self.clients[who].pace(slow)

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
            self.edges[edge].log.publish()
            self.work(edge, ["ring", "read", "answer", *["step"] * served])

    @rule(edge=EDGES, times=st.integers(1, 3), served=st.integers(0, 2))
    def publish_to_a_peek(self, edge, times, served):
        for _ in range(times):
            self.wait(1)
            self.edges[edge].log.publish()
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

    def rest(self):
        for edge in range(2):
            self.catch_up(edge)

    def teardown(self):
        """Once all is quiet on one primary, everyone who is connected has everything, and can resume."""
        if not hasattr(self, "clients"):
            return
        for client in self.clients:
            client.pace(False)
        for edge in self.edges:
            if edge.log is not self.log:
                edge.move(self.log)
        self.rest()
        head = self.log.head
        resuming = {}
        for who, client in enumerate(self.clients):
            if client.session is not None:
                assert not client.missing(self.log.past, head.n if head else 0), "it is stuck"
                if client.cursor.n:
                    resuming[client] = client.cursor
                    self.connect(who, who % 2, NOW)
        self.rest()
        for client, cursor in resuming.items():
            assert client.cursor == cursor, "a second gap"
            assert client.greeting["head"] == str(cursor), "it does not learn that it has caught up"


SETTINGS = settings(
    max_examples=300,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TestPromise = Promise.TestCase
TestPromise.settings = SETTINGS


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


def fail_over(world, skew=0):
    """The first edge and its clients have had A, B and C. The second reads a new primary that has only A."""
    world.publish(1, 0)
    world.replicate()
    world.wait(10)
    world.publish(2, 0)
    world.catch_up(0)
    world.promote(skew, [1])
    return world.clients[0]


def test_a_client_that_visits_both_primaries_in_turn_gets_no_id_twice(world):
    client = fail_over(world)
    world.visit_the_edges_in_turn(0, 1, 5)
    assert (len(client.seen), client.gaps) == (3, 5)


def test_what_a_slow_clock_stores_before_a_clients_position_gets_a_gap_of_its_own(world):
    client = fail_over(world, skew=-700)
    world.connect(0, 1, NOW)
    for pause, seen, gaps in [(0, 3, 2), (0, 3, 3), (1000, 4, 3)]:
        world.catch_up(1)
        world.wait(pause)
        world.publish(1, 0)
        world.catch_up(1)
        assert (len(client.seen), client.gaps) == (seen, gaps)


def test_a_client_that_is_ahead_of_its_feed_hears_of_a_loss_that_the_feed_never_saw(world):
    world.publish(1, 0)
    world.catch_up(0)
    world.replicate()
    world.publish(2, 0)
    edge = world.edges[0]
    world.connect(3, 0, Last(1))
    edge.read(50)
    edge.answer()
    edge.hub.step(100)
    world.promote(0, [0])
    world.catch_up(0)
    assert (len(world.clients[3].seen), world.clients[3].gaps) == (1, 1)


def test_an_older_feed_of_an_empty_channel_does_not_take_a_client_back(world):
    world.catch_up(1)
    world.wait(10)
    world.publish(2, 0)
    world.catch_up(0)
    world.promote(0, [])
    edge = world.edges[1]
    edge.log = world.log  # it has heard of nothing
    world.connect(0, 1, NOW)
    edge.settle()
    client = world.clients[0]
    assert client.session.subscribers[0].position == client.cursor > max(client.seen)
