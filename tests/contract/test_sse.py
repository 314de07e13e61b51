"""What only an event stream has: its fields and headers."""

import pytest

from tests.support import problem, unique

pytestmark = pytest.mark.anyio


async def test_a_stream_asks_not_to_be_cached_or_buffered(sse, channel):
    async with sse.subscribe(channel) as events:
        assert events.headers["content-type"].startswith("text/event-stream")
        assert "no-" in events.headers["cache-control"]
        assert events.headers["x-accel-buffering"] == "no"


async def test_id_is_the_events_position_and_event_is_its_type(stack, sse):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(4))
    ids.append((await stack.post(channel, json=4, params={"event": "comment"})).json()["id"])
    async with sse.open(sse.target(channel, after=ids[0])) as events:
        frames = [await events.frame() for _ in range(5)]
    assert [frame.event for frame in frames] == ["subscribed", "gap", "message", "message", "message"]
    assert [frame.id for frame in frames] == [frame.json()["id"] for frame in frames] == ids


async def test_the_raw_format_sends_the_body_under_its_event_name(stack, sse, channel):
    body = "<p>one</p>\n\nevent: forged"
    async with sse.subscribe(channel, format="raw") as events:
        response = await stack.post(channel, content=body, params={"event": "comment"})
        frame = await events.frame()
    assert (frame.event, frame.data, frame.id) == ("comment", body, response.json()["id"])


async def test_the_raw_format_keeps_json_as_json_and_other_events_as_they_are(stack, sse):
    channel = unique("keep3")
    ids = await stack.publish(channel, [0, 1, {"n": 2**70}, ["text"], None])
    async with sse.open(sse.target(channel, after=ids[0], format="raw")) as events:
        frames = [await events.frame() for _ in range(5)]
        await stack.retract(channel, ids[4])
        frames.append(await events.frame())
    assert [frame.event for frame in frames] == ["subscribed", "gap", *["message"] * 3, "retracted"]
    assert [frame.json() for frame in frames[2:5]] == [{"n": 2**70}, ["text"], None]
    assert (frames[1].json()["missed"], frames[5].json()["target"]) == (1, ids[4])


async def test_no_line_ending_in_a_raw_body_can_start_a_field(stack, sse, channel):
    async with sse.subscribe(channel, format="raw") as events, sse.subscribe(channel) as plain:
        for body in ["a\rid: 1-1\r\rb", "a\r\nid: 1-1\r\n\r\nb"]:
            id = (await stack.post(channel, content=body)).json()["id"]
            frame = await events.frame()
            assert (frame.data, frame.id) == ("a\nid: 1-1\n\nb", id)
            assert await plain.data(1) == [body]


async def test_an_unknown_format_is_refused(sse, channel):
    assert problem(await sse.refusal(sse.target(channel, format="xml"))) == (400, "bad_parameter")
