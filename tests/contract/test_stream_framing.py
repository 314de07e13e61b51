"""How a stream's body is framed, which decides when a client sees an event and whether it notices a cut."""

import signal
import socket
from contextlib import ExitStack

import pytest
import requests
from sseclient import SSEClient

from tests.support import PATIENCE, RawHttp, route, unique
from tests.support.raw_streams import HANDSHAKE

pytestmark = pytest.mark.anyio


@pytest.fixture
def session():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def get(session, url):
    return session.get(url, stream=True, timeout=PATIENCE)


def open_stream(edge, target, version):
    """The connection, and the head of its response in lower case."""
    http = RawHttp(edge)
    http.send(http.request("GET", target).replace(b"HTTP/1.1", version))
    return http, http.read_until(b"\r\n\r\n").lower()


async def test_requests_gets_each_line_at_once(stack, session, channel):
    with get(session, stack.edge.url + route("sse", channel)) as response:
        lines = response.iter_lines()
        assert b"event: subscribed" in lines
        (id,) = await stack.publish(channel, ["short"])
        assert f"id: {id}".encode() in lines
        assert next(lines).endswith(b'"data":"short"}')


async def test_an_event_that_a_dying_edge_cuts_short_is_not_delivered(build_stack, lane, session, channel):
    stack = build_stack(lane=lane)
    with get(session, stack.edge.url + route("sse", channel)) as response:
        events = SSEClient(response.iter_content(None)).events()
        assert next(events).event == "subscribed"
        # Far more than the sockets hold, so the edge is in the middle of an event when it dies.
        for _ in range(12):
            assert (await stack.post(channel, content="x" * 1_000_000)).status_code == 201
        whole = [next(events)]
        stack.edge.kill()
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            whole.extend(events)
    assert all(event.data.endswith('"}') for event in whole)


@pytest.mark.parametrize("name", ["sse", "iframe"])
def test_a_stream_that_ends_in_good_order_is_whole(build_stack, lane, session, channel, name):
    stack = build_stack(lane=lane)
    with get(session, stack.edge.url + route(name, channel)) as response:
        pieces = iter(response.raw.read1, b"")  # also for the iframe, which has no chunks
        assert any(b"subscribed" in piece for piece in pieces)
        stack.edge.send_signal(signal.SIGTERM)
        assert (b"retry: " if name == "sse" else b"again(") in b"".join(pieces)


async def test_a_crowd_gets_chunks_only_where_it_speaks_http_1_1(stack, channel):
    with ExitStack() as connections:
        crowd = []
        for version in [b"HTTP/1.1", b"HTTP/1.0"] * 100:  # so many that the edge writes to them in bulk
            http, head = open_stream(stack.edge, route("sse", channel, format="raw"), version)
            connections.enter_context(http)
            chunked = version == b"HTTP/1.1"
            assert (b"transfer-encoding: chunked" in head) == chunked
            http.read_until(b"}\n\n\r\n" if chunked else b"}\n\n")
            crowd.append((http, chunked))
        id = (await stack.post(channel, content="hello")).json()["id"]
        event = f"id: {id}\ndata: hello\n\n".encode()
        for http, chunked in crowd:
            expected = b"%x\r\n%b\r\n" % (len(event), event) if chunked else event
            assert http.read_until(expected[-10:]) == expected


@pytest.mark.parametrize("size", [10, 40_000, 1_000_000], ids=["small", "shared", "blob"])
async def test_a_stream_of_several_channels_frames_messages_of_any_size(stack, sse, channel, size):
    other = unique()
    async with sse.subscribe(channel, other) as live:
        for letter in "ab":
            await stack.post(channel, content=letter * size)
        assert await live.data(2) == ["a" * size, "b" * size]
    async with sse.subscribe(channel, other, last=2) as replay:
        assert await replay.data(2) == ["a" * size, "b" * size]


@pytest.mark.parametrize("name", ["sse", "iframe"])
async def test_a_stream_asks_not_to_be_compressed_on_the_way(stack, channel, name):
    response = await stack.edge.request("HEAD", route(name, channel))
    assert response.headers["cache-control"] == "no-store, no-transform"


@pytest.mark.parametrize("name", ["sse", "iframe"])
async def test_head_claims_no_length_for_a_stream(stack, channel, name):
    response = await stack.edge.request("HEAD", route(name, channel))
    assert response.status_code == 200
    assert "content-length" not in response.headers


def test_a_stream_ends_when_its_client_closes_its_own_side(stack, channel):
    http, _ = open_stream(stack.edge, route("sse", channel), b"HTTP/1.0")
    with http:
        http.read_until(b"}\n\n")
        http.socket.shutdown(socket.SHUT_WR)
        assert http.is_closed()


@pytest.mark.parametrize(("name", "headers", "status"), [("sse", {}, b"200"), ("ws", HANDSHAKE, b"101")])
def test_a_stream_follows_the_answer_to_a_request_ahead_of_it(stack, channel, name, headers, status):
    with RawHttp(stack.edge) as http:
        target = route(name, channel)
        http.send(http.request("OPTIONS", target) + http.request("GET", target, headers))
        assert http.response().status_code == 204
        assert http.read_until(b'"subscribed"').startswith(b"HTTP/1.1 " + status)
