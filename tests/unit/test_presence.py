"""The parts of presence that do no I/O, against plain models."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.hub.feed import Feed, Subscriber
from tailrace_edge.sessions.presence.roster import LINGER_SECONDS, Roster, Seat
from tailrace_edge.sessions.presence.seating import Seating
from tailrace_edge.sessions.presence.visits import Visit
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.rules import Rule
from tailrace_shared.model import presence
from tailrace_shared.model.positions import NOW
from tailrace_shared.model.problems import SetupError
from tests.support.rooms import applied
from tests.support.seeded import seeded

SENDERS = st.sampled_from(["a", "b", 'c","info":', "d,", "é\\"])
LISTS = st.lists(st.tuples(SENDERS, st.sampled_from([None, 1, {"info": 2}])), unique_by=lambda each: each[0])
STEPS = st.one_of(
    st.tuples(st.just("join"), st.sampled_from("xy"), st.sampled_from(["", "a", "b"]), st.booleans()),
    st.tuples(st.just("leave"), st.integers(0, 20)),
    st.tuples(st.just("sample"), st.sampled_from([1, 1, 3, 6])),
)


def state(members):
    parts = [(json.dumps(sender).encode(), info and json.dumps(info).encode()) for sender, info in members]
    return presence.State(len(members), tuple(presence.entry(*each) for each in parts))


@seeded(300)
@given(LISTS, LISTS)
def test_a_change_turns_the_old_list_into_the_new(old, new):
    before, after = (json.loads(presence.whole(b'"r"', state(each), True))["members"] for each in (old, new))
    event = json.loads(presence.change(b'"r"', state(old), state(new)))
    assert (applied(before, event), event["count"]) == (after, len(new))
    assert not set(event.get("left", ())) & {sender for sender, _ in new}
    assert "joined" in event or old != new[: len(old)]


@seeded(300)
@given(st.lists(STEPS, max_size=40))
def test_the_differences_add_up_to_those_who_are_here_or_have_just_left(steps):
    roster, now, stored, here, left = Roster(), 0, {}, [], []
    for name, *values in [*steps, ("sample", 1), *[("leave", 0)] * 40, ("sample", LINGER_SECONDS)]:
        if name == "join":
            who = object()
            here.append((who, roster.join(values[0], who, Seat(*values[1:])), *values))
        elif name == "leave" and here:
            who, room, *seat = here.pop(values[0] % len(here))
            roster.leave(room, who, now)
            left.append((now, *seat))
        elif name == "sample":
            now += values[0]
            stored = {key: value for key, value in (stored | roster.sample(now)).items() if value}
            seats = [each[2:] for each in here]
            wanted = {(room, ""): sum(each[:2] == (room, "") for each in seats) for room in "xy"}
            wanted = {key: str(count) for key, count in wanted.items() if count}
            seats += [each[1:] for each in left if each[0] + LINGER_SECONDS > now]
            for room, sender, covered in sorted(seat for seat in seats if seat[1]):
                wanted[room, sender] = f'{{"sender":"{sender}"}}' if covered else "-"
            assert stored == wanted == roster.everything()
    assert (stored, roster.rooms, roster.unread) == ({}, {}, {})


@seeded(200)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=2, max_size=20))
def test_an_anonymous_poller_is_counted_once_however_it_moves(polls):
    """Each poll goes to one of three workers, and lasts for some samples."""
    workers, counts, mark = [Seating(Revocations()) for _ in range(3)], [0, 0, 0], "0.0.0"

    def sample():
        for number, worker in enumerate(workers):
            counts[number] = int(worker.sample(worker.sampled_at + 1).get(("r", ""), counts[number]) or 0)
        assert sum(counts) == 1

    for number, samples in polls:
        feed = Feed("r", b"r", b'"r"', Rule("r", presence="count"))
        feed.subscribers[subscriber := Subscriber(None, feed, NOW)] = None
        visit = Visit(workers[number], [subscriber], mark, ())
        visit.begin(None, lambda: None, waits=True)
        for _ in range(samples):
            sample()
        mark = visit.end()[1:]
        workers[number].release([subscriber])
    if polls[-1][1] == 0:  # no sample has seen the last poll
        sample()


@pytest.mark.parametrize(
    ("rule", "hook", "error"),
    [
        ('presence = "everyone"', "", "members"),
        ("firehose = true", "occupancy = true", "no rule for its channels has presence"),
        ('presence = "count"', "", "would never be called"),
    ],
)
def test_a_config_that_cannot_work_is_refused(rule, hook, error):
    text = f'[[channels]]\nmatch = "*"\n{rule}\n[[webhooks]]\nname = "a"\nurl = "http://a.example"\n{hook}'
    with pytest.raises(SetupError, match=error):
        parse_config(text)
