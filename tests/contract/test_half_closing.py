"""A client may say that it has finished sending, and still wait for its answer."""

import socket

import pytest

from tests.support import RawHttp, eventually, route

pytestmark = pytest.mark.anyio


def send_last(http, data):
    http.send(data)
    http.socket.shutdown(socket.SHUT_WR)


async def subscribers(stack, channel, count):
    async def counted():
        return (await stack.info(channel))["subscribers"] == count

    await eventually(counted, f"{count} subscribers")


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}], ids=["kept", "closing"])
async def test_a_publish_is_answered(stack, channel, headers):
    with RawHttp(stack.writer) as http:
        send_last(http, http.request("POST", route("publish", channel), headers, b"hello"))
        assert http.response().status_code == 201
        assert http.is_closed()
    assert await stack.stored(channel) == ["hello"]


async def test_every_whole_request_is_answered_and_half_of_one_is_dropped(stack, channel):
    with RawHttp(stack.writer) as http:
        posts = [http.request("POST", route("publish", channel), body=text) for text in (b"a", b"b", b"cut")]
        send_last(http, b"".join(posts)[:-1])
        assert [http.response().status_code for _ in range(2)] == [201, 201]
        assert http.is_closed()
    assert await stack.stored(channel) == ["a", "b"]


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}], ids=["kept", "closing"])
@pytest.mark.parametrize("size", [5, 1_000_000])
async def test_history_is_answered(stack, channel, size, headers):
    await stack.post(channel, content="x" * size)
    with RawHttp(stack.edge) as http:
        send_last(http, http.request("GET", route("history", channel), headers))
        assert [message["data"] for message in http.response().json()["messages"]] == ["x" * size]
        assert http.is_closed()


async def test_a_poll_waits_for_its_message(stack, channel):
    with RawHttp(stack.edge) as http:
        send_last(http, http.request("GET", route("poll", channel, after="0", timeout=300)))
        assert http.socket.recv(100, socket.MSG_PEEK) == b"HTTP/1.1 ", "the edge looks whether we have left"
        await subscribers(stack, channel, 1)
        await stack.publish(channel, ["late"])
        assert [event["data"] for event in http.response().json()["events"]] == ["late"]
        assert http.is_closed()


async def test_a_poller_that_leaves_afterwards_is_let_go(stack, channel):
    with RawHttp(stack.edge) as http:
        send_last(http, http.request("GET", route("poll", channel, after="0", timeout=300)))
        assert http.socket.recv(1, socket.MSG_PEEK)
        await subscribers(stack, channel, 1)
    await subscribers(stack, channel, 0)
