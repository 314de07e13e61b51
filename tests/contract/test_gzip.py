"""Pages, polls and the browser client in gzip."""

import asyncio
import gzip
import json

import pytest

from tests.support import eventually, route, unique

pytestmark = pytest.mark.anyio

TEXT = "a comment that is worth compressing " * 50


async def wire(server, target, accepted="gzip", method="GET"):
    """The response's headers, and its body as it was sent."""
    async with server.client() as client:
        del client.headers["accept-encoding"]
        headers = {} if accepted is None else {"Accept-Encoding": accepted}
        async with client.stream(method, target, headers=headers) as response:
            assert response.status_code == 200
            return response.headers, b"".join([piece async for piece in response.aiter_raw()])


@pytest.mark.parametrize("repeats", [1, 500], ids=["small", "large"])
async def test_each_is_the_plain_answer_compressed(stack, channel, repeats):
    await stack.publish(channel, [TEXT * repeats])
    await stack.publish(other := unique(), [TEXT])
    for server, target in [
        (stack.edge, route("history", channel)),
        (stack.writer, route("history", channel)),
        (stack.edge, route("poll", channel, after="0")),
        (stack.edge, f"/v1/poll?channel={channel}&after=0&channel={other}&after=0"),
        (stack.edge, "/v1/client.js"),
    ]:
        plain_headers, plain = await wire(server, target, None)
        headers, body = await wire(server, target)
        assert (plain_headers.get("content-encoding"), headers["content-encoding"]) == (None, "gzip")
        assert gzip.decompress(body) == plain and len(body) < len(plain) / 2
        for name in "content-type", "cache-control", "vary":
            assert headers[name] == plain_headers[name]
        assert "accept-encoding" in headers["vary"]
        assert (await wire(server, target, method="HEAD"))[0]["content-length"] == str(len(body))


async def test_a_client_that_declines_gzip_does_not_get_it(stack, channel):
    await stack.publish(channel, [TEXT])
    for target in route("history", channel), route("poll", channel, after="0"), "/v1/client.js":
        for accepted, encoding in ("br, GZip;q=0.5", "gzip"), ("*, gzip;q=0", None):
            assert (await wire(stack.edge, target, accepted))[0].get("content-encoding") == encoding


async def test_a_short_answer_is_left_plain(stack, channel):
    await stack.publish(channel, ["short"])
    for target in route("history", channel), route("poll", channel, after="0"):
        assert "content-encoding" not in (await wire(stack.edge, target))[0]


@pytest.mark.parametrize("repeats", [1, 500], ids=["small", "large"])
async def test_polls_that_wait_together_each_get_their_own_encoding_and_cursor(stack, channel, repeats):
    [cursor] = await stack.publish(channel, ["first"])
    alone, asked = f"/v1/poll?channel={channel}&after={cursor}", []
    for own in unique(), unique():
        both = f"{alone}&channel={own}&after={(await stack.publish(own, [1]))[0]}"
        asked += [(alone, "gzip"), (alone, None), (both, "gzip"), (both, None)]
    polls = asyncio.gather(*(wire(stack.edge, *each) for each in asked))

    async def all_wait():
        return (await stack.info(channel))["subscribers"] == len(asked)

    await eventually(all_wait, "the polls to wait")
    await stack.publish(channel, [TEXT * repeats])
    bodies = [body for _, body in await polls]
    assert [gzip.decompress(body) for body in bodies[::2]] == bodies[1::2]
    answers = [json.loads(body) for body in bodies[1::2]]
    assert {event["data"] for answer in answers for event in answer["events"]} == {TEXT * repeats}
    assert len({answer["cursor"] for answer in answers}) == 3
