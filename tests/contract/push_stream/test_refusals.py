"""What a subscriber location refuses, and how it says so."""

import json

import pytest
from websockets.asyncio.client import connect

from tests.support.push_stream import say, streaming
from tests.support.raw_http import RawHttp
from tests.support.raw_streams import HANDSHAKE
from tests.support.stack import unique

pytestmark = pytest.mark.anyio

EXPLAIN = "x-nginx-pushstream-explain"


@pytest.mark.parametrize(
    ("target", "status", "explain"),
    [
        ("/plain/", 400, "No channel id provided."),
        ("/plain/open:a/ALL", 403, "Channel id not authorized for this method."),
        ("/ev/open:*", 403, "Channel id not authorized for this method."),
        ("/guarded/open:" + "x" * 26, 400, "Channel id is too large."),
        ("/guarded/open:nothing", 403, "Subscriber could not create channels."),
        ("/guarded/open:all1", 403, "Subscribed too much wildcard channels."),
        ("/guarded/open:a/open:all1/open:all2", 403, "Subscribed too much wildcard channels."),
        ("/jsonp/open:a?callback=alert(1)//", 400, "The callback must be a plain name."),
        ("/ws/open:a", 400, "Don't have at least one of the mandatory headers"),
    ],
)
async def test_the_cause_is_in_a_header(stack, target, status, explain):
    response = await stack.edge.request("GET", target)
    assert (response.status_code, response.text) == (status, "")
    assert response.headers[EXPLAIN].startswith(explain)


async def test_only_get_and_options_are_served(stack):
    post = await stack.edge.request("POST", "/lp/open:a")
    assert (post.status_code, post.headers["allow"]) == (405, "GET")
    options = await stack.edge.request("OPTIONS", "/lp/open:a")
    assert (options.status_code, options.headers["access-control-allow-methods"]) == (200, "GET")
    assert "access-control-allow-origin" not in (await stack.edge.request("GET", "/poll/open:a")).headers


async def test_a_channel_is_authorized_while_it_holds_a_message(stack):
    await say(stack, channel := unique(), "one")
    target = f"/guarded/{channel}.b1/open:all"
    assert (await stack.edge.request("GET", target)).text == "one"
    await stack.erase(channel)
    assert (await stack.edge.request("GET", target)).status_code == 403


async def test_a_channel_can_be_full(stack):
    async with streaming(stack.edge, target := f"/single/{unique()}"):
        response = await stack.edge.request("GET", target)
    assert response.headers[EXPLAIN] == "Subscribers limit per channel has been exceeded."


async def test_a_refused_websocket_is_upgraded_and_then_closed(stack):
    async with connect(f"{stack.edge.ws_url}/ws/ALL", proxy=None) as socket:
        await socket.wait_closed()
    explain = "Channel id not authorized for this method."
    assert socket.close_code == 1008
    assert json.loads(socket.close_reason) == {"http_status": 403, "explain": explain}


@pytest.mark.parametrize(("version", "expected"), [("8", b" 101 "), ("7", b"sec-websocket-version: 8, 13")])
def test_an_old_handshake_is_judged_as_the_module_judges_it(stack, version, expected):
    with RawHttp(stack.edge) as client:
        request = client.request("GET", "/ws/open:a", HANDSHAKE | {"Sec-WebSocket-Version": version})
        client.send(request.replace(b"HTTP/1.1\r\nHost: localhost", b"HTTP/1.0"))
        assert expected in client.read_until(b"\r\n\r\n")
