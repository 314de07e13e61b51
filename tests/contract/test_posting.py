"""Clients post through an edge, by POST or by command, and the writer stores."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from tests.support import (
    EDGE_KEY,
    POSTERS,
    HttpPoster,
    Sse,
    WebSocket,
    bearer,
    eventually,
    problem,
    route,
    token,
    unique,
)

pytestmark = pytest.mark.anyio


async def test_a_post_reaches_every_edge_with_the_tokens_sender(stack, poster, transport):
    channel, info = unique("comments"), {"name": "Zoë\r\n<b>", "n": 2**70}
    ann = token(sub="Zoë & co?\u2028", publish=[channel], info=info)
    data = {"text": "hi 🌊", "n": 2**70}
    async with transport.on(stack.edges[1]).subscribe(channel) as events:
        reply = await poster.post(channel, data, token=ann, event="comment")
        expected = {"type": "message", "channel": channel, "id": reply.id, "data": data, "event": "comment"}
        assert await events.next() == expected | {"sender": "Zoë & co?\u2028", "info": info}


async def test_a_client_cannot_set_sender_or_info(stack, poster):
    channel = unique("guest")
    claims = {"sender": "admin", "info": '{"admin": true}'}
    for credential in (token(sub="ann", publish=[channel]), token(sub=None, publish=[channel]), None):
        assert (await poster.post(channel, claims, token=credential, **claims)).type == "ok"
    messages = (await stack.history(channel))["messages"]
    assert [(m.get("sender"), m.get("info")) for m in messages] == [("ann", None), (None, None), (None, None)]


async def test_the_rule_says_who_may_post(stack, poster):
    everything = token(subscribe=["*"], publish=["*"])
    for channel, credential, code in [
        (unique("open"), everything, "forbidden"),
        (unique("open"), None, "forbidden"),
        (unique("room"), None, "unauthorized"),
        (unique("room"), token(publish=["comments:*"]), "forbidden"),
    ]:
        assert (await poster.post(channel, 1, token=credential)).code == code
        assert await stack.stored(channel) == []
    assert (await poster.post("unruled", 1, token=everything)).code == "no_rule"
    assert (await poster.post("guest:*", 1, token=everything)).code == "bad_channel"


async def test_a_bad_token_does_not_post_as_a_guest(stack):
    channel = unique("guest")
    assert (
        await HttpPoster(stack.edge).post(channel, 1, token=token(expires_in=-120))
    ).code == "token_expired"
    assert await stack.stored(channel) == []


async def test_client_events_bind_clients_and_not_backends(stack, poster):
    channel = unique("comments")
    ann = token(publish=[channel])
    for event in ("pinned", "Comment", None):
        assert (await poster.post(channel, 1, token=ann, event=event)).code == "forbidden"
    assert (await poster.post(channel, 2, token=ann, event="comment")).type == "ok"
    await stack.post(channel, json=3, params={"event": "pinned"})
    assert await stack.stored(channel) == [2, 3]


async def test_a_client_cannot_post_a_reserved_event_name(poster):
    for event in ("retracted", "gap", "a\nb"):
        assert (await poster.post(unique("guest"), 1, event=event)).code == "bad_event"


async def test_a_key_belongs_to_its_sender_on_any_edge_and_by_either_way(stack):
    channel = unique("room")
    ann, bob = (token(sub=name, publish=[channel]) for name in ("ann", "bob"))
    posters = [kind(edge) for kind in POSTERS for edge in stack.edges]
    anns = {(await poster.post(channel, "hi", token=ann, key="k")).id for poster in posters}
    bobs = {(await poster.post(channel, "hi", token=bob, key="k")).id for poster in posters}
    assert len(anns) == len(bobs) == 1
    assert anns != bobs
    for poster in posters:
        assert (await poster.post(channel, "other", token=ann, key="k")).code == "key_reused"
    assert await stack.stored(channel) == ["hi", "hi"]


async def test_a_resend_is_refused_once_its_key_may_be_forgotten(stack):
    channel = unique("guest")

    def resend(age):
        target = route("publish", channel, age=age)
        return stack.edge.request("POST", target, json=age, headers={"Idempotency-Key": str(age)})

    assert (await resend(590.5)).status_code == 201
    assert problem(await resend(595)) == (409, "too_late")  # the writer may take 7 of the 600 seconds
    assert problem(await resend("soon")) == (400, "bad_parameter")
    assert await stack.stored(channel) == [590.5]


async def test_a_guest_cannot_use_up_a_backends_key(stack, poster):
    channel = unique("guest")
    await poster.post(channel, "guest", key="order-17")
    response = await stack.post(channel, json="backend", headers={"Idempotency-Key": "order-17"})
    assert response.status_code == 201


async def test_a_post_answers_201_then_200_and_keeps_its_type_of_body(stack):
    channel = unique("guest")
    options = {"content": b"\xff\0", "headers": {"Idempotency-Key": "k", "Content-Type": "image/png"}}
    first, again = [await stack.edge.request("POST", route("publish", channel), **options) for _ in range(2)]
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json() == {"channel": channel, "id": first.json()["id"]}
    await stack.edge.request(
        "POST", route("publish", channel), content="1", headers={"Content-Type": "text/plain"}
    )
    messages = (await stack.history(channel))["messages"]
    assert [(m["data"], m.get("encoding")) for m in messages] == [("/wA=", "base64"), ("1", None)]


async def test_bad_posts_are_refused(stack, ws):
    channel, headers = unique("guest"), {"Content-Type": "application/json"}
    for body, expected in [("{", (400, "bad_json")), ("[" * 200 + "]" * 200, (400, "too_deep"))]:
        response = await stack.edge.request("POST", route("publish", channel), content=body, headers=headers)
        assert problem(response) == expected
    batch = await stack.edge.request("POST", "/v1/publish", json=[{"channel": channel, "data": 1}])
    assert problem(batch) == (400, "bad_channel")
    async with ws.open() as events:
        assert (await events.command("publish", channel=channel)).code == "bad_command"
        assert (await events.command("publish", channel=channel, data="x" * (2**20 + 1))).code == "too_large"
        assert (await events.command("publish", channel=channel, data=None)).type == "ok"
    assert await stack.stored(channel) == [None]


async def test_one_connections_posts_are_stored_in_the_order_sent(stack, ws):
    channel = unique("guest")
    async with ws.open() as events:
        for n in range(100):
            await events.socket.send(json.dumps({"op": "publish", "ref": n, "channel": channel, "data": n}))
        replies = [await events.reply() for _ in range(100)]
    messages = (await stack.history(channel, limit=100))["messages"]
    assert [(m["data"], m["id"]) for m in messages] == [(reply.ref, reply.id) for reply in replies]
    assert [reply.ref for reply in replies] == list(range(100))


async def test_the_edge_key_can_do_nothing_else(stack):
    channel = unique("private")
    (id,) = await stack.publish(channel, ["kept"])
    for method, target, body in [
        ("GET", route("history", channel), None),
        ("DELETE", route("history", channel, id=id), None),
        ("GET", route("channels", channel), None),
        ("DELETE", route("channels", channel), None),
        ("POST", route("publish"), [{"channel": channel, "data": 1}]),
        ("POST", route("publish", channel), 1),
    ]:
        response = await stack.writer.request(method, target, json=body, headers=bearer(EDGE_KEY))
        assert problem(response)[0] in (401, 403), (method, target)
    assert await stack.stored(channel) == ["kept"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_posts_share_kept_alive_connections_to_the_writer(stack, poster):
    def callers():
        """The ports that are, or lately were, connected to the writer."""
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        writer = f":{stack.writer.port:04X}"
        return {port for row in rows for port, peer in (row[1:3], row[2:0:-1]) if peer.endswith(writer)}

    channel, before = unique("guest"), callers()
    for n in range(20):
        assert (await poster.post(channel, n)).type == "ok"
    assert len(callers() - before) <= 2


async def test_a_slow_or_absent_writer_is_a_retryable_error_and_delays_no_delivery(build_stack, lane):
    stack, channel = build_stack(lane=lane, writers=2), unique("guest")
    posters = [kind(stack.edge) for kind in POSTERS]

    async def deliver(data):
        assert (await stack.writers[1].request("POST", route("publish", channel), json=data)).is_success
        for events in (ws, sse):
            while (await events.next()).data != data:
                pass

    async with WebSocket(stack.edge).subscribe(channel) as ws, Sse(stack.edge).subscribe(channel) as sse:
        assert (await posters[0].post(channel, "warm")).type == "ok"
        with stack.writer.paused():
            await ws.socket.send(
                json.dumps({"op": "publish", "channel": channel, "data": "held", "key": "k"})
            )
            posting = asyncio.create_task(posters[0].post(channel, "held", key="k"))
            await deliver("while slow")  # a reply that came first would fail this
            assert not posting.done()
            replies = [await ws.reply(), await posting]
        stack.writer.kill()
        replies += [await poster.post(channel, "held", key="k") for poster in posters]
        await deliver("while absent")
    assert [(reply.status, reply.retry_after > 0) for reply in replies] == [(503, True)] * 4
    assert str(stack.writer.port) not in json.dumps(replies)

    await asyncio.to_thread(stack.writer.start)

    async def is_stored():
        return (await posters[1].post(channel, "held", key="k")).type == "ok"

    await eventually(is_stored, "the edge to reach the writer again")
    assert (await stack.stored(channel)).count("held") == 1


async def test_an_edge_with_a_wrong_key_or_no_secrets_still_serves_open_channels(build_stack):
    stack, channel = build_stack(edges=0), unique("guest")
    wrong = stack.add_edge(env={"TAILRACE_EDGE_KEY": "the-edge-key-of-last-year"}, wait=False)
    bare = stack.add_edge(env={"TAILRACE_EDGE_KEY": None, "TAILRACE_TOKEN_SECRET": None})
    await stack.publish(channel, ["public"])
    for edge in (wrong.wait_ready(), bare):
        assert (await HttpPoster(edge).post(channel, 1)).status == 503  # not the poster's fault, so not 401
        assert len((await stack.history(channel, server=edge))["messages"]) == 1
