"""Long polls, plain polls and JSONP."""

import asyncio
import json
from email.utils import formatdate

import pytest

from tests.support.push_stream import echo, js_query, objects, say, texts
from tests.support.stack import unique
from tests.support.waiting import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


async def waiting(stack, channel, target, **options):
    async def is_subscribed():
        return (await stack.info(channel))["subscribers"]

    poll = asyncio.create_task(stack.edge.request("GET", target, **options))
    await eventually(is_subscribed, "the poll waits")
    return poll


def called(response):
    assert response.headers["content-type"] == "application/javascript"
    assert response.text.startswith("a.cb([")
    return json.loads(response.text.removeprefix("a.cb(").removesuffix(");"))


async def test_a_long_poll_waits_and_resumes_exactly_on_another_edge(stack):
    await say(stack, channel := unique(), "old")
    poll = await waiting(stack, channel, f"/lp/{channel}", headers={"If-Modified-Since": "null"})
    await say(stack, channel, "one")
    first = await poll
    [message] = objects(first.text)
    assert (message["id"], message["channel"], message["text"]) == (2, channel, "one")
    assert (first.headers["etag"], first.headers["last-modified"]) == (f"W/{message['tag']}", message["time"])
    assert first.headers["access-control-allow-origin"] == "*"
    await stack.publish(channel, ["two", "a}{b"])
    assert texts(await stack.edges[1].request("GET", f"/lp/{channel}", headers=echo(first))) == [
        "two",
        "a}{b",
    ]


@pytest.mark.parametrize("count", [1, 3])
async def test_a_client_that_keeps_its_backtrack_neither_loops_nor_loses(stack, count):
    channels = [unique() for _ in range(count)]
    for channel in channels:
        await say(stack, channel, "0", "1")
    target = "/poll/" + "/".join(f"{channel}.b1" for channel in channels)
    first = await stack.edge.request("GET", target)
    assert texts(first) == ["1"] * count
    quiet = await stack.edges[1].request("GET", target, headers=echo(first))
    assert (quiet.status_code, echo(quiet)) == (304, echo(first))
    await say(stack, channels[0], "2", "3")
    later = await stack.edge.request("GET", target.replace("/poll/", "/lp/"), headers=echo(quiet))
    assert texts(later)[0] == "2"


async def test_several_busy_channels_arrive_once_each_and_in_order(stack):
    channels = [unique() for _ in range(4)]
    target, got = "/jsonp/" + "/".join(channels), []
    [last] = objects((await stack.edge.request("GET", f"{target}?{js_query()}")).text)
    assert last["id"] == -3
    sent = [str(number) for number in range(15)]
    publishing = asyncio.gather(*(say(stack, channel, *sent) for channel in channels))
    while len(got) < len(sent) * len(channels):
        edge = stack.edges[len(got) % 2]
        got += called(await edge.request("GET", f"{target}?{js_query(last, callback='a.cb')}"))
        last = got[-1]
    await publishing
    for channel in channels:
        assert [each["text"] for each in got if each["channel"] == channel] == sent


async def test_backlogs_larger_than_one_answer_arrive_whole(stack):
    channels, got = [unique() for _ in range(3)], []
    for channel in channels:
        await stack.publish(channel, [f"{number:04}" * 1000 for number in range(300)])
    headers = {"If-Modified-Since": formatdate(1, usegmt=True)}
    while len(got) < 900:
        response = await stack.edge.request("GET", "/lp/" + "/".join(channels), headers=headers)
        got, headers = got + objects(response.text), echo(response)
    for channel in channels:
        assert [each["id"] for each in got if each["channel"] == channel] == [*range(1, 301)]


async def test_a_timeout_hands_out_a_position(stack):
    target = f"/lp-brief/{(channel := unique())}"
    timeout = await stack.edge.request("GET", target)
    assert timeout.status_code == 304
    await say(stack, channel, "between")
    assert texts(await stack.edges[1].request("GET", target, headers=echo(timeout))) == ["between"]


async def test_the_mode_header_makes_a_poll_of_a_stream(stack):
    async def get(mode):
        return await stack.edge.request(
            "GET", f"/brief/{unique()}", headers={"X-Nginx-PushStream-Mode": mode}
        )

    assert (await get("polling")).status_code == 304
    assert (await get("Long-Polling")).text == "H;-3||Timed out|9;F;"


@pytest.mark.parametrize("tag", ["W/7", ""])
async def test_the_old_servers_position_or_a_date_starts_from_that_second(stack, tag):
    [id] = await stack.publish(channel := unique(), ["one"])
    headers = {"If-Modified-Since": formatdate(int(id[:10]), usegmt=True), "If-None-Match": tag}
    first = await stack.edge.request("GET", f"/poll/{channel}", headers=headers)
    assert texts(first) == ["one"]
    again = echo(first) if tag else {"If-Modified-Since": first.headers["last-modified"]}
    assert (await stack.edge.request("GET", f"/poll/{channel}", headers=again)).status_code == 304


async def test_a_position_in_one_channel_serves_when_another_is_added(stack):
    await say(stack, a := unique(), "a1")
    first = await stack.edge.request("GET", f"/poll/{a}.b1")
    await say(stack, b := unique(), "b1")
    assert "b1" in texts(await stack.edge.request("GET", f"/poll/{a}/{b}", headers=echo(first)))


async def test_a_gap_is_told_in_a_header(stack):
    await say(stack, channel := unique("keep3"), "0")
    first = await stack.edge.request("GET", f"/poll/{channel}.b1")
    await say(stack, channel, *"12345")
    late = await stack.edges[1].request("GET", f"/poll/{channel}", headers=echo(first))
    assert (texts(late), late.headers["tailrace-gap"]) == ([*"345"], "2")


@pytest.mark.parametrize("others", ["", "/open:quiet"])
async def test_only_a_live_erasure_ends_a_long_poll(stack, others):
    await say(stack, channel := unique(), "one")
    before = await stack.edge.request("GET", f"/poll/{channel}.b1")
    mode = {"X-Nginx-PushStream-Mode": "long-polling"}
    poll = await waiting(stack, channel, f"/poll/{channel}{others}", headers=mode)
    await stack.erase(channel)
    assert [(each["id"], each["text"]) for each in objects((await poll).text)] == [(-2, "Gone")]
    await say(stack, channel, "two")
    assert texts(await stack.edge.request("GET", f"/lp/{channel}{others}", headers=echo(before))) == ["two"]


@pytest.mark.parametrize("others", ["", "/open:quiet"])
async def test_a_date_in_the_future_loses_nothing(stack, others):
    target = f"/lp/{(channel := unique())}{others}"
    poll = await waiting(
        stack, channel, target, headers={"If-Modified-Since": formatdate(2**33, usegmt=True)}
    )
    await say(stack, channel, "one")
    first = await poll
    assert texts(first) == ["one"]
    await say(stack, channel, "two")
    assert texts(await stack.edges[1].request("GET", target, headers=echo(first))) == ["two"]


async def test_a_reused_event_id_skips_nothing(stack):
    channel = unique()
    for text, event_id in ("one", "e"), ("two", "f"), ("three", "e"):
        headers = {"Event-Id": event_id}
        await stack.writer.request("POST", f"/pub/{channel}", content=text, headers=headers)
    response = await stack.edge.request("GET", f"/poll/{channel}", headers={"Last-Event-Id": "e"})
    assert texts(response) == ["two", "three"]
