"""A rule that only lets clients post: what its defaults keep and refuse."""

import json
from base64 import b64encode

import pytest

from tests.support import EDGE_KEY, RawHttp, WebSocket, bearer, problem, route, token, unique

pytestmark = pytest.mark.anyio

POST_BYTES = 64 * 1024


async def test_no_message_goes_unasked(stack):
    channel = unique("usual")
    await stack.publish(channel, range(12_000))
    assert (await stack.info(channel))["messages"] == 12_000


async def test_a_client_cannot_imitate_the_backends_events(stack, poster):
    channel, ann = unique("usual"), token(sub=unique())
    reply = await poster.post(channel, "forged", event="refund", token=ann)
    assert (reply.status, "client_events" in reply.detail) == (403, True)
    assert (await poster.post(channel, "unnamed", token=ann)).type == "ok"
    assert (await stack.post(channel, json="real", params={"event": "refund"})).status_code == 201
    assert await stack.stored(channel) == ["unnamed", "real"]


async def test_a_sender_has_sixty_posts_a_minute(stack, ws):
    channel = unique("usual")
    async with ws.open(headers=bearer(token(sub=unique()))) as events:
        for n in range(120):
            await events.socket.send(json.dumps({"op": "publish", "ref": n, "channel": channel, "data": n}))
        replies = [await events.reply() for _ in range(120)]
    assert {reply.type for reply in replies[:60]} == {"ok"}
    assert "60 in 60 seconds" in next(r.detail for r in replies if r.get("code") == "rate_limited")


async def test_a_post_may_have_64_kib_and_a_backends_message_more(stack, poster):
    channel, ann = unique("usual"), token(sub=unique())
    assert (await poster.post(channel, ["x" * (POST_BYTES - 4)], token=ann)).type == "ok"
    reply = await poster.post(channel, ["x" * (POST_BYTES - 3)], token=ann)
    assert (reply.code, str(POST_BYTES) in reply.detail) == ("too_large", True)
    assert (await stack.post(channel, content="x" * 2 * POST_BYTES)).status_code == 201
    assert (await stack.info(channel))["messages"] == 2
    assert (await poster.post(unique("guest"), "x" * 2 * POST_BYTES)).type == "ok"  # its rule allows more


def test_a_large_post_is_refused_before_its_body_by_the_edge_and_by_the_writer(stack):
    passed_on = bearer(EDGE_KEY) | {"Tailrace-Poster": b64encode(b'{"address":"192.0.2.1"}').decode()}
    for server, headers in [(stack.edge, {}), (stack.writer, passed_on)]:
        with RawHttp(server) as http:
            headers = headers | {"Content-Length": POST_BYTES + 1}
            http.send(http.request("POST", route("publish", unique("usual")), headers))
            assert problem(http.response()) == (413, "too_large")


async def test_an_edge_refuses_a_large_command_without_a_writer(build_stack, lane):
    async with WebSocket(build_stack(lane=lane, writers=0).edge).open() as events:
        reply = await events.command("publish", channel=unique("usual"), data="x" * (POST_BYTES + 1))
    assert reply.code == "too_large"


async def test_a_filter_may_put_a_whole_message_in_a_posts_place(guarded, site, poster_class):
    channel, usual = unique("filtered"), site.answer
    site.answer = lambda _: (200, {"data": "x" * 2 * POST_BYTES})
    try:
        assert (await poster_class(guarded.edge).post(channel, "short")).type == "ok"
    finally:
        site.answer = usual
    assert await guarded.stored(channel) == ["x" * 2 * POST_BYTES]


async def test_the_edge_says_when_anonymous_posters_share_a_proxys_allowance(build_stack, poster_class):
    stack, forwarded = build_stack(), {"X-Forwarded-For": "198.51.100.7"}
    for proxies in ("10.0.0.0/8", "127.0.0.1"):
        stack.add_edge("--trusted-proxy", proxies)
    for edge in stack.edges:
        poster = poster_class(edge)
        await poster.post(unique("usual"), "direct")
        await poster.post(unique("usual"), "signed", headers=forwarded, token=token())
        await poster.post(unique("guest"), "not limited", headers=forwarded)
        assert "--trusted-proxy" not in edge.log
        for _ in range(2):
            assert (await poster.post(unique("usual"), "anonymous", headers=forwarded)).type == "ok"
    assert [edge.log.count("--trusted-proxy") for edge in stack.edges] == [1, 1, 0]
