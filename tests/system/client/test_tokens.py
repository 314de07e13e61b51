"""Tokens that the client signs, as real edges take them: subscribing, posting and renewing."""

import pytest

from tailrace import Client, Message, Refused, Subscribed, sign_token
from tests.support import API_KEY, TOKEN_SECRET, unique


def test_a_post_through_an_edge_takes_its_sender_from_the_token(connect, client, stack):
    room = unique("room")
    secrets = f"{TOKEN_SECRET}, {'o' * 32}"
    token = sign_token(secrets, sub="u17", publish=["room:*"], info={"name": "Jade Égret"})
    poster = connect(edge=stack.edge.url, token=token)
    first = poster.publish(room, {"text": "hi"}, event="comment", key="k", sender="someone else")
    assert poster.publish(room, {"text": "hi"}, event="comment", key="k") == first
    assert client.history(room).messages == [
        Message(
            channel=room,
            id=first.id,
            data={"text": "hi"},
            event="comment",
            sender="u17",
            info={"name": "Jade Égret"},
        )
    ]


def test_one_pattern_is_not_taken_letter_by_letter(connect, stack):
    reader = connect(edge=stack.edge.url, token=sign_token(TOKEN_SECRET, subscribe="room:*"))
    assert reader.history(unique("room")).messages == []
    with pytest.raises(Refused, match="forbidden"):
        reader.history(unique("private"))
    with pytest.raises(Refused, match="forbidden"):
        reader.publish(unique("room"), "hi")


def test_a_subscription_outlives_its_tokens(connect, stack):
    client = Client(writer=stack.writer.url, api_key=API_KEY)  # blocking, so that `renew` can use it
    room, issued = unique("room"), []

    def renew():
        if issued:
            client.publish(room, "while it had no token")
        issued.append(sign_token(TOKEN_SECRET, subscribe=[room], expires_in=60 if issued else 2))
        return issued[-1]

    with client, connect(edge=stack.edge.url, token=renew).subscribe(room) as events:
        client.publish(room, "before")
        messages = (event.data for event in events if not isinstance(event, Subscribed))
        assert [next(messages), next(messages)] == ["before", "while it had no token"]
        client.publish(room, "after")
        assert next(messages) == "after"
    assert len(issued) == 2


def test_a_token_that_cannot_be_renewed_ends_the_subscription(connect, stack):
    room = unique("room")
    reader = connect(edge=stack.edge.url)
    with pytest.raises(Refused, match="unauthorized"):
        next(reader.subscribe(room))
    reader = connect(edge=stack.edge.url, token=sign_token(TOKEN_SECRET, subscribe=[room], expires_in=2))
    with reader.subscribe(room) as events, pytest.raises(Refused, match="token_expired"):
        list(events)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"secret": " \n"}, "secret is empty"),
        ({"secret": "s" * 31}, "shorter than 32 bytes"),
        ({"secret": "s" * 36 + ",x"}, "comma"),
        ({"sub": 17}, "sub must be text"),
        ({"expires_in": 0}, "expires_in"),
        ({"expires_in": float("nan")}, "expires_in"),
        ({"publish": [None]}, "channel names"),
        ({"info": {"name": "x" * 20_000}}, "16384 bytes"),
    ],
)
def test_a_token_that_no_edge_would_take_is_not_signed(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        sign_token(**{"secret": TOKEN_SECRET} | options)
