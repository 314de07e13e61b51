"""A state machine of two edges, their clients and their primaries, which checks the promise at each event."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import HEAD_GRACE_MS
from tailrace_shared.model.positions import EVERYTHING, NOW, AfterEventId, Last, Oldest, Since

from .actors import Client, Edge
from .model import Channel, is_message

CLIENTS = st.integers(0, 3)
EDGES = st.integers(0, 1)
STEPS = st.sampled_from(["ring", "notice", "hear", "read", "answer", "fail", "step"])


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
        self.edges = [Edge(self.log), Edge(self.log)]
        self.clients = [Client(self.log, self.primaries) for _ in range(4)]
        for who, edge in enumerate((0, 0, 1)):
            self.connect(who, edge, NOW)
        self.catch_up(0)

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
        if targets := self.targets():
            self.log.retract(targets[which % len(targets)])

    @rule(which=st.integers(0, 10), times=st.integers(1, 3), edge=st.sampled_from([None, 0, 1]))
    def edit(self, which, times, edge):
        """With `edge`, that edge reads each edit before the next one supersedes it."""
        for _ in range(times if (targets := self.targets()) else 0):
            if self.log.edit(targets[which % len(targets)]):
                self.log.trim()
            if edge is not None:
                self.catch_up(edge)

    @rule(edge=EDGES, which=st.integers(0, 2), changes=st.lists(st.booleans(), min_size=1, max_size=3))
    def return_to_a_changed_tail(self, edge, which, changes):
        """The third client is away while an edge reads messages, and then edits and retractions of one."""
        self.disconnect(2)
        self.publish(3, 0)
        self.catch_up(edge)
        for retracts in changes:
            self.retract(which) if retracts else self.edit(which, 1, None)
            self.catch_up(edge)
        self.connect(2, edge, NOW)

    def targets(self):
        """The messages that are shown, newest first, and then two that are hidden, trimmed or retracted."""
        shown = [entry.id for entry in reversed(self.log.messages())]
        return shown + [each.id for each in self.log.past if is_message(each) and each.id not in shown][-2:]

    @rule(what=st.sampled_from(["erase", "flush", "days"]))
    def lose(self, what):
        self.log.may_have_forgotten |= what != "erase"
        self.wait(2 * HEAD_GRACE_MS) if what == "days" else getattr(self.log, what)()

    @rule(ms=st.sampled_from([1, 600, 5000, 70_000]))
    def wait(self, ms):
        for log in self.primaries:
            log.wait(ms)
        for edge in self.edges:
            edge.tick()

    @rule(who=CLIENTS, edge=EDGES, start=st.sampled_from([NOW, EVERYTHING, Last(2)]))
    def connect(self, who, edge, start):
        client = self.clients[who]
        client.detach()
        client.attach(self.edges[edge].registry, [("c", self.log.rule, client.cursor or start)])

    @rule(
        edge=EDGES,
        agos=st.lists(st.sampled_from([-5000, 0, 1, 2, 601, 5001, 10**13]), min_size=1, max_size=3),
    )
    def come_anew_by_time(self, edge, agos):
        for who, ago in enumerate(agos):
            self.come_anew(who, edge, Since(self.log.now - ago))

    @rule(who=CLIENTS, edge=EDGES, start=st.sampled_from([Oldest(2), AfterEventId("a")]))
    def come_anew(self, who, edge, start):
        self.clients[who].detach()
        self.clients[who] = Client(self.log, self.primaries)
        self.connect(who, edge, start)

    @rule()
    def publish_with_an_event_id(self):
        self.log.publish(event_id="a")

    @invariant()
    def no_watermark_passes_what_is_owed(self):
        """Two primaries have two clocks, and a time cannot tell them apart."""
        for client in self.clients[:4] if len(self.primaries) == 1 else ():
            client.check_watermark()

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
                case "ring" | "notice" | "hear":
                    getattr(edge, step)()
                case "read":
                    edge.read(2)
                case "answer" | "fail":
                    edge.answer(fails=step == "fail")
                case "step":
                    edge.step(1)

    @rule(edge=EDGES, times=st.integers(1, 3), served=st.integers(0, 2))
    def publish_during_a_fan_out(self, edge, times, served):
        for _ in range(times):
            self.edges[edge].log.publish()
            self.work(edge, ["ring", "read", "answer", *["step"] * served])

    @rule(edge=EDGES, times=st.integers(1, 3), served=st.integers(0, 2))
    def publish_to_a_notice(self, edge, times, served):
        for _ in range(times):
            self.wait(1)
            self.edges[edge].log.publish()
            self.work(edge, ["notice", "hear", *["step"] * served])

    @rule(edge=EDGES, cuts=st.lists(st.integers(0, 2), min_size=1, max_size=4))
    def wait_for_blobs(self, edge, cuts):
        edge = self.edges[edge]
        for ready in cuts:
            edge.ring()
            edge.read(50, ready)
            edge.answer()
            edge.step(100)

    @rule(asleep=st.booleans())
    def sleep_or_wake(self, asleep):
        self.log.slept_at = self.log.head if asleep else None

    @rule(who=CLIENTS, edge=EDGES, start=st.sampled_from([NOW, EVERYTHING, Last(2)]), times=st.integers(1, 3))
    def come_while_the_store_is_away(self, who, edge, start, times):
        self.sleep_or_wake(True)
        self.connect(who, edge, start)
        for _ in range(times):
            self.edges[edge].read_without_the_store(50)
            self.work(edge, ["answer", "step"])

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
                client.check_thread()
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
