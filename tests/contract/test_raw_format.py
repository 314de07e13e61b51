"""`format=raw` on the WebSocket, and on the routes that cannot honour it."""

import asyncio
import json

import pytest

from tests.support import PATIENCE, POSTERS, problem, route, unique

pytestmark = pytest.mark.anyio


async def test_a_websocket_gets_each_body_as_one_frame(stack, ws, channel):
    bodies = [("text/html", "<p>one\r\ntwo</p>"), ("application/json", '{"n":1}'), ("image/png", b"\x89PNG")]
    async with ws.subscribe(channel, format="raw") as raw, ws.subscribe(channel) as plain:
        for content_type, body in bodies:
            await stack.post(channel, content=body, headers={"Content-Type": content_type})
            assert await raw.socket.recv() == body
            assert (await plain.next()).type == "message"


async def test_a_channel_that_is_joined_later_is_raw_too(stack, ws, channel):
    await stack.post(channel, content="<p>early</p>")
    async with ws.open(route("ws", format="raw")) as events:
        await events.command("subscribe", channel=channel, last=1)
        assert (await events.next()).type == "subscribed"
        assert await events.socket.recv() == "<p>early</p>"


async def test_other_frames_stay_json_in_which_htmx_finds_no_tag(stack, ws):
    channel = unique("keep3") + "<img id=x>"
    first, *_ = await stack.publish(channel, range(5))
    async with ws.open(ws.target(channel, after=first, format="raw")) as events:
        frames = [await events.socket.recv() for _ in range(5)]
        await events.socket.send(json.dumps({"op": "unsubscribe", "channel": "<b>", "ref": "<i>"}))
        frames.append(await events.socket.recv())
    assert not any("<" in frame for frame in frames)
    subscribed, gap, *messages, error = map(json.loads, frames)
    assert (subscribed["channel"], gap["type"], messages) == (channel, "gap", [2, 3, 4])
    assert error["ref"] == "<i>" and "<b>" in error["detail"]


async def test_an_edit_holds_no_tag_for_a_page_that_swaps_in_messages_named_edited(stack, sse, channel):
    [id] = await stack.publish(channel, ["old"])
    async with sse.subscribe(channel, format="raw") as events:
        await stack.edit(channel, id, "<b>new</b>")
        frame = await events.frame()
    assert "<" not in frame.data and json.loads(frame.data)["data"] == "<b>new</b>"


async def test_a_route_that_would_ignore_it_refuses_it(stack, channel):
    routes = [(stack.edge, name) for name in ("poll", "iframe", "history")] + [(stack.writer, "history")]
    for server, name in routes:
        response = await server.request("GET", route(name, channel, format="raw"))
        assert problem(response) == (400, "bad_parameter"), name
        assert (await server.request("HEAD", route(name, channel, format="json"))).status_code == 200


async def test_an_unknown_format_is_refused_on_every_transport(transport, channel):
    assert problem(await transport.refusal(transport.target(channel, format="xml"))) == (400, "bad_parameter")


async def test_a_string_is_bare_however_it_was_published(stack, ws, sse):
    channel = unique("guest")
    for kind in POSTERS:
        await kind(stack.edge).post(channel, '<b>"é"')
    await stack.post(channel, json='<b>"é"')
    await stack.publish(channel, ['<b>"é"'])
    for body in (rb' "\u003cb>\"\u00e9\"" ', rb'"half \ud83c"', rb'"\udf0a half"'):
        await stack.post(channel, content=body, headers={"Content-Type": "application/json"})
    expected = ['<b>"é"'] * 5 + ["half \ufffd", "\ufffd half"]
    async with sse.subscribe(channel, after="0", format="raw") as events:
        assert [(await events.frame()).data for _ in expected] == expected
    async with ws.subscribe(channel, after="0", format="raw") as events:
        assert [await asyncio.wait_for(events.socket.recv(), PATIENCE) for _ in expected] == expected
