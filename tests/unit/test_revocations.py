"""An edge worker's revocations, and its index of sessions by sender."""

import tracemalloc

from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.sessions.holders import Holders


def grant(sender, issued=0):
    return Grant(2e9, sender, (), (), None, issued=issued)


class Session:
    def __init__(self, holders, credential):
        self.credential = credential
        holders.add(self, credential)


def test_the_latest_revocation_stands_in_whatever_order_they_come():
    revocations = Revocations()
    revocations.learn([("a", 100), ("a", 200), ("a", 150)])
    assert [revocations.cover(grant("a", issued)) for issued in (0, 199.9, 200)] == [True, True, False]
    assert not revocations.cover(grant("b")) and not revocations.cover(grant(None))


def test_many_revocations_take_few_bytes_each():
    revocations, many = Revocations(), [(f"user-{n}", n) for n in range(1, 50_000)]
    tracemalloc.start()
    revocations.learn(many)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 30 * len(many)
    for sender, before in many[::50]:
        assert revocations.cover(grant(sender, before - 1))
        assert not revocations.cover(grant(sender, before)) and not revocations.cover(grant(sender + "x"))


def test_a_revocation_finds_its_senders_older_tokens_once():
    holders = Holders(revocations := Revocations())
    old, also_old, left, _, _ = [
        Session(holders, grant(*each)) for each in [("a",)] * 3 + [("a", 100), ("b",)]
    ]
    holders.add(old, old.credential)  # as at each subscription
    revocations.learn([("a", 100)])
    holders.remove(left, left.credential)
    assert sorted(holders.take_revoked(), key=id) == sorted([old, also_old], key=id)
    assert holders.take_revoked() == []
    opened_since = Session(holders, grant("a"))
    assert holders.take_revoked() == [opened_since]


def test_the_index_keeps_nothing_of_sessions_that_have_left():
    holders = Holders(Revocations())
    for session in [Session(holders, grant(sender)) for sender in ("a", "a", "b", None)] * 2:
        holders.remove(session, session.credential)
    assert holders._by_sender == {}
