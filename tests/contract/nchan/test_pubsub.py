"""A pubsub location, where the same URL takes subscribers and their posts."""

import pytest
from websockets.exceptions import InvalidStatus

from tailrace_shared.model.digests import digest
from tests.support import unique

from .clients import closing, echo, frame, id_in, socket

pytestmark = pytest.mark.anyio


@pytest.fixture
def channel():
    """Its rule lets only backends publish to /v1, which does not bind a location."""
    return unique("room")


async def test_a_post_reaches_a_long_poll_byte_for_byte(stack, channel):
    path, body, headers = f"/both/{channel}", b"<p>\xff", {"Content-Type": "text/html; charset=latin1"}
    posted = await stack.edge.request("POST", path, content=body, headers=headers | {"Accept": "text/json"})
    response = await stack.edges[1].request("GET", path)
    assert (posted.status_code, response.content) == (202, body)
    assert response.headers["content-type"] == headers["Content-Type"]
    assert posted.json()["last_message_id"] == id_in(response.headers)
    await stack.edge.request("PUT", path, content=b"untyped")
    assert "content-type" not in (await stack.edge.request("GET", path, headers=echo(response))).headers


async def test_ids_that_the_log_cannot_name_are_channels_of_their_own(stack, channel):
    lookalike = f"{channel}_~~{digest(f'{channel}*'.encode()).decode()}"
    ids = [f"{channel}*", f"{channel}_", lookalike, f"{channel}{'é' * 400}a", f"{channel}{'é' * 400}b"]
    for id in ids:
        assert (await stack.edge.request("POST", f"/both/{id}", content=id)).status_code == 202
    assert [(await stack.edge.request("GET", f"/both/{id}")).text for id in ids] == ids
    assert len(await stack.stored(lookalike)) == 1


async def test_a_socket_hears_its_own_messages_in_order_and_no_heartbeat(stack, channel):
    messages = [*map(str, range(20)), b"\x00\xff", ""]
    async with socket(stack.edge, f"/both/{channel.replace(':', '%3A')}") as websocket:
        await websocket.send("PING")
        assert await frame(websocket) == "PONG"
        for message in messages:
            await websocket.send(message)
        assert [await frame(websocket) for _ in messages] == messages


async def test_publishers_may_have_other_channels_and_transports(stack, channel):
    async with (
        socket(stack.edge, f"/no-frames/{channel}") as listener,
        socket(stack.edge, f"/relay/{unique()}", additional_headers={"X-To": channel}) as relay,
        socket(stack.edge, f"/post-only/{channel}") as poster,
    ):
        await relay.send("relayed")
        assert await frame(listener) == "relayed"
        await poster.send("posted")
        assert (await frame(poster)).startswith("queued messages: 2\r\n")
        assert await frame(listener) == "posted"
        await listener.send("no")
        assert (await closing(listener))[0] == 1008
    assert (await stack.edge.request("GET", f"/post-only/{channel}")).text.startswith("queued messages: 2")


async def test_delete_ends_the_subscribers_of_a_channel_that_has_had_no_message(stack, channel):
    for _ in range(2):
        async with socket(stack.edges[1], f"/both/{channel}") as websocket:
            assert (await stack.edge.request("DELETE", f"/both/{channel}")).status_code == 200
            assert await closing(websocket) == (1001, "410 Gone")


async def test_a_client_may_not_delete_unless_the_location_says_so(stack, channel):
    path = f"/post-only/{channel}"
    await stack.edge.request("POST", path, content=b"kept")
    assert (await stack.edge.request("DELETE", path)).status_code == 403
    assert await stack.stored(channel) == ["kept"]


async def test_whom_the_application_refuses_publishes_nothing(stack, channel):
    path, refuse = f"/both-guarded/{channel}", {"X-Verdict": "refuse"}
    assert (await stack.edge.request("POST", path, content=b"1", headers=refuse)).status_code == 403
    with pytest.raises(InvalidStatus, match="401"):
        await socket(stack.edge, path, additional_headers=refuse)
    elsewhere = {"Origin": "https://other.example"}
    assert (await stack.edge.request("POST", path, content=b"2", headers=elsewhere)).status_code == 403
    async with socket(stack.edge, path) as websocket:
        await websocket.send("3")
        assert await frame(websocket) == "3"
    assert await stack.stored(channel) == [3]
