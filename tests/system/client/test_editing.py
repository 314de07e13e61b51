"""Editing, one message by ID, and counts, as a backend and as an author."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace import Edited, Gap, Message, Refused, Subscribed, TailraceError, sign_token
from tests.support import API_KEY, TOKEN_SECRET, unique, wait_until
from tests.support.proxies import LOSE_ANSWER, canned


@pytest.fixture
def visitor(connect, stack):
    def visit(sub, **grants):
        return connect(edge=stack.edge.url, token=sign_token(TOKEN_SECRET, sub=sub, **grants))

    return visit


@pytest.mark.parametrize("data", [{"n": 10**30}, "é\u2028", b"\xff\0"], ids=["json", "text", "bytes"])
def test_an_edit_reaches_subscribers_and_history(client, channel, data):
    labels = {"event": "comment", "sender": "u17", "info": {"name": "Jade & Égret"}}
    id = client.publish(channel, "tpyo", **labels).id
    with client.subscribe(channel) as events:
        edit = client.edit(channel, id, data)
        assert isinstance(next(events), Subscribed)
        assert next(events) == Edited(channel=channel, id=edit.id, target=id, data=data)
    now = Message(channel=channel, id=id, data=data, edited=edit.id, **labels)
    assert client.message(channel, id) == now
    assert client.history(channel).messages == [now]


def test_a_program_that_knows_no_edits_sees_each_message_once(client, channel):
    seen = []
    with client.subscribe(channel) as events:
        client.edit(channel, client.publish(channel, "first").id, "edited")
        last = client.publish(channel, "last").id
        for event in events:
            match event:
                case Message():
                    seen.append(event.id)
                case Gap():
                    seen.append("gap")
            if event.id == last:
                break
    assert seen == [message.id for message in client.history(channel).messages]


def test_an_edit_that_is_retried_does_not_undo_a_later_one(connect, writer_proxy, client, channel):
    id = client.publish(channel, "first").id
    writer_proxy.faults = [LOSE_ANSWER, *[canned(502)] * 1000]
    with ThreadPoolExecutor() as pool:
        editing = pool.submit(connect(writer=writer_proxy.url, api_key=API_KEY).edit, channel, id, "second")
        second = wait_until(lambda: client.message(channel, id).edited, "the first attempt")
        client.edit(channel, id, "third")
        writer_proxy.faults = []
        assert editing.result().id == second
    assert client.message(channel, id).data == "third"


def test_what_is_gone_cannot_be_read_or_edited(client, channel):
    id = client.publish(channel, "rude").id
    client.retract(channel, id)
    with pytest.raises(Refused, match="not_found"):
        client.message(channel, id)
    with pytest.raises(Refused, match="not_found"):
        client.edit(channel, id, "polite")


def test_another_message_does_not_pass_for_the_one_asked_for(connect, writer_proxy):
    page = b'{"messages":[{"type":"message","channel":"a","id":"5-2","data":1}],"cursor":"5-2"}'
    writer_proxy.faults = [canned(200, page, "application/json")]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        connect(writer=writer_proxy.url, api_key=API_KEY).message("a", "5-1")


def test_an_author_edits_and_retracts_and_a_moderator_retracts(visitor):
    thread = unique("thread")
    author, other = visitor("u1", publish=thread), visitor("u2", publish=thread)
    first, second = (author.publish(thread, text).id for text in ("one", "two"))
    author.edit(thread, first, "One")
    assert other.message(thread, first).data == "One"
    with pytest.raises(Refused, match="forbidden"):
        other.edit(thread, first, "mine")
    with pytest.raises(Refused, match="forbidden"):
        other.retract(thread, first)
    author.retract(thread, first)
    assert other.counts(thread) == {thread: 1}
    visitor("u3", moderate="thread:*").retract(thread, second)
    assert other.counts(thread) == {thread: 0}


def test_counts_take_any_number_of_channels(client):
    names = [unique() for _ in range(201)]
    for name in names[0], names[0], names[100], names[200]:
        client.publish(name, 1)
    counts = client.counts(*names, names[0])
    assert list(counts) == names
    assert {name: n for name, n in counts.items() if n} == {names[0]: 2, names[100]: 1, names[200]: 1}
    assert client.counts() == {}
    with pytest.raises(TypeError, match="argument of its own"):
        client.counts(names)
