"""Presence and signals in the Python client, which gives them only to a program that asks."""

import pytest

from tailrace import Member, Message, Presence, Refused, Signal, Subscribed, Unavailable
from tailrace.client.presence import Rosters
from tests.support import API_KEY, unique
from tests.support.lively import LIVELY_RULES, member_token
from tests.support.proxies import LOSE_ANSWER


@pytest.fixture
def stack(watch, shared_stack):
    return watch(shared_stack(config=LIVELY_RULES))


def first(events, wanted):
    return next(event for event in events if wanted(event))


def test_only_a_subscription_that_asks_gets_them_and_its_cursor_stays(connect, client, stack):
    channel = unique("party")
    ann, bob = (connect(edge=stack.edge.url, token=member_token(name)) for name in ("ann", "bob"))
    members = tuple(Member(name, {"name": name}) for name in ("ann", "bob"))
    with ann.subscribe(channel, presence=True, signals=True) as events:
        assert isinstance(next(events), Subscribed)
        cursor = events.cursor
        assert first(events, lambda event: event.count == 1).members == members[:1]
        with bob.subscribe(channel) as plain:
            both = Presence(channel=channel, count=2, members=members)
            assert first(events, lambda event: event.count == 2) == both
            assert client.presence(channel) == ann.presence(channel) == both
            assert connect(edge=stack.edge.url).presence(channel) == Presence(channel=channel, count=2)

            bob.signal(channel, "typing")
            typing = Signal(channel=channel, event="typing", sender="bob", info={"name": "bob"})
            assert first(events, lambda event: isinstance(event, Signal)) == typing
            client.signal(channel, "ring", b"\xff", sender="site", info=[1])
            ring = Signal(channel=channel, event="ring", data=b"\xff", sender="site", info=[1])
            assert first(events, lambda event: isinstance(event, Signal)) == ring
            assert events.cursor == cursor

            client.publish(channel, "after them")
            assert [type(next(plain)) for _ in range(2)] == [Subscribed, Message]


def test_refusals_name_their_cause_and_a_signal_is_tried_once(connect, client, writer_proxy):
    with pytest.raises(Refused, match="not_found"):
        client.presence(unique("open"))
    with pytest.raises(Refused, match="too_large"):
        client.signal(unique("party"), "typing", "x" * 5000)
    writer_proxy.faults = [LOSE_ANSWER]  # a second try would succeed
    with pytest.raises(Unavailable):
        connect(writer=writer_proxy.url, api_key=API_KEY).signal(unique("party"), "typing")


def test_differences_are_applied_to_each_channels_own_list():
    rosters = Rosters()

    def senders(channel, fields):
        members = rosters.read(f'{{"channel": "{channel}", "count": 9{fields}}}').members
        return members and [each.sender for each in members]

    assert senders("a", ', "members": [{"sender": "1"}, {"sender": "2"}]') == ["1", "2"]
    assert senders("b", ', "members": [{"sender": "1"}]') == ["1"]
    assert senders("a", ', "joined": [{"sender": "3"}], "left": ["1"]') == ["2", "3"]
    assert senders("b", ', "joined": [], "left": []') == ["1"]
    assert senders("a", "") is None
