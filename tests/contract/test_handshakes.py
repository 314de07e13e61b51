"""A WebSocket's opening handshake, as RFC 6455 has it."""

import pytest
import websockets

from tests.support import RawHttp, problem, route, token
from tests.support.raw_streams import HANDSHAKE

pytestmark = pytest.mark.anyio


def shake(edge, changes, version=b"HTTP/1.1"):
    headers = {name: value for name, value in (HANDSHAKE | changes).items() if value is not None}
    with RawHttp(edge) as http:
        http.send(http.request("GET", route("ws"), headers).replace(b"HTTP/1.1", version))
        return http.response()


@pytest.mark.parametrize("version", ["8", "14", "x"])
def test_another_version_is_told_which_we_speak(stack, version):
    response = shake(stack.edge, {"Sec-WebSocket-Version": version})
    assert problem(response) == (426, "upgrade_required")
    assert (response.headers["sec-websocket-version"], response.headers["upgrade"]) == ("13", "websocket")


@pytest.mark.parametrize("key", [None, "", "c2hvcnQ=", "A" * 24, "A" * 23 + "=", "!" * 22 + "=="], ids=repr)
def test_a_key_must_be_16_bytes(stack, key):
    response = shake(stack.edge, {"Sec-WebSocket-Key": key})
    assert problem(response) == (400, "bad_request")
    assert "Sec-WebSocket-Key" in response.json()["detail"]


def test_a_handshake_needs_a_version_and_http_1_1(stack):
    assert problem(shake(stack.edge, {"Sec-WebSocket-Version": None})) == (400, "bad_request")
    assert problem(shake(stack.edge, {}, b"HTTP/1.0")) == (400, "bad_request")


@pytest.mark.parametrize("offered", [["tailrace"], ["json", "tailrace"]], ids=str)
async def test_our_subprotocol_is_accepted(stack, channel, offered):
    url = stack.edge.ws_url + route("ws", channel)
    async with websockets.connect(url, subprotocols=offered, proxy=None) as socket:
        assert socket.subprotocol == "tailrace"
        assert "subscribed" in await socket.recv()


async def test_other_subprotocols_are_not_chosen_and_the_log_says_so_once(build_stack, lane):
    edge = build_stack(lane=lane, writers=0).edge
    url = edge.ws_url + route("ws")
    for _ in range(3):
        async with websockets.connect(url, subprotocols=["json", token()], proxy=None) as socket:
            assert socket.subprotocol is None
    (warning,) = [record for record in edge.records() if "subprotocol" in record["event"]]
    assert "'tailrace'" in warning["event"]
    assert warning["offered"] == ["json", "..."]
