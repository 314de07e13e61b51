"""Nchan's publishers on the writer."""

import asyncio
import gzip
import json
import re
from contextlib import closing
from functools import partial
from xml.etree import ElementTree

import pytest
import websockets
import yaml

from tests.support import API_KEY, PATIENCE, eventually, unique

pytestmark = pytest.mark.anyio

JSON = {"Accept": "application/json"}


@pytest.fixture
async def ask(stack):
    async with stack.writer.client() as client:
        client.headers.update(JSON)
        yield client


@pytest.fixture
def connect(stack):
    headers = stack.writer.headers | JSON
    opened = partial(websockets.connect, additional_headers=headers, proxy=None, max_queue=None)
    return lambda target: opened(stack.writer.ws_url + target)


async def test_a_publish_is_202_without_subscribers_and_201_with(ask, ws, channel):
    first = await ask.post(f"/pub/{channel}", content="one")
    assert (first.status_code, first.json()["requested"], first.json()["messages"]) == (202, -1, 1)
    async with ws.subscribe(channel) as events, ws.subscribe(channel):
        second = await ask.put(f"/pub/{channel}", content="", headers={"X-EventSource-Event": "news"})
        event = await events.next()
    assert (second.status_code, event.data, event.event) == (201, "", "news")
    info = second.json()
    assert (info["messages"], info["requested"], info["subscribers"]) == (2, 0, 2)
    assert info["last_message_id"].startswith(f"{event.id[:10]}:")
    assert (await ask.get(f"/pub/{channel}")).json()["last_message_id"] == info["last_message_id"]


async def test_channel_info_comes_in_the_first_known_format(ask):
    channel = unique("three")
    for path, count in [("pub", 1), ("unstored", 0), ("pub", 1), ("pub", 2), ("pub", 3), ("pub", 3)]:
        info = (await ask.post(f"/{path}/{channel}", content="x")).json()
        assert info["messages"] == count

    async def get(accept, subtype):
        response = await ask.get(f"/pub/{channel}", headers={"Accept": accept})
        assert (response.status_code, response.headers["content-type"]) == (200, f"text/{subtype}")
        return response.text

    assert json.loads(await get("image/png, text/x-json;q=0.1, text/xml", "json")) == info
    assert yaml.safe_load(await get("application/x-yaml", "yaml")) == info
    tree = ElementTree.fromstring(await get("Text/XML", "xml"))
    assert {each.tag: each.text for each in tree} == {key: str(value) for key, value in info.items()}
    assert await get("*/*", "plain") == (
        "queued messages: 3\r\nlast requested: -1 sec. ago\r\n"
        f"active subscribers: 0\r\nlast message id: {info['last_message_id']}"
    )


async def test_several_channels_are_published_to_and_deleted_together(stack, ask, ws):
    one, two = unique(), unique()
    await stack.publish(two, ["earlier"])
    async with ws.subscribe(one), ws.subscribe(two):
        response = await ask.post(f"/pub/{one},{two}", content="both")
    assert response.status_code == 201
    assert response.json() == {"messages": 2, "requested": 0, "subscribers": 2, "last_message_id": "0"}
    assert (await stack.stored(one), await stack.stored(two)) == (["both"], ["earlier", "both"])
    assert (await ask.delete(f"/pub/{one},{two}")).status_code == 200
    assert await stack.stored(one) == await stack.stored(two) == []


async def test_delete_tells_what_there_was_and_then_the_channel_is_unknown(ask, channel):
    assert [(await each(f"/pub/{channel}")).status_code for each in (ask.get, ask.delete)] == [404, 404]
    await ask.post(f"/pub/{channel}", content="x")
    assert (await ask.delete(f"/pub/{channel}")).json()["messages"] == 1
    assert [(await each(f"/pub/{channel}")).status_code for each in (ask.get, ask.delete)] == [404, 404]


async def test_delete_reaches_the_subscribers_of_an_empty_channel(ask, ws, channel):
    for _ in ("never used", "erased already"):
        async with ws.subscribe(channel) as events:
            assert (await ask.delete(f"/pub/{channel}")).status_code == 200
            assert (await events.next()).type == "deleted"


async def test_an_unstored_message_reaches_only_those_with_a_position(stack, ask, ws, channel):
    [start] = await stack.publish(channel, ["before"])
    assert (await ask.post(f"/unstored/{channel}", content="passing")).json()["messages"] == 0
    assert (await ask.post(f"/pub/{channel}", content="after")).json()["messages"] == 1
    async with ws.subscribe(channel, last=5) as new, ws.subscribe(channel, after=start) as resumed:
        assert (await new.next()).data == "after"
        assert [each.data for each in await resumed.take(2)] == ["passing", "after"]
    assert await stack.stored(channel) == ["before", "passing", "after"]


async def test_bad_requests_store_nothing(stack, ask, channel):
    assert (await ask.post("/pub/", content="x")).text == "No channel id provided."
    assert (await ask.post(f"/pub/{channel},no-rule", content="x")).status_code == 404
    assert (await ask.post(f"/pub/{channel}{'x' * 1024}", content="x")).status_code == 403
    assert (await ask.patch(f"/pub/{channel}")).status_code == 403
    assert (await ask.post(f"/unstored/{channel}", content="x" * 11)).status_code == 413
    bomb = {"content": gzip.compress(bytes(300_000)), "headers": {"Content-Encoding": "gzip"}}
    assert (await ask.post(f"/pub/{channel}", **bomb)).status_code == 413
    assert await stack.stored(channel) == []


async def test_options_and_the_locations_own_event_name(stack, ask, connect, channel):
    options = await ask.options(f"/named/{channel}", headers={"Origin": "https://a.example"})
    assert options.headers["allow"] == "GET, POST, PUT, DELETE"
    assert options.headers["access-control-allow-origin"] == "https://a.example"
    await ask.post(f"/named/{channel}", content="x", headers={"X-EventSource-Event": "mine"})
    assert (await stack.history(channel))["messages"][0]["event"] == "fixed"
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await connect(f"/named/{channel}")


async def test_authorize_url_decides_and_never_sees_the_api_key(stack, ask, connect, application):
    yes, no = unique("yes"), unique("no")
    assert (await ask.post(f"/guarded/{yes}", content="x")).status_code == 202
    assert (await ask.post(f"/guarded/{no}", content="x")).status_code == 403
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await connect(f"/guarded/{no}")
    assert await stack.stored(no) == []
    assert API_KEY not in repr(application.calls)


async def test_the_upstream_replaces_keeps_drops_or_refuses(stack, ask, channel):
    bodies = ["200 new", "304 mine", "204 gone", "500 no", "hang-up", "too-much"]
    statuses = [(await ask.post(f"/upstream/{channel}", content=body)).status_code for body in bodies]
    assert statuses == [202, 202, 204, 403, 503, 503]
    messages = (await stack.history(channel))["messages"]
    assert [each["data"] for each in messages] == ["NEW", "304 mine"]
    assert messages[0]["content_type"] == "text/x-loud"


async def test_a_websocket_publishes_each_frame_and_is_told_the_info(stack, connect, channel):
    async with connect(f"/pub/{channel}") as socket:
        await socket.send("PING")
        assert await socket.recv() == "PONG"
        for count, message in enumerate(["text", b"\xff"], 1):
            await socket.send(message)
            assert json.loads(await socket.recv())["messages"] == count
        await (await socket.ping())
    text, binary = (await stack.history(channel))["messages"]
    assert (text["data"], binary["data"], binary["encoding"]) == ("text", "/w==", "base64")


async def test_a_websocket_that_sends_far_ahead_and_leaves_loses_nothing(stack, connect, channel):
    async with connect(f"/pub/{channel}") as socket:
        for number in range(500):
            await socket.send(f"{number}{' ' * 4000}")

    async def all_stored():
        return (await stack.info(channel))["messages"] == 500

    await eventually(all_stored, "every message")
    assert await stack.stored(channel) == list(range(500))


async def test_a_websocket_keeps_its_order_through_the_upstream_and_ends_at_a_refusal(
    stack, connect, channel
):
    async with connect(f"/upstream/{channel}") as socket:
        for message in ["200 slowly", "204 gone", "200 quickly", "403 no", "200 too late"]:
            await socket.send(message)
        await socket.wait_closed()
    assert (socket.close_code, socket.close_reason) == (1008, "403 Forbidden")
    assert await stack.stored(channel) == ["SLOWLY", "QUICKLY"]


async def test_a_websocket_message_has_a_limit(connect, channel):
    async with connect(f"/pub/{channel}") as socket:
        await socket.send("x" * (256 * 1024 + 1))
        await socket.wait_closed()
    assert socket.close_code == 1009
    assert re.search("limit of 262144 bytes", socket.close_reason)


async def test_an_idle_websocket_is_pinged(stack, channel):
    reader, writer = await asyncio.open_connection("127.0.0.1", stack.writer.port)
    with closing(writer):
        writer.write(
            f"GET /keyed/{channel} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {API_KEY}\r\n"
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        await asyncio.wait_for(reader.readuntil(b"\r\n\r\n\x89\x00\x89\x00"), PATIENCE)
