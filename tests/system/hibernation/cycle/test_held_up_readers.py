"""A reader that needs the store gets an answer in time, and holds up nobody else for long."""

import asyncio
import json
import time
from email.utils import formatdate

import pytest

from tests.support import Sse, WebSocket, eventually, problem, route, unique
from tests.support.blob_stores import Folder
from tests.support.push_stream import CONFIG as PUSH_STREAM
from tests.support.receivers import HOOK_ENV, state, webhook
from tests.support.sleeping import put_to_sleep
from tests.support.stack import Stack

pytestmark = pytest.mark.anyio

CONFIG = f"""{PUSH_STREAM}
[[channels]]
match = "hook:*"
firehose = true

[[locations]]
path = "/unstored/{{channel}}"
protocol = "push-stream"
role = "publisher"
store_messages = false

[[locations]]
path = "/existing/{{channel}}"
protocol = "nchan"
role = "subscriber"
transports = "intervalpoll"
subscribe_existing_channels_only = true
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory, receiver):
    folder, config = tmp_path_factory.mktemp("stack"), CONFIG + webhook("site", receiver.url, "hook:*")
    place = Folder(folder / "store")
    with Stack(folder, config=config, env=HOOK_ENV, **place.options) as stack:
        stack.place = place
        yield stack


@pytest.fixture
def stack(watch, running):
    return watch(running)


async def test_with_the_store_away_a_replay_is_refused_and_its_connection_goes_on(stack):
    thread, other = unique(), unique()
    ids = await stack.publish(thread, ["a", "b"])
    await put_to_sleep(stack, thread)
    async with WebSocket(stack.edge).open() as socket:
        with stack.place.unreachable():
            reply, poll = await asyncio.gather(
                socket.command("subscribe", channel=thread, last=2),
                stack.edge.request("GET", route("poll", thread, after=ids[0], timeout=1)),
            )
            assert (reply.type, reply.code) == ("error", "unavailable")
            assert problem(poll) == (503, "unavailable")
            assert (await socket.command("subscribe", channel=other)).type == "ok"
            await socket.expect_subscribed([other])
        assert (await socket.command("subscribe", channel=thread, last=2)).type == "ok"
        await socket.expect_subscribed([other, thread])
        assert await socket.data(2) == ["a", "b"]


async def test_a_replay_that_waits_for_the_store_holds_up_no_reader_from_a_later_time(stack):
    """Push stream's clients of several channels all resume from a time."""
    [id] = await stack.publish(thread := unique(), ["a"])
    await put_to_sleep(stack, thread)
    later = int(id.partition("-")[0]) // 1000 + 1
    await eventually(lambda: time.time() > later + 1, "the next second to be past")
    since = {"If-Modified-Since": formatdate(later, usegmt=True)}
    async with WebSocket(stack.edge).open() as socket:
        with stack.place.unreachable():
            await socket.socket.send(json.dumps({"op": "subscribe", "channel": thread, "last": 1}))
            poll = await stack.edge.request("GET", f"/poll/{thread}", headers=since)
            assert poll.status_code == 304
            assert (await socket.reply()).code == "unavailable"


async def test_a_location_deletes_a_channel_that_only_its_object_could_count(stack):
    await stack.publish(thread := unique(), ["a", "b"])
    await stack.writer.request("POST", f"/unstored/{thread}", content="c")
    await stack.retract(thread, (await stack.publish(thread, ["d", "e"]))[0])
    await put_to_sleep(stack, thread)
    with stack.place.unreachable():
        assert (await stack.writer.request("GET", f"/pub/{thread}")).status_code == 503
        assert (await stack.writer.request("DELETE", f"/pub/{thread}")).status_code == 200
        assert await stack.stored(thread) == []


@pytest.mark.parametrize("location", ["existing", "guarded"])
async def test_whether_a_channel_exists_needs_no_object(stack, location):
    await stack.publish(thread := unique(), ["a"])
    await put_to_sleep(stack, thread)
    with stack.place.unreachable():
        at_head = {"If-Modified-Since": formatdate(time.time() + 2, usegmt=True), "If-None-Match": "0"}
        polls = [
            stack.edge.request("GET", f"/{location}/{each}", headers=at_head) for each in (thread, unique())
        ]
        assert [poll.status_code for poll in await asyncio.gather(*polls)] == [304, 403]


async def test_the_largest_ids_are_answered_as_when_awake(stack):
    await stack.publish(thread := unique(), ["a", "b"])
    most = "9" * 19

    async def answers():
        queries = {"id": f"1-{most}"}, {"after": f"{most}-{most}"}, {"before": f"{most}-{most}"}
        pages = [await stack.edge.request("GET", route("history", thread, **each)) for each in queries]
        async with Sse(stack.edge).subscribe(thread, after=f"{most}-{most}") as events:
            return [(page.status_code, page.text) for page in pages], await events.next()

    awake = await answers()
    await put_to_sleep(stack, thread)
    assert await answers() == awake


async def test_a_webhook_repeats_a_request_of_many_sleeping_channels_in_one_attempt(stack, receiver):
    """What an attempt has fetched is forgotten before the next, once the pauses have grown to a minute."""
    threads = [unique("hook") for _ in range(400)]
    await eventually(lambda: _has_cursor(stack), "the webhook to begin")
    receiver.reply = (500, b"")
    receiver.open.clear()
    await stack.writer.request("POST", "/v1/publish", json=[{"channel": each, "data": 1} for each in threads])
    first = await receiver.next_call(0)
    assert len(json.loads(first.body)["events"]) == len(threads)
    await put_to_sleep(stack, *threads)
    errors = set()

    async def is_repeated():
        errors.add((await state(stack.writer))["last_error"])
        return len(receiver.calls) > 1

    receiver.open.set()
    await eventually(is_repeated, "the request to be repeated")
    assert errors <= {None, "status 500"}
    assert receiver.calls[1].body == first.body


async def _has_cursor(stack):
    return (await state(stack.writer))["cursor"]
