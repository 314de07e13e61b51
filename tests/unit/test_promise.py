"""Once and in order, or an explicit gap: through any order of appends, losses, slow sinks and late reads."""

import pytest

from tailrace_edge.follow.schedule import NOTICE_MS
from tailrace_shared.model.positions import NOW, Last
from tests.support.promise import SETTINGS, Promise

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


def test_a_message_that_is_read_together_with_its_edit_stays_in_the_tail(world):
    world.disconnect(0)
    world.publish(1, 0)
    world.edit(0, 1, 0)
    world.publish(1, 0)
    world.catch_up(0)
    world.connect(0, 0, NOW)
    first, edit, second = world.log.published
    assert world.clients[0].thread == {first: edit, second: second}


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


def test_a_notice_of_the_next_message_needs_no_read(world):
    edge = world.edges[0]
    for count in (1, 2):
        world.wait(1)
        world.publish(1, 0)
        edge.notice()
        assert edge.hear()
        edge.step(100)
        assert (len(world.clients[0].seen), edge.due) == (count, {})


def test_a_notice_of_what_a_feed_has_needs_no_read(world):
    world.publish(1, 0)
    world.catch_up(0)
    edge = world.edges[0]
    assert edge.offer(world.log.notice())
    assert not edge.step(100)
    assert (len(world.clients[0].seen), edge.due) == (1, {})


def test_a_notice_of_what_a_feed_has_is_a_ring_while_a_read_may_yet_move_the_feed(world):
    world.publish(1, 0)
    world.catch_up(0)
    edge = world.edges[0]
    edge.recheck()
    edge.read(50)
    assert not edge.offer(world.log.notice())


@pytest.mark.parametrize("before", [0, 1])
def test_a_notice_that_skips_a_message_is_not_taken(world, before):
    world.publish(before, 0)
    world.catch_up(0)
    world.wait(1)
    world.publish(2, 0)
    world.work(0, ["notice", "hear"])
    world.catch_up(0)
    assert len(world.clients[0].seen) == before + 2


@pytest.mark.parametrize("meanwhile", ["a read is due", "a read is out", "a replay is due", "a flush"])
def test_a_notice_is_left_to_a_read_when_the_feed_has_more_to_learn(world, meanwhile):
    edge = world.edges[0]
    if meanwhile == "a flush":
        world.lose("flush")
    elif meanwhile == "a replay is due":
        world.connect(3, 0, Last(2))
    else:
        edge.recheck()
    if meanwhile == "a read is out":
        edge.read(50)
    world.wait(1)
    world.publish(1, 0)
    edge.notice()
    assert not edge.hear()
    world.catch_up(0)
    assert len(world.clients[0].seen) == 1


@pytest.mark.parametrize("steps", [["wait", "notice", "hear"], ["notice", "wait", "hear"]])
def test_a_notice_of_an_expired_message_gives_a_gap(steps):
    world = Promise()
    world.begin(keep=None, keep_for=1000)
    world.publish(1, 0)
    world.wait(1)
    for step in steps:
        world.wait(5000) if step == "wait" else world.work(0, [step])
    world.catch_up(0)
    assert (world.clients[0].seen, world.clients[0].after_gap) == (set(), True)


def test_a_notice_that_has_waited_does_not_bring_what_was_retracted_since(world):
    edge = world.edges[0]
    world.wait(1)
    world.publish(1, 0)
    edge.notice()
    world.log.retract(world.log.entries[-1].id)
    world.wait(NOTICE_MS + 1)
    assert not edge.hear()
    world.catch_up(0)
    assert not world.clients[0].seen


def test_a_late_notice_does_not_repeat_a_message_that_was_lost_since(world):
    edge = world.edges[0]
    world.wait(1)
    world.publish(1, 0)
    edge.notice()
    edge.recheck()
    edge.settle()
    world.lose("flush")
    edge.recheck()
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
    edge.step(100)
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
