"""No client can tell that a channel is asleep, and no read wakes it."""

import asyncio
import os
from contextlib import contextmanager, suppress

import pytest

from tests.support import Sse, WebSocket, bearer, eventually, problem, route, token, unique
from tests.support.events import Ended
from tests.support.firehose import Backend, told
from tests.support.push_stream import CONFIG as PUSH_STREAM
from tests.support.push_stream import say, texts
from tests.support.receivers import HOOK_ENV, webhook
from tests.support.scraping import Scrape, metered
from tests.support.sleeping import asleep, put_to_sleep
from tests.support.stack import Stack

from .looking import file_of

pytestmark = pytest.mark.anyio

LARGE = "x" * 300_000
MORE = """
[[locations]]
path = "/nchan/{channel}"
protocol = "nchan"
role = "pubsub"

[[channels]]
match = "fire:*"
subscribe = "anyone"
firehose = true

[[channels]]
match = "own:*"
publish = "token"
authors_may = ["retract"]

[[channels]]
match = "value:*"
subscribe = "anyone"
mode = "latest"
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory, receiver):
    folder, config = (
        tmp_path_factory.mktemp("stack"),
        PUSH_STREAM + MORE + webhook("site", receiver.url, "fire:hook:*"),
    )
    (store := folder / "store").mkdir()
    with Stack(folder, config=config, edges=0, flags=["--blobs", store], env=HOOK_ENV) as stack:
        metered(stack.add_edge)
        stack.store = store
        yield stack


@pytest.fixture
def stack(watch, running):
    return watch(running)


@pytest.fixture
def channel():
    return unique("fire")


def fetches(stack):
    return Scrape(stack.edge)("object_fetches_total")


@contextmanager
def away(stack):
    """Like a folder that is not mounted, it is there and empty."""
    moved = stack.store.rename(stack.store.with_name("away"))
    stack.store.mkdir()
    try:
        yield
    finally:
        stack.store.rmdir()
        moved.rename(stack.store)


@contextmanager
def hanging(file):
    """Opening a named pipe blocks, as a network file system can."""
    moved = file.rename(file.with_name("moved"))
    os.mkfifo(file)
    try:
        yield
    finally:
        pipe = os.open(file, os.O_RDWR)
        moved.rename(file)
        os.close(pipe)


async def changed_thread(stack, channel):
    ids = await stack.publish(channel, [0, 1, LARGE, 3, 4, 5])
    await stack.edit(channel, ids[1], "first edit")
    await stack.edit(channel, ids[1], LARGE + "!")
    await stack.retract(channel, ids[3])
    return ids


async def test_pages_counts_and_their_tags_stay_the_same(stack, channel):
    ids = await changed_thread(stack, channel)
    queries = [{}, {"limit": 2}, {"before": ids[4]}, {"after": ids[0]}, {"after": "0", "limit": 1}]
    queries += [{"id": id} for id in ids]
    targets = [route("history", channel, **query) for query in queries]
    asked = [(server, target) for server in (stack.edge, stack.writer) for target in targets]
    asked += (stack.edge, f"/v1/counts?channel={channel}"), (stack.writer, route("channels", channel))

    async def answers():
        responses = [await server.request("GET", target) for server, target in asked]
        return [(each.status_code, each.headers.get("etag"), each.text) for each in responses]

    awake = await answers()
    assert [status for status, *_ in awake].count(200) == len(asked) - 2  # all but the retracted message
    await put_to_sleep(stack, channel)
    assert await answers() == awake
    again = await stack.edge.request("GET", targets[0], headers={"If-None-Match": awake[0][1]})
    assert again.status_code == 304
    assert asleep(stack, channel)


async def test_a_replay_has_edits_retractions_and_large_messages(stack, channel, transport):
    await changed_thread(stack, channel)
    await put_to_sleep(stack, channel)
    async with transport.subscribe(channel, after="0") as events:
        expected = [0, LARGE + "!", LARGE, 4, 5, f"edited: {LARGE}!", "retracted"]
        assert told(await events.take(7)) == expected
    assert asleep(stack, channel)


async def test_a_latest_channel_gives_its_value(stack):
    await stack.edit(channel := unique("value"), (await stack.publish(channel, [1, 2]))[1], 3)
    await put_to_sleep(stack, channel)
    async with Sse(stack.edge).subscribe(channel, last=1) as events:
        assert await events.data(1) == [3]


async def test_a_crowd_costs_one_fetch_and_the_head_none(stack, channel):
    ids = await stack.publish(channel, [f"{n:200}" for n in range(3000)])
    await put_to_sleep(stack, channel)
    before, sse = fetches(stack), Sse(stack.edge)
    async with sse.subscribe(channel, after=ids[-1]), sse.subscribe(channel):
        counts = await stack.edge.request("GET", f"/v1/counts?channel={channel}")
        assert (counts.json(), fetches(stack)) == ({"counts": {channel: 3000}}, before)
        pages = await asyncio.gather(*(stack.history(channel, limit=n) for n in [*[50] * 10, 1, 1000]))
    assert [len(page["messages"]) for page in pages] == [*[50] * 10, 1, 1000]
    assert fetches(stack) == before + 1


async def test_a_subscriber_catches_up_through_sleeps_and_wakes(stack, channel):
    """It reads slowly, and the replay is more than its socket holds."""
    sent = [f"{n:20000}" for n in range(600)]
    for at in range(0, len(sent), 100):
        await stack.publish(channel, sent[at : at + 100])
    async with Sse(stack.edge).subscribe(channel, after="0") as events:
        got = []
        for round in range(3):
            await put_to_sleep(stack, channel)
            got += await events.data(150)
            await stack.publish(channel, [round])
            got += await events.data(50)
        assert got + await events.data(3) == [*sent, 0, 1, 2]


async def test_with_the_store_away_history_is_refused_and_only_replays_wait(stack, channel):
    ids = await stack.publish(channel, ["a", "b"])
    await put_to_sleep(stack, channel)
    sse = Sse(stack.edge)

    async def replay(**start):
        async def attempt():
            with suppress(Ended):  # after a few seconds, an EventSource is told to come back
                async with sse.subscribe(channel, **start) as events:
                    return await events.next()

        return await eventually(attempt, "the replay")

    with away(stack):
        before = fetches(stack)
        replays = asyncio.gather(replay(after=ids[0]), replay(last=2))
        await eventually(lambda: fetches(stack) > before, "a fetch to fail")
        for server in stack.edge, stack.writer:
            assert problem(await server.request("GET", route("history", channel))) == (503, "unavailable")
        async with sse.subscribe(channel) as new, sse.subscribe(channel, after=ids[1]):
            assert new.subscribed[channel].id == ids[1]
        assert not replays.done()
    assert told(await replays) == ["b", "a"]


async def test_a_store_that_hangs_delays_no_other_channel(stack, channel):
    ids = await stack.publish(channel, [f"{n:200}" for n in range(4000)])
    await stack.publish(other := unique("fire"), range(200))
    await put_to_sleep(stack, channel, other)
    await stack.history(channel)

    async def is_overtaken():
        """The page starts in the front, so it has its turn among the large ones before it has to fetch."""
        target = route("history", channel, before=ids[-500], limit=1000)
        pages.append(asyncio.create_task(stack.edge.request("GET", target)))
        await eventually(lambda: fetches(stack) > before, "a fetch to hang")
        assert len((await stack.history(other, limit=200))["messages"]) == 200
        async with WebSocket(stack.edge).subscribe(other, last=1) as events:
            assert await events.data(1) == [199]
        return not pages[-1].done()

    before, pages = fetches(stack), []
    with hanging(file_of(stack, stack.store, channel)):
        await eventually(is_overtaken, "other reads to end before the fetch gives up")
    await asyncio.gather(*pages)


async def test_a_missing_object_is_a_gap(stack, channel):
    ids = await stack.publish(channel, ["a", "b"])
    backend = await Backend.from_now(stack.writer)
    ids += await stack.publish(channel, ["c"])
    await put_to_sleep(stack, channel)
    file_of(stack, stack.store, channel).unlink()
    damage = Scrape(stack.edge)("object_damage_total")
    page = await stack.history(channel)
    assert (page["messages"], page["gap"]["id"], page["cursor"], page["more"]) == ([], ids[2], ids[2], False)
    async with Sse(stack.edge).subscribe(channel, after=ids[0]) as events:
        gap = await events.next()
    assert (gap.type, gap.id) == ("gap", ids[2])
    assert [event["type"] for event in await backend.rest()] == ["gap"]
    assert Scrape(stack.edge)("object_damage_total") > damage


async def test_the_firehose_has_the_bodies_or_waits_for_them(stack, channel):
    backend, others = await Backend.from_now(stack.writer), [unique("fire") for _ in range(3)]
    await changed_thread(stack, channel)
    for other in others:
        await stack.publish(other, [other])
    awake = await Backend(stack.writer, backend.cursor).rest()
    await put_to_sleep(stack, channel, *others)
    with away(stack):
        assert problem(await backend.ask()) == (503, "unavailable")
    assert await backend.rest() == awake
    assert told(awake[-3:]) == others


async def test_a_webhook_that_was_held_up_gets_the_bodies(stack, receiver):
    receiver.open.clear()
    await stack.publish(channel := unique("fire:hook"), ["first"])
    await receiver.next_call(0)
    await stack.publish(channel, ["second", LARGE])
    await put_to_sleep(stack, channel)
    receiver.open.set()
    await receiver.hears(LARGE)
    assert receiver.data() == ["first", "second", LARGE]
    assert asleep(stack, channel)


async def test_nchan_and_push_stream_clients_resume(stack, channel):
    await say(stack, channel, "one", "two", "three")
    await put_to_sleep(stack, channel)
    first = await stack.edge.request("GET", f"/nchan/{channel}")
    since = {"If-Modified-Since": first.headers["last-modified"], "If-None-Match": first.headers["etag"]}
    second = await stack.edge.request("GET", f"/nchan/{channel}", headers=since)
    assert [first.text, second.text] == ["one", "two"]
    assert texts(await stack.edge.request("GET", f"/lp/{channel}.b2")) == ["two", "three"]
    info = await stack.writer.request("GET", f"/pub/{channel}")
    assert info.json()["stored_messages"] == 3
    assert asleep(stack, channel)


async def test_an_author_is_checked_without_a_wake(stack):
    channel = unique("own")
    ann, bo = (bearer(token(sub=name, publish=[channel])) for name in ("ann", "bo"))
    posts = [await stack.edge.request("POST", route("publish", channel), json=n, headers=ann) for n in (1, 2)]
    gone, kept = (route("history", channel, id=each.json()["id"]) for each in posts)
    assert (await stack.edge.request("DELETE", gone, headers=ann)).status_code == 204
    await put_to_sleep(stack, channel)
    assert problem(await stack.edge.request("DELETE", kept, headers=bo)) == (403, "forbidden")
    assert asleep(stack, channel)
    assert (await stack.edge.request("DELETE", gone, headers=ann)).status_code == 204
