"""Subscriptions, and how they get over every kind of broken connection."""

import itertools

import anyio
import pytest

from tailrace import AsyncClient, Draft, Gap, Message, Refused, Subscribed, TailraceError, Unavailable
from tests.support import API_KEY, free_port, unique
from tests.support.proxies import canned


def messages(events, count):
    """The data of the next messages. A gap fails the test."""
    return [event.data for event in itertools.islice((e for e in events if type(e) is not Subscribed), count)]


def test_subscribed_comes_first_and_then_what_is_published(client, channel):
    values = ["a\r\nb\n\n c\u2028\x85\0😀", 10**30, b"\xff", "x" * 500_000]
    client.publish(channel, "before")
    with client.subscribe(channel) as events:
        for value in values:
            client.publish(channel, value)
        assert isinstance(next(events), Subscribed)
        assert messages(events, len(values)) == values
    assert list(events) == []


def test_where_a_subscription_starts(client, channel):
    other = unique()
    ids = [client.publish(channel, n).id for n in range(4)]
    client.publish(other, 9)
    with client.subscribe(channel, last=2) as events:
        assert messages(events, 2) == [2, 3]
    with client.subscribe(channel, after=ids[0]) as events:
        assert messages(events, 3) == [1, 2, 3]
    with client.subscribe(channel, other, after={other: "0", channel: ids[2]}) as events:
        assert sorted(messages(events, 2)) == [3, 9]


@pytest.mark.parametrize("count", [1, 3])
def test_the_cursor_covers_exactly_what_was_handed_out(client, count):
    channels = [unique() for _ in range(count)]
    client.publish_batch(Draft(channels[n % count], n) for n in range(9))
    seen, cursor = [], "0"
    for _ in range(9):
        with client.subscribe(*channels, after=cursor) as events:
            seen += messages(events, 1)
            cursor = events.cursor
    assert sorted(seen) == list(range(9))


def test_a_gap_is_an_event(client):
    channel = unique("keep3")
    first, *_ = client.publish_batch(Draft(channel, n) for n in range(10))
    with client.subscribe(channel, after=first.id) as events:
        _, gap, message = itertools.islice(events, 3)
    assert isinstance(gap, Gap) and (gap.missed, message.data) == (6, 7)


@pytest.mark.parametrize("count", [1, 2])
def test_it_resumes_through_cuts_and_a_proxys_errors(client, connect, edge_proxy, count):
    channels = [unique() for _ in range(count)]
    seen = []
    with connect(edge=edge_proxy.url, retry_for=0).subscribe(*channels, last=5) as events:
        for turn, faults in enumerate([[canned(502), canned(404)], [canned(200)]]):
            edge_proxy.faults = faults
            edge_proxy.cut()
            client.publish_batch(Draft(channels[n % count], turn * 20 + n) for n in range(20))
            seen += messages(events, 20)
            assert edge_proxy.faults == []
    assert sorted(seen) == list(range(40))


def test_it_replaces_a_connection_that_has_gone_silent(client, connect, edge_proxy, channel):
    with connect(edge=edge_proxy.url).subscribe(channel, max_silence=0.5) as events:
        edge_proxy.silence()
        client.publish(channel, 1)
        assert messages(events, 1) == [1]


def test_it_outlives_a_killed_edge(connect, build_stack, channel):
    stack = build_stack()
    client = connect(edge=stack.edge.url, writer=stack.writer.url, api_key=API_KEY)
    with client.subscribe(channel) as events:
        stack.edge.kill()
        client.publish(channel, "meanwhile")
        stack.edge.launch()
        assert messages(events, 1) == ["meanwhile"]


def test_an_ended_subscription_comes_back_with_a_new_token(client, connect, edge_proxy, channel):
    start = client.publish(channel, 0).id
    client.publish(channel, 1)
    stream = (
        f"id: {start}\n"
        f'data: {{"type":"subscribed","channel":"{channel}","id":"{start}","head":"{start}"}}\n\n'
        'data: {"type":"from the future"}\n\n'
        f'data: {{"type":"unsubscribed","channel":"{channel}","code":"token_expired"}}\n\n'
    )
    edge_proxy.faults = [canned(200, stream.encode(), "text/event-stream")]
    tokens = iter(["first", ""])
    with connect(edge=edge_proxy.url, token=lambda: next(tokens)).subscribe(channel) as events:
        assert messages(events, 1) == [1]
    assert [b"Bearer first" in request for request in edge_proxy.requests] == [True, False]


@pytest.mark.parametrize(
    ("name", "after", "code"),
    [("private:x", None, "unauthorized"), ("unruled", None, "no_rule"), ("open:x", "junk", "bad_cursor")],
)
def test_a_refusal_is_raised_on_entering(client, name, after, code):
    with pytest.raises(Refused, match=code), client.subscribe(name, after=after):
        pytest.fail("subscribed")


def test_a_wrong_address_is_not_retried_for_ever(connect, edge_proxy, channel):
    with pytest.raises(Unavailable):
        next(connect(edge=f"http://127.0.0.1:{free_port()}", retry_for=0.2).subscribe(channel))
    edge_proxy.faults = [canned(200)]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        next(connect(edge=edge_proxy.url).subscribe(channel))


def test_contradictory_starts_are_refused_at_once(client):
    with pytest.raises(ValueError, match="not both"):
        client.subscribe("a", after="0", last=1)
    with pytest.raises(ValueError, match="each channel"):
        client.subscribe("a", "b", after={"a": "0"})
    with pytest.raises(TypeError, match="argument of its own"):
        client.subscribe(["a", "b"])


@pytest.mark.anyio
async def test_a_cancelled_wait_loses_nothing(stack, channel):
    async def no_token():
        return ""

    async with (
        AsyncClient(edge=stack.edge.url, token=no_token) as client,
        client.subscribe(channel) as events,
    ):
        await anext(events)
        with pytest.raises(TimeoutError), anyio.fail_after(0.05):
            await anext(events)
        await stack.publish(channel, [1])
        async for event in events:
            if isinstance(event, Message):
                break
    assert event.data == 1
