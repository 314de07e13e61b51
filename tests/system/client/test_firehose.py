"""Following the firehose, and going on after a stop or a fault."""

from itertools import islice

import anyio
import pytest

from tailrace import (
    AsyncClient,
    Deleted,
    Draft,
    Edited,
    Gap,
    Message,
    Refused,
    Retracted,
    TailraceError,
    Unavailable,
)
from tests.support import API_KEY, free_port, unique
from tests.support.proxies import LOSE_ANSWER, canned


@pytest.fixture
def thread():
    return unique("thread")


def data(events, count):
    return [event.data for event in islice(events, count)]


def test_it_starts_now_and_has_every_kind_of_event(client, thread):
    client.publish(thread, "before")
    with client.firehose(match=thread) as events:
        start = events.cursor
        client.publish(unique("thread"), "elsewhere")
        id = client.publish(thread, "text").id
        heard = [next(events)]
        client.edit(thread, id, "Text")
        heard.append(next(events))
        client.retract(thread, id)
        heard.append(next(events))
        client.erase(thread)
        heard.append(next(events))
    assert [type(event) for event in heard] == [Message, Edited, Retracted, Deleted]
    assert [event.data for event in heard[:2]] == ["text", "Text"]
    assert start and start != events.cursor
    assert list(events) == []


def test_the_cursor_never_passes_an_event_that_was_not_handed_out(client, thread):
    start = client.firehose_page().cursor
    client.publish_batch(Draft(thread, n) for n in range(6))
    with client.firehose(after=start, match=thread, limit=3) as events:
        assert data(events, 4) == [0, 1, 2, 3]
    with client.firehose(after=events.cursor, match=thread, limit=3) as events:
        assert data(events, 3) == [3, 4, 5]
    assert client.firehose_page(after=events.cursor, match=thread).events == []


def test_it_goes_on_through_lost_answers_and_a_proxys_errors(client, connect, writer_proxy, thread):
    with connect(writer=writer_proxy.url, api_key=API_KEY, retry_for=0).firehose(match=thread) as events:
        for n, faults in enumerate([[LOSE_ANSWER, canned(404)], [canned(200)]]):
            writer_proxy.faults = faults
            writer_proxy.cut()
            client.publish(thread, n)
            assert data(events, 1) == [n]
            assert writer_proxy.faults == []


def test_a_gap_may_have_no_channel(connect, build_stack, thread):
    stack = build_stack(edges=0)
    client = connect(writer=stack.writer.url, api_key=API_KEY)
    with client.firehose() as events:
        client.publish(thread, 1)
        assert data(events, 1) == [1]
        stack.redis.call("FLUSHALL")
        assert next(events) == Gap(channel=None, id=None, reason="reset")


def test_a_type_that_a_later_server_adds_is_left_out(connect, writer_proxy):
    body = b'{"events":[{"type":"invented"},{"type":"deleted","channel":"a","id":"1-1"}],"cursor":"c"}'
    writer_proxy.faults = [canned(200, body, "application/json")]
    page = connect(writer=writer_proxy.url, api_key=API_KEY).firehose_page(after="0")
    assert page.events == [Deleted(channel="a", id="1-1")]


def test_a_page_is_waited_for_beyond_the_clients_timeout(connect, client, stack, thread):
    hasty = connect(writer=stack.writer.url, api_key=API_KEY, timeout=1)
    start = client.firehose_page().cursor
    assert hasty.firehose_page(after=start, match=thread, timeout=1.2).events == []


def test_a_mistake_is_raised_on_entering(connect, client, stack, writer_proxy):
    with pytest.raises(Refused, match="bad_cursor"), client.firehose(after="junk"):
        pytest.fail("entered")
    with pytest.raises(ValueError, match="needs a writer"):
        connect(edge=stack.edge.url).firehose()
    with pytest.raises(Unavailable):
        next(connect(writer=f"http://127.0.0.1:{free_port()}", api_key=API_KEY, retry_for=0).firehose())
    writer_proxy.faults = [canned(200)]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        next(connect(writer=writer_proxy.url, api_key=API_KEY).firehose())


@pytest.mark.anyio
async def test_a_cancelled_wait_loses_nothing(stack, thread):
    async with (
        AsyncClient(writer=stack.writer.url, api_key=API_KEY) as client,
        client.firehose(match=thread) as events,
    ):
        with pytest.raises(TimeoutError), anyio.fail_after(0.05):
            await anext(events)
        await stack.publish(thread, [1])
        assert (await anext(events)).data == 1
