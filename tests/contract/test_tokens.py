"""Tokens open the channels that they name, for as long as they last, and nothing else does."""

import asyncio
import time

import pytest

from tests.support import (
    API_KEY,
    EDGE_KEY,
    TRANSPORTS,
    Ended,
    WebSocket,
    bearer,
    eventually,
    problem,
    route,
    token,
    unique,
)

pytestmark = pytest.mark.anyio

BRIEF = 3  # seconds; time enough to subscribe on a busy machine


def bad_tokens(channel):
    """What is wrong, the token, and the refusal that it must get."""
    grants = {"subscribe": [channel], "publish": [channel]}
    head, _, signature = token().split(".")
    unauthorized = (401, "unauthorized")
    return [
        ("none", None, unauthorized),
        ("garbage", "not.a.token", unauthorized),
        ("expired", token(**grants, expires_in=-120), (401, "token_expired")),
        ("no exp", token(**grants, expires_in=None), unauthorized),
        ("exp as text", token(**grants, exp="never"), unauthorized),
        ("not yet valid", token(**grants, nbf=int(time.time()) + 3600), unauthorized),
        ("unsigned", token(**grants, key=None, algorithm="none"), unauthorized),
        ("signature cut off", token(**grants).rpartition(".")[0] + ".", unauthorized),
        ("claims swapped", f"{head}.{token(**grants).split('.')[1]}.{signature}", unauthorized),
        ("wrong key", token(**grants, key="another-secret-of-32-bytes-or-more"), unauthorized),
        ("too long", token(**grants, padding="x" * 13_000), unauthorized),
        ("grants of a wrong type", token(tailrace={"subscribe": {"*": 1}, "publish": True}), unauthorized),
        ("a line break in sub", token(**grants, sub="u\n1"), unauthorized),
        ("too much info", token(**grants, info={"bio": "x" * 8200}), unauthorized),
        ("the API key", API_KEY, unauthorized),
        ("the edge key", EDGE_KEY, unauthorized),
        ("wrong channel", token(subscribe=[channel + "x"], publish=[channel[:-1]]), (403, "forbidden")),
        ("wrong case", token(subscribe=[channel.upper()], publish=[channel.upper()]), (403, "forbidden")),
        ("no grants", token(tailrace=None), (403, "forbidden")),
    ]


async def test_a_token_opens_its_channels_by_header_or_query(stack, transport):
    a, b = unique("private"), unique("room")
    good = token(subscribe=[a, "room:*"])
    for carried in ({"headers": bearer(good)}, {"token": good}):
        async with transport.subscribe(a, b, **carried) as events:
            for channel in (a, b):
                await stack.publish(channel, [channel])
                assert await events.data(1) == [channel]


async def test_one_pattern_needs_no_list(stack):
    channel = unique("room")
    one = token(tailrace={"subscribe": "room:*"})
    assert (await stack.history(channel, token=one))["messages"] == []
    response = await stack.edge.request("GET", route("history", unique("private"), token=one))
    assert problem(response) == (403, "forbidden")


async def test_bad_tokens_cannot_subscribe(transport):
    channel = unique("room")
    for fault, bad, expected in bad_tokens(channel):
        in_query = await transport.refusal(transport.target(channel, token=bad))
        in_header = await transport.refusal(transport.target(channel), bearer(bad))
        assert problem(in_query) == problem(in_header) == expected, fault


async def test_bad_tokens_cannot_read_history_or_post(stack):
    channel = unique("room")
    await stack.publish(channel, ["private"])
    for fault, bad, expected in bad_tokens(channel):
        for method, name, body in [("GET", "history", None), ("POST", "publish", 1)]:
            in_query = await stack.edge.request(method, route(name, channel, token=bad), json=body)
            in_header = await stack.edge.request(method, route(name, channel), json=body, headers=bearer(bad))
            assert problem(in_query) == problem(in_header) == expected, (fault, name)
    page = await stack.history(channel, token=token(subscribe=[channel]))
    assert [message["data"] for message in page["messages"]] == ["private"]


async def test_bad_tokens_open_nothing_by_command(stack, ws):
    channel = unique("room")
    for fault, bad, (status, code) in bad_tokens(channel):
        async with ws.open() as events:
            if bad is not None:
                reply = await events.command("token", token=bad)
                assert reply.get("code") == (code if status == 401 else None), fault
            assert (await events.command("subscribe", channel=channel)).status == status, fault
            assert (await events.command("publish", channel=channel, data=1)).status == status, fault
        if bad is not None and status == 401:
            assert problem(await ws.refusal("/v1/ws", bearer(bad))) == (status, code), fault
    assert await stack.stored(channel) == []


async def test_reading_and_posting_are_granted_apart(transport, stack):
    channel = unique("room")
    refused = await transport.refusal(transport.target(channel, token=token(publish=["*"])))
    posted = await stack.edge.request("POST", route("publish", channel, token=token(subscribe=["*"])), json=1)
    assert problem(refused) == problem(posted) == (403, "forbidden")


async def test_a_token_must_cover_every_private_channel_of_a_url(transport):
    mine, other = unique("private"), unique("private")
    refused = await transport.refusal(transport.target(mine, other, token=token(subscribe=[mine])))
    assert problem(refused) == (403, "forbidden")


async def test_a_stale_token_does_not_shut_an_open_channel(stack, transport, channel):
    stale = token(expires_in=-120)
    await stack.publish(channel, ["public"])
    async with transport.subscribe(channel, last=1, token=stale) as events:
        assert await events.data(1) == ["public"]
    assert (await stack.history(channel, token=stale))["messages"]


async def test_a_token_is_no_key_to_the_writer(stack):
    channel, headers = unique("room"), bearer(token(subscribe=["*"], publish=["*"]))
    assert problem(await stack.post(channel, json=1, headers=headers)) == (401, "unauthorized")


async def test_a_narrower_token_ends_what_it_does_not_cover(stack, ws):
    kept, lost, public = unique("room"), unique("room"), unique()
    async with ws.subscribe(kept, lost, public, token=token(subscribe=["*"], publish=["*"])) as events:
        assert (await events.command("token", token=token(subscribe=[kept]))).type == "ok"
        assert await events.next() == {"type": "unsubscribed", "channel": lost, "code": "forbidden"}
        for channel in (lost, kept, public):
            await stack.publish(channel, [channel])
        assert sorted(await events.data(2)) == sorted([kept, public])
        assert (await events.command("publish", channel=kept, data=1)).code == "forbidden"


async def test_a_refused_token_leaves_the_old_one_in_force(stack, ws):
    channel = unique("room")
    async with ws.subscribe(channel, token=token(subscribe=[channel], publish=[channel])) as events:
        assert (await events.command("token", token="not.a.token")).code == "unauthorized"
        assert (await events.command("publish", channel=channel, data="still me")).type == "ok"
        assert await events.data(1) == ["still me"]


async def test_a_token_that_lasts_for_ages_is_fine(stack, transport):
    channel = unique("private")
    async with transport.subscribe(channel, token=token(subscribe=[channel], expires_in=10**15)) as events:
        await stack.publish(channel, [1])
        assert await events.data(1) == [1]


async def test_expiry_mid_stream(stack):
    """The cases run together, so that they share one wait."""

    def expired(channel):
        return {"type": "unsubscribed", "channel": channel, "code": "token_expired"}

    async def the_deadline():
        """Subscriptions end a moment early, so that nothing is delivered late."""
        assert time.time() > deadline - 0.3
        await eventually(lambda: time.time() > deadline, "the token to expire")

    async def a_private_channel_ends(transport):
        channel = unique("room")
        async with transport.subscribe(channel, token=brief) as events:
            assert await events.next() == expired(channel)
            await the_deadline()
            await stack.publish(channel, ["too late"])
            if not isinstance(transport, WebSocket):
                with pytest.raises(Ended):
                    await events.next()
        assert problem(await transport.refusal(transport.target(channel, token=brief))) == (
            401,
            "token_expired",
        )

    async def an_open_channel_beside_it_goes_on(transport):
        private, public = unique("room"), unique()
        async with transport.subscribe(private, public, token=brief) as events:
            assert await events.next() == expired(private)
            await stack.publish(private, ["too late"])
            await stack.publish(public, ["public"])
            assert await events.data(1) == ["public"]

    async def a_websocket_recovers_with_a_new_token():
        channel = unique("room")
        async with WebSocket(stack.edge).subscribe(channel, token=brief) as events:
            assert await events.next() == expired(channel)
            await the_deadline()
            await stack.publish(channel, ["meanwhile"])
            assert (await events.command("publish", channel=channel, data=1)).code == "token_expired"
            assert (await events.command("subscribe", channel=channel)).code == "token_expired"
            await events.command("token", token=token(subscribe=[channel]))
            await events.command("subscribe", channel=channel, after=events.subscribed[channel].id)
            assert [event.get("data", event.type) for event in await events.take(2)] == [
                "subscribed",
                "meanwhile",
            ]

    async def a_websocket_renewed_in_time_notices_nothing():
        channel, ws = unique("room"), WebSocket(stack.edge)
        async with (
            ws.subscribe(channel, token=brief) as renewed,
            ws.subscribe(channel, token=brief) as witness,
        ):
            assert (await renewed.command("token", token=token(subscribe=[channel]))).type == "ok"
            assert await witness.next() == expired(channel)
            await stack.publish(channel, ["later"])
            assert await renewed.data(1) == ["later"]

    async def a_shorter_token_replaces_a_longer():
        channel = unique("room")
        async with WebSocket(stack.edge).subscribe(channel, token=token(subscribe=[channel])) as events:
            await events.command("token", token=brief)
            assert await events.next() == expired(channel)

    deadline = int(time.time()) + BRIEF + 1
    brief = token(subscribe=["room:*"], publish=["room:*"], exp=deadline)
    async with asyncio.TaskGroup() as tasks:
        for kind in TRANSPORTS:
            tasks.create_task(a_private_channel_ends(kind(stack.edge)))
            tasks.create_task(an_open_channel_beside_it_goes_on(kind(stack.edge)))
        tasks.create_task(a_websocket_recovers_with_a_new_token())
        tasks.create_task(a_websocket_renewed_in_time_notices_nothing())
        tasks.create_task(a_shorter_token_replaces_a_longer())
