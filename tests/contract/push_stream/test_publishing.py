"""What subscribers get of a publisher's labels, and clients that publish."""

import asyncio
import json

import pytest
from websockets.asyncio.client import connect

from tests.support.push_stream import streaming, texts
from tests.support.stack import unique
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.anyio


async def publish(stack, channel, text, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    response = await stack.writer.request("POST", f"/pub/{channel}", content=text, headers=headers)
    assert response.status_code == 200, response.headers


async def test_an_event_id_resumes_after_its_message(stack):
    channel = unique()
    for name in "abc":
        await publish(stack, channel, name, event_id=name)
    by_header = await stack.edge.request("GET", f"/poll/{channel}", headers={"Last-Event-Id": "a"})
    by_argument = await stack.edge.request("GET", f"/jsonp/{channel}?eventid=b")
    assert (texts(by_header), texts(by_argument)) == (["b", "c"], ["c"])


async def test_an_event_has_the_publishers_labels_and_then_our_position(stack):
    await publish(stack, channel := unique(), "hi", event_id="e1", event_type="news")
    async with streaming(stack.edge, f"/ev-plain/{channel}.b1") as body:
        await body.until("\n\n")
        assert await body.until("\n\n") == "id: e1\nevent: news\ndata: hi\n\n"
        assert (await body.until("\n\n")).startswith("id: tailrace-")


async def test_a_deletes_body_replaces_the_deletion_text(stack):
    await publish(stack, channel := unique(), "one")
    async with streaming(stack.edge, f"/lines/{channel}") as body:
        await stack.writer.request("DELETE", f"/pub/{channel}", content='so "long"')
        assert json.loads(await body.rest())["text"] == 'so "long"'


async def test_a_text_frame_goes_to_every_channel_of_the_connection(stack):
    a, b = unique(), unique()
    async with connect(f"{stack.edge.ws_url}/ws-pub/{a}/{b}", proxy=None) as socket:
        for text in ("one", "", "two"):
            await socket.send(text)
        got = [json.loads(await socket.recv()) for _ in range(4)]
        for channel in (a, b):
            assert [each["text"] for each in got if each["channel"] == channel] == ["one", "two"]
        await stack.erase(a)
        assert json.loads(await socket.recv())["id"] == -2
        await socket.send("three")
        assert json.loads(await socket.recv())["channel"] == b
    assert await stack.stored(a) == []


async def test_a_refused_frame_closes_the_socket_with_the_cause(stack):
    async with connect(f"{stack.edge.ws_url}/ws-pub/{unique()}", proxy=None) as socket:
        await socket.send("x" * 70_000)
        await asyncio.wait_for(socket.wait_closed(), PATIENCE)
    assert (socket.close_code, json.loads(socket.close_reason)["http_status"]) == (1008, 413)


async def test_a_pubsub_location_takes_a_clients_post(stack):
    target = f"/both/{(channel := unique())}"
    response = await stack.edge.request("POST", target, content="a%20b")
    assert response.json().items() >= {"channel": channel, "published_messages": 1}.items()
    assert (await stack.edge.request("GET", f"{target}.b1")).text == "a%20b"
    assert (await stack.edge.request("POST", target)).status_code == 400
    assert (await stack.edge.request("POST", target, content="x" * 101)).status_code == 413
    assert (await stack.edge.request("DELETE", target)).status_code == 405
