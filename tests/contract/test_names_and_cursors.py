"""Odd names work, and bad names and cursors get a clear error."""

from urllib.parse import quote

import pytest

from tests.support import RawHttp, problem, route, unique

pytestmark = pytest.mark.anyio

ODD = ["/a/b", "//a//", "%2F", "100%", " a+b ", "?x=1&y#z", "Café🌊", "{a}}{", '"\\', ",;=|~", "\u2028"]


async def test_odd_names_mean_the_same_in_a_path_a_query_and_a_batch(stack, transport):
    base = unique()
    for channel in [*(base + suffix for suffix in ODD), base.ljust(255, "x")]:
        in_query = route(transport.name) + f"?channel={quote(channel, safe='')}"
        async with transport.subscribe(channel) as by_path, transport.open(in_query) as by_query:
            await by_query.expect_subscribed([channel])
            assert (await stack.post(channel, json="path")).json()["channel"] == channel
            await stack.writer.request("POST", "/v1/publish", params={"channel": channel}, json="query")
            await stack.publish(channel, ["batch"])
            assert await by_path.data(3) == await by_query.data(3) == ["path", "query", "batch"]
        assert await stack.stored(channel) == ["path", "query", "batch"]


async def test_odd_names_fit_in_the_opaque_cursor(stack, sse):
    channels = [unique() + suffix for suffix in ODD]
    async with sse.subscribe(*channels) as events:
        cursor = events.cursor
    for channel in channels:
        await stack.publish(channel, [channel])
    async with sse.subscribe(*channels, headers={"Last-Event-ID": cursor}) as events:
        assert sorted(await events.data(len(channels))) == sorted(channels)


async def test_an_escaped_slash_is_a_slash_and_case_matters(stack, channel):
    await stack.writer.request("POST", f"/v1/publish/{channel}%2Fa", json="lower")
    await stack.publish(f"{channel}/A", ["upper"])
    assert await stack.stored(f"{channel}/a") == ["lower"]


def test_dots_in_a_name_are_not_resolved(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(http.request("POST", f"/v1/publish/{channel}/../x", body=b"1"))
        assert http.response().json()["channel"] == f"{channel}/../x"


async def test_bad_names_are_refused_on_every_route(stack, transport):
    too_long = ["open:" + "x" * 251, "open:" + quote("é" * 126)]
    for name in ["open:*", "open:%00", "open:a%0Ab", "open:%7F", "open:%FF", "open:%ED%A0%80", *too_long]:
        for form in (f"/{name}", f"?channel={name}"):
            answers = [
                await transport.refusal(f"/v1/{transport.name}{form}"),
                await stack.edge.request("GET", f"/v1/history{form}"),
                await stack.writer.request("POST", f"/v1/publish{form}", json=1),
            ]
            assert [problem(answer) for answer in answers] == [(400, "bad_channel")] * 3, form


async def test_a_route_that_needs_a_channel_says_so(stack):
    for target in ("/v1/sse", "/v1/sse/", "/v1/history"):
        assert problem(await stack.edge.request("GET", target)) == (400, "bad_channel")


async def test_a_bad_start_is_refused_and_disturbs_nobody(stack, transport, channel):
    cursors = ["now", "$", "+", "-1", "1-", "1-2-3", "1.5-1", "9" * 30 + "-1", "1-" + "9" * 30]
    async with transport.subscribe(channel) as bystander:
        for cursor in [*cursors, "\u0661-\u0662", "1-1\0"]:
            refused = await transport.refusal(transport.target(channel, after=cursor))
            assert problem(refused) == (400, "bad_cursor"), cursor
        refused = await transport.refusal(transport.target(channel), {"Last-Event-ID": "now"})
        assert problem(refused) == (400, "bad_cursor")
        for last in ["-1", "10001", "ten", "1.5", "9" * 5000]:
            refused = await transport.refusal(transport.target(channel, last=last))
            assert problem(refused) == (400, "bad_parameter"), last
        await stack.publish(channel, ["fine"])
        assert await bystander.data(1) == ["fine"]


async def test_one_id_cannot_stand_for_several_channels(transport):
    refused = await transport.refusal(transport.target(unique(), unique()), {"Last-Event-ID": "1000-1"})
    assert problem(refused) == (400, "bad_cursor")


async def test_rules_decide_who_may_subscribe(transport):
    assert problem(await transport.refusal(transport.target("unruled"))) == (404, "no_rule")
    for token in ({}, {"token": "not.a.token"}):
        refused = await transport.refusal(transport.target(unique("private"), **token))
        assert problem(refused) == (401, "unauthorized")
