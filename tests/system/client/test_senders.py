"""Bans, locks, revocations, and a sender's messages."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tailrace import Client, Draft, Refused, Subscribed, TailraceError, Unavailable, sign_token
from tests.support import API_KEY, TOKEN_SECRET, unique
from tests.support.proxies import canned

NDJSON = "application/x-ndjson"
PROGRESS = b'{"retracted":3,"channels":1}\n'
MESSAGE = b'{"type":"message","channel":"a","id":"1-1","data":1}\n'
FAILURE = b'{"error":{"code":"unavailable","detail":"Redis is away","status":503}}\n'


@pytest.fixture
def sender():
    return unique("../é //?&")


@pytest.fixture
def poster(connect, stack, sender):
    return connect(edge=stack.edge.url, token=sign_token(TOKEN_SECRET, sub=sender, publish="*"))


def test_a_ban_refuses_posts_with_its_reason_until_it_is_lifted(client, poster, sender):
    thread = unique("thread")
    assert client.ban_info(sender) is None
    client.ban(sender, match="thread:*", reason="Spam")
    ban = client.ban_info(sender)
    assert (ban.sender, ban.match, ban.reason, ban.until) == (sender, "thread:*", "Spam", None)
    assert ban in client.bans()
    with pytest.raises(Refused) as refused:
        poster.publish(thread, "buy")
    assert (refused.value.code, refused.value.detail) == ("banned", "Spam")
    client.unban(sender)
    client.unban(sender)
    poster.publish(thread, "sorry")
    assert client.ban_info(sender) is None


def test_a_duration_is_text_or_seconds_or_a_timedelta(client, sender):
    for duration in "1h", 3600, timedelta(hours=1):
        client.ban(sender, duration=duration)
        ban = client.ban_info(sender)
        assert ban.until - ban.since == timedelta(hours=1)
    with pytest.raises(ValueError, match="above 0"):
        client.ban(sender, duration=0)


def test_the_list_of_bans_has_every_page(client, monkeypatch):
    monkeypatch.setattr("tailrace.client.senders.LARGEST_PAGE", 2)
    names = [unique("u") for _ in range(5)]
    for name in names:
        client.ban(name)
    assert [ban.sender for ban in client.bans() if ban.sender in names] == names[::-1]


def test_a_lock_refuses_clients_and_not_the_backend(client, poster):
    thread = unique("thread")
    client.lock(thread)
    assert client.is_locked(thread)
    with pytest.raises(Refused, match="locked"):
        poster.publish(thread, "late")
    client.publish(thread, "This thread is closed.")
    client.unlock(thread)
    assert not client.is_locked(thread)
    poster.publish(thread, "again")


def test_a_revoked_token_ends_its_subscription(connect, client, stack, sender):
    room = unique("room")
    reader = connect(edge=stack.edge.url, token=sign_token(TOKEN_SECRET, sub=sender, subscribe=room))
    with reader.subscribe(room) as events:
        client.revoke(sender)
        with pytest.raises(Refused, match="token_revoked"):
            list(events)


def test_a_subscription_goes_on_if_its_site_signs_a_new_token(connect, stack, sender):
    room = unique("room")
    reader = connect(edge=stack.edge.url, token=lambda: sign_token(TOKEN_SECRET, sub=sender, subscribe=room))
    with (
        Client(writer=stack.writer.url, api_key=API_KEY) as backend,
        reader.subscribe(room) as events,
        ThreadPoolExecutor() as pool,
    ):
        assert isinstance(next(events), Subscribed)
        revoking = pool.submit(backend.revoke, sender)  # so that the reader is told before the second is over
        assert isinstance(next(events), Subscribed)
        revoking.result()
        backend.publish(room, "after")
        assert next(events).data == "after"


def test_a_senders_messages_are_listed_and_retracted(client, sender):
    thread, other = unique("thread"), unique()
    client.publish_batch(Draft(thread, n, sender=sender if n % 2 else "u2") for n in range(6))
    client.publish(other, "x" * 200_000, sender=sender)
    assert [message.data for message in client.iter_messages(sender, match=thread, since="1d")] == [1, 3, 5]
    reported = []
    assert client.retract_all(sender, match=thread, since=86400, progress=reported.append) == 3
    assert reported[-1] == 3
    assert [message.data for message in client.history(thread).messages] == [0, 2, 4]
    assert [message.data for message in client.iter_messages(sender, match=other)] == ["x" * 200_000]
    assert client.retract_all(sender, match=thread) == 0


@pytest.mark.parametrize("options", [{"sender": ""}, {"sender": None}, {"match": ""}, {"since": ""}])
def test_an_unset_variable_does_not_widen_a_removal(client, options):
    with pytest.raises(ValueError, match="empty"):
        client.retract_all(**{"sender": "nobody"} | options)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (PROGRESS, "last line"),
        (PROGRESS + b'{"done":true,', "last line"),
        (PROGRESS + FAILURE, "Redis is away"),
    ],
)
def test_a_removal_that_breaks_off_is_an_error(connect, writer_proxy, body, complaint):
    writer_proxy.faults, reported = [canned(200, body, NDJSON)], []
    with pytest.raises(Unavailable, match=complaint):
        connect(writer=writer_proxy.url, api_key=API_KEY).retract_all("u", progress=reported.append)
    assert reported == [3]


def test_a_list_that_is_cut_is_an_error_and_repeats_nothing(connect, writer_proxy):
    whole = canned(200, MESSAGE + b"\n" + MESSAGE, NDJSON)
    writer_proxy.faults = [canned(502), canned(200, FAILURE, NDJSON), whole.removesuffix(MESSAGE)]
    writer_proxy.faults.append(whole)
    messages = connect(writer=writer_proxy.url, api_key=API_KEY).iter_messages("u")
    assert next(messages).data == 1
    with pytest.raises(Unavailable, match="broke off"):
        next(messages)


def test_another_servers_answer_does_not_pass_for_no_ban_or_no_messages(connect, writer_proxy):
    client = connect(writer=writer_proxy.url, api_key=API_KEY)
    writer_proxy.faults = [canned(404), canned(200, b"")]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        client.ban_info("u")
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        list(client.iter_messages("u"))


def test_an_edge_given_as_the_writer_does_not_pass_for_no_ban(connect, stack):
    with pytest.raises(Refused, match="no route"):
        connect(writer=stack.edge.url, api_key=API_KEY).ban_info("u")


def test_a_date_for_a_duration_and_an_empty_sender_are_named(client):
    with pytest.raises(TypeError, match="since must be a length of time"):
        client.retract_all("nobody", since=datetime.now(UTC))
    with pytest.raises(ValueError, match=r"^the sender must not be empty$"):
        client.ban("")
