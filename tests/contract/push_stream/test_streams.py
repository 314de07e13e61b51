"""The stream, EventSource and WebSocket."""

import asyncio
import json
import re
import signal

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support.push_stream import CONFIG, echo, js_query, objects, say, streaming
from tests.support.stack import unique

pytestmark = pytest.mark.anyio


async def event(body):
    """The next event with data, and the last ID so far."""
    while "data: " not in (block := await body.until("\n\n")):
        pass
    return json.loads(re.search("^data: (.*)", block, re.M)[1]), re.search("^id: (.*)", block, re.M)[1]


async def test_a_stream_is_the_bare_text_by_default(stack):
    await say(stack, channel := unique(), "a", "b", "c")
    async with streaming(stack.edge, f"/plain/{channel}.b2") as body:
        assert body.headers["content-type"] == "text/plain"
        await say(stack, channel, '<"\n.')
        assert await body.until(".") == 'bc<"\n.'


async def test_an_edit_is_not_sent_but_later_readers_get_its_body(stack):
    await say(stack, channel := unique(), "a", "b")
    await stack.edit(channel, (await stack.history(channel))["messages"][0]["id"], 1)
    async with streaming(stack.edge, f"/plain/{channel}.b2") as body:
        await say(stack, channel, ".")
        assert await body.until(".") == "1b."


async def test_a_stream_has_a_header_pings_and_a_footer_at_its_time_limit(stack):
    await say(stack, channel := unique(), "é")
    async with streaming(stack.edge, f"/brief/{channel}.b1") as body:
        assert re.fullmatch(rf"H;1\|{channel}\|é\|2;(-1\|\|hi\|2;)+F;", await body.rest())


async def test_padding_goes_by_user_agent(stack):
    await say(stack, channel := unique(), "a", "b")
    async with streaming(stack.edge, f"/padded/{channel}.b2?ua=AnOldOne") as body:
        assert await body.until("b") == "H" + "\r\n" * 125 + "a" + "\r\n" * 100 + "b"
    async with streaming(stack.edge, f"/padded/{channel}.b2?ua=New") as body:
        assert await body.until("b") == "Hab"


async def test_text_stays_in_the_frames_string(stack):
    await say(stack, channel := unique(), "');</script>\n")
    async with streaming(stack.edge, f"/sub/{channel}.b1") as body:
        assert rf"<body><script>p(1,'{channel}','\');\u003c/script>\n','','" in await body.until("</script>")


async def test_a_stream_ends_when_its_last_channel_is_deleted(stack):
    a, b = unique(), unique()
    await say(stack, a, "old")
    async with streaming(stack.edge, f"/lines/{a}/{b}") as body:
        await stack.erase(a)
        assert json.loads(await body.until("\n")).items() >= {"id": -2, "channel": a}.items()
        await say(stack, a, "unheard")
        await say(stack, b, "heard")
        assert json.loads(await body.until("\n"))["text"] == "heard"
        await stack.erase(b)
        assert json.loads(await body.rest())["text"] == "Channel deleted"


async def test_no_message_on_several_channels_has_a_position_that_loses_a_later_one(stack):
    a, b = unique(), unique()
    for number in range(3):
        await say(stack, b, f"b{number}")
        await say(stack, a, f"a{number}")
    async with streaming(stack.edge, f"/lines/{a}.b9/{b}.b9") as body:
        got = [json.loads(await body.until("\n")) for _ in range(6)]
    for index, message in enumerate(got[:-1]):
        headers = {"If-Modified-Since": message["time"], "If-None-Match": message["tag"]}
        again = await stack.edges[1].request("GET", f"/poll/{a}/{b}", headers=headers)
        assert {each["text"] for each in objects(again.text)} >= {each["text"] for each in got[index + 1 :]}


async def test_an_event_source_resumes_by_itself_even_before_any_message(stack):
    await say(stack, channel := unique(), "old")
    async with streaming(stack.edge, f"/ev/{channel}") as body:
        assert body.headers["content-type"] == "text/event-stream; charset=utf-8"
        last_id = re.fullmatch(": \nid: (.*)\n\n", await body.until("\n\n"))[1]
    await say(stack, channel, "one\n\nline", "two")
    for text in ("one\n\nline", "two"):
        async with streaming(stack.edges[1], f"/ev/{channel}.b9", {"Last-Event-ID": last_id}) as body:
            message, last_id = await event(body)
            assert message["text"] == text


async def test_plain_text_cannot_end_an_event(stack):
    await say(stack, channel := unique(), "a\r\revent: b\r\nc")
    async with streaming(stack.edge, f"/ev-plain/{channel}.b1") as body:
        assert (await body.until("\n\n")).startswith(": a\n: b\nid: ")
        assert (await body.until("\n\n")).partition("\n")[2] == "data: a\ndata: event: b\ndata: c\n\n"
        assert await body.until("\n") == ": -1\n"


async def test_a_websocket_resumes_by_its_arguments(stack):
    url = f"/ws/{(channel := unique())}?"
    async with connect(stack.edge.ws_url + url + js_query(), proxy=None) as socket:
        last = json.loads(await socket.recv())
        assert last["id"] == -3
        await (await socket.ping())
    await say(stack, channel, "one")
    await stack.post(channel, content=b"\xff", headers={"Content-Type": "application/octet-stream"})
    for text in ("one", "\ufffd"):
        async with connect(stack.edges[1].ws_url + url + js_query(last), proxy=None) as socket:
            await socket.recv()
            last = json.loads(await socket.recv())
            assert last["text"] == text


async def test_a_websocket_closes_after_the_deletion(stack):
    await say(stack, channel := unique(), "one")
    async with connect(f"{stack.edge.ws_url}/ws/{channel}.b1", proxy=None) as socket:
        await socket.recv()
        await socket.send("not allowed")
        await stack.erase(channel)
        assert [json.loads(each)["id"] async for each in socket] == [-2]
    assert await stack.stored(channel) == []


async def test_a_drain_ends_every_transport_cleanly_with_a_position(build_stack, lane):
    stack, channel = build_stack(lane=lane, edges=2, config=CONFIG), unique()
    edge = stack.edges[1]
    async with (
        streaming(edge, f"/sub/{channel}/open:quiet?{js_query(streamid=0)}") as frame,
        connect(f"{edge.ws_url}/ws/{channel}?{js_query()}", proxy=None) as socket,
    ):
        query = js_query(json.loads(await socket.recv()), callback="cb")
        polls = asyncio.gather(
            *(edge.request("GET", f"/{kind}/{channel}?{query}") for kind in ("lp", "jsonp"))
        )
        while (await stack.info(channel))["subscribers"] < 4:
            pass
        edge.send_signal(signal.SIGTERM)
        assert re.search(r"<script>p\(-3,[^<]*</script></body>\Z", await frame.rest())
        with pytest.raises(ConnectionClosed, match="1012"):
            await socket.recv()
        by_header, by_argument = await polls
    assert (by_header.text, by_argument.text[:12]) == ("cb([]);", 'cb([{"id":-3')
    await say(stack, channel, "after")
    assert '"after"' in (await stack.edge.request("GET", f"/lp/{channel}", headers=echo(by_header))).text


async def test_a_websockets_header_and_footer_are_frames(stack):
    async with connect(f"{stack.edge.ws_url}/ws-brief/{unique()}", proxy=None) as socket:
        assert [each async for each in socket] == ["H", "F"]


async def test_published_xml_passes_but_cannot_run(stack):
    await say(stack, channel := unique(), "<a/>")
    async with streaming(stack.edge, f"/xml/{channel}.b1") as body:
        assert (await body.until(">"), body.headers["content-security-policy"]) == ("<a/>", "sandbox")
