"""Input that real clients send, which is easy to misread."""

import time

import pytest

from tests.support import route
from tests.support.raw_http import RawHttp

pytestmark = pytest.mark.anyio


async def test_text_cut_inside_an_emoji_is_mended(stack, channel):
    await stack.post(channel, content=rb'{"t":"cut \ud83d","whole":"\ud83d\ude00","path":"\\ud83d"}')
    batch = rb'[{"channel":"%b","data":"\ude00 cut"}]' % channel.encode()
    await stack.writer.request("POST", "/v1/publish", content=batch)
    first = {"t": "cut \ufffd", "whole": "\U0001f600", "path": "\\ud83d"}
    assert await stack.stored(channel) == [first, "\ufffd cut"]


async def test_a_single_publish_can_be_retried_in_a_batch(stack, channel):
    first = await stack.post(channel, json="hi", headers={"Idempotency-Key": "q"})
    again = await stack.writer.request(
        "POST", "/v1/publish", json=[{"channel": channel, "data": "hi", "key": "q"}]
    )
    assert again.json()["results"] == [first.json() | {"repeated": True}]


@pytest.mark.parametrize("name", ["event", "sender"])
async def test_a_batch_refuses_labels_that_it_would_drop(stack, channel, name):
    response = await stack.writer.request(
        "POST", f"/v1/publish?{name}=x", json=[{"channel": channel, "data": 1}]
    )
    assert (response.status_code, response.json()["code"]) == (400, "bad_parameter")


async def test_an_empty_position_far_beyond_a_long_channel_resets_to_its_head(stack, transport, channel):
    ids = await stack.publish(channel, range(1100))
    async with transport.subscribe(channel, after=f"{int(time.time() * 1000) + 61_000}-0") as events:
        gap = await events.next()
    assert (gap.type, gap.reason, gap.id) == ("gap", "reset", ids[-1])


def test_http_1_0_is_answered_and_closed(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(
            http.request("POST", route("publish", channel), body=b"1").replace(b"HTTP/1.1", b"HTTP/1.0")
        )
        assert http.response().status_code == 201
        assert http.is_closed()
