"""Publishing at an edge's locations, where a message is a client's post."""

import pytest
import websockets

from tests.support import unique
from tests.support.moderating import lock

pytestmark = pytest.mark.anyio


@pytest.fixture
async def ask(stack):
    async with stack.edge.client() as client:
        yield client


async def test_the_location_opens_a_channel_that_v1_keeps_closed(stack, ask, ws, channel):
    assert (await ask.post(f"/v1/publish/{channel}", content="1")).status_code == 403
    headers = {"Accept": "text/json", "Content-Type": "text/x-mine"}
    async with ws.subscribe(channel) as events:
        response = await ask.post(f"/pubsub/{channel}", content="hi", headers=headers)
        event = await events.next()
    assert (response.status_code, response.json()["subscribers"]) == (201, 1)
    assert (event.data, event.content_type) == ("hi", "text/x-mine")
    assert (await ask.delete(f"/pubsub/{channel}", headers=headers)).json()["messages"] == 1
    assert await stack.stored(channel) == []


async def test_the_writer_tells_apart_locations_that_differ_only_in_when(stack, ask, channel):
    for query in ("?side=on", ""):
        assert (await ask.post(f"/pubsub/{channel}{query}", content=f"at {query}")).status_code == 202
    assert (await stack.stored(f"side:{channel}"), await stack.stored(channel)) == (["at ?side=on"], ["at "])
    assert (await ask.delete(f"/pubsub/{channel}?side=on")).status_code == 403


async def test_the_rules_size_and_rate_apply(stack, ask):
    channel = unique("limited")
    assert (await ask.post(f"/pubsub/{channel}", content="x" * 11)).status_code == 413
    assert [(await ask.post(f"/pubsub/{channel}", content="x")).status_code for _ in "123"] == [202, 202, 429]
    assert (await ask.delete(f"/pubsub/{channel}")).status_code == 429
    async with websockets.connect(f"{stack.edge.ws_url}/pubsub/{channel}", proxy=None) as socket:
        await socket.send("y")
        await socket.wait_closed()
    assert (socket.close_code, socket.close_reason[:3]) == (1008, "429")
    assert await stack.stored(channel) == ["x", "x"]


async def test_the_rules_filter_and_event_names_apply(stack, ask):
    channel, other = unique("filtered"), unique()

    async def post(body, event="chat", to=channel):
        headers = {"X-EventSource-Event": event, "Content-Type": "text/html"}
        return (await ask.post(f"/pubsub/{to}", content=body, headers=headers)).status_code

    assert [await post("x", "admin"), await post("spam"), await post("darn")] == [403, 422, 202]
    assert await post("x", to=f"{channel},{other}") == 403  # the other's rule lists no names
    [message] = (await stack.history(channel))["messages"]
    assert (message["data"], message["event"], "content_type" in message) == ("d**n", "chat", False)


async def test_a_held_post_is_accepted_and_stored_only_where_no_filter_holds_it(stack, ask, ws):
    channel, other = unique("screened"), unique()
    async with ws.subscribe(channel):
        nchan = await ask.post(f"/pubsub/{channel}", content="hm", headers={"Accept": "text/json"})
    assert (nchan.status_code, nchan.json()["messages"]) == (202, 0)
    push_stream = await ask.post(f"/both/{channel}", content="hm")
    assert (push_stream.status_code, push_stream.json()["published_messages"]) == (200, 0)
    assert (await ask.post(f"/pubsub/{channel},{other}", content="hm")).status_code == 202
    async with websockets.connect(f"{stack.edge.ws_url}/pubsub/{channel}", proxy=None) as socket:
        for text in "hm", "fine":
            await socket.send(text)
        assert await socket.recv() == "fine"
    assert (await stack.stored(channel), await stack.stored(other)) == (["fine"], ["hm"])


async def test_a_websockets_messages_come_back_in_order(stack, channel):
    async with websockets.connect(f"{stack.edge.ws_url}/pubsub/{channel}", proxy=None) as socket:
        for number in range(30):
            await socket.send(str(number))
        assert [await socket.recv() for _ in range(30)] == list(map(str, range(30)))


async def test_the_writer_goes_by_its_own_config(build_stack, config):
    location = '[[locations]]\npath = "/{}/{{channel}}"\nprotocol = "nchan"\nrole = "{}"\n'
    location += 'channel = "{}{{channel}}"\nadmin = true\n'
    narrow = location.format("narrow", "pubsub", "open:")
    stack = build_stack(config=config + narrow + location.format("listen", "subscriber", ""), edges=0)
    paths = ["narrow", "listen", "unknown"]
    wider = config + "".join(location.format(path, "pubsub", "") for path in paths)
    edge, channel = stack.add_edge(*stack.other_config(wider)), unique("other")
    await stack.publish(channel, ["kept"])
    for path in paths:
        for method in ("POST", "DELETE"):
            response = await edge.request(method, f"/{path}/{channel}")
            assert (response.status_code, "writer's config" in response.headers["tailrace-problem"]) == (
                403,
                True,
            )
    assert (await edge.request("POST", f"/narrow/{unique()}")).status_code == 202
    assert await stack.stored(channel) == ["kept"]


async def test_a_lock_stops_clients_at_both_protocols_and_not_a_publisher(stack, ask):
    channel, other = unique(), unique()
    await lock(stack, channel)
    for path in f"/pubsub/{channel}", f"/pubsub/{other},{channel}", f"/both/{channel}":
        assert (await ask.post(path, content="client")).status_code == 403
    assert (await stack.writer.request("POST", f"/pub/{channel}", content="backend")).is_success
    assert (await stack.stored(channel), await stack.stored(other)) == (["backend"], [])
