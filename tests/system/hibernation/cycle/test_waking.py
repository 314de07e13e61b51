"""Every kind of write wakes a channel, once and in order, and finds it as it was."""

import asyncio

import pytest

from tests.support import HttpPoster, Sse, eventually, problem, route, token, unique
from tests.support.blob_stores import Folder
from tests.support.firehose import Backend, told
from tests.support.moderating import ban, lock, someone
from tests.support.sleeping import KEYS, asleep, put_to_sleep, waker_of

from .looking import CONFIG, file_of, held, kinds_of_key, number, retired

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("kind", "count"), [("all", 5), ("month", 5), ("keep3", 9), ("all", 2600)])
async def test_a_wake_restores_a_channel_exactly(stack, kind, count):
    channel = unique(kind)
    ids = await stack.publish(channel, [f"text {n} " * 9 for n in range(count)])
    for text in "first edit", "second edit":
        await stack.edit(channel, ids[-2], text)
    await stack.retract(channel, ids[-1])
    if count > 9:
        await stack.edit(channel, ids[3], "an edit in another part")
        await stack.retract(channel, *ids[998:1003])
        stack.redis.call("HSET", KEYS.purges(KEYS.partition(channel.encode())), channel, 0)
    await eventually(lambda: b"unpurged" not in held(stack, channel)["notes"], "the purge")
    before = held(stack, channel)
    before["expiry"][1] = before["expiry"][2]  # the purge may have moved the stream's by a millisecond

    await put_to_sleep(stack, channel)
    assert kinds_of_key(stack, channel) == {"h"}
    assert held(stack, channel)["expiry"][0] == before["expiry"][0]
    name = asleep(stack, channel).object
    assert retired(stack, channel) == set()

    async with waker_of(stack) as waker:
        assert await waker.wake(channel.encode())
        assert not await waker.wake(channel.encode())
    assert held(stack, channel) == before
    assert (kinds_of_key(stack, channel), retired(stack, channel)) == ({"h", "s", "n", "m"}, {name})


async def test_a_publish_reaches_subscribers_and_the_firehose_once(stack):
    channel = unique("thread")
    await stack.publish(channel, ["old"])
    backend = await Backend.from_now(stack.writer, match=channel)
    async with Sse(stack.edge).subscribe(channel) as events:
        for text in "one", "two":
            await put_to_sleep(stack, channel)
            assert (await stack.post(channel, json=text)).status_code == 201
            assert await events.data(1) == [text]
    assert told(await backend.rest()) == ["one", "two"]
    assert await stack.stored(channel) == ["old", "one", "two"]


async def test_a_batch_keeps_each_channels_order(stack):
    channels = [unique("all") for _ in range(40)]
    await stack.writer.request("POST", "/v1/publish", json=[{"channel": c, "data": -1} for c in channels])
    await put_to_sleep(stack, *channels[1:])
    items = [{"channel": channel, "data": n} for n in range(25) for channel in channels]
    results = (await stack.writer.request("POST", "/v1/publish", json=items)).json()["results"]
    assert [number(result["id"]) for result in results] == [item["data"] + 2 for item in items]


async def test_later_calls_do_not_overtake_one_that_waits(stack):
    channel = unique("all")
    await stack.publish(channel, range(3000))
    await put_to_sleep(stack, channel)
    items = [{"channel": channel, "data": "x" * 600_000} for _ in range(12)]  # more than one call takes
    answers = await asyncio.gather(
        stack.writer.request("POST", "/v1/publish", json=items),
        *(stack.publish(channel, [n]) for n in range(9)),
    )
    batch = [number(result["id"]) for result in answers[0].json()["results"]]
    assert batch == sorted(batch)
    assert sorted(batch + [number(id) for [id] in answers[1:]]) == list(range(3001, 3022))


async def test_a_repeat_gets_its_first_answer_and_wakes_nothing(stack):
    channel, once = unique("all"), {"json": "once", "headers": {"Idempotency-Key": "k"}}
    first = await stack.post(channel, **once)
    await put_to_sleep(stack, channel)
    again = await stack.post(channel, **once)
    assert (again.status_code, again.json()) == (200, first.json())
    assert asleep(stack, channel)
    items = [
        {"channel": channel, "data": data, "key": key} for data, key in (("a", "a"), ("a", "a"), ("b", "b"))
    ]
    results = (await stack.writer.request("POST", "/v1/publish", json=items)).json()["results"]
    assert [number(result["id"]) for result in results] == [2, 2, 3]


async def test_posts_edits_and_large_messages_wake_a_channel(stack):
    channel, large = unique("thread"), "x" * 300_000
    [first] = await stack.publish(channel, ["old"])
    await put_to_sleep(stack, channel)
    assert (await HttpPoster(stack.edge).post(channel, "post", token=token(publish=[channel]))).type == "ok"
    await put_to_sleep(stack, channel)
    await stack.edit(channel, first, "new")
    await put_to_sleep(stack, channel)
    await stack.publish(channel, [large])
    assert await stack.stored(channel) == ["new", "post", large]


async def test_a_post_that_is_refused_wakes_nothing(stack):
    channel, sender, poster = unique("thread"), someone(), HttpPoster(stack.edge)
    await stack.publish(channel, ["old"])
    await put_to_sleep(stack, channel)
    await ban(stack, sender)
    assert (await poster.post(channel, "x", token=token(sub=sender, publish=[channel]))).code == "banned"
    await lock(stack, channel)
    assert (await poster.post(channel, "x", token=token(publish=[channel]))).code == "locked"
    assert asleep(stack, channel)


async def test_a_retraction_wakes_a_channel_unless_the_id_cannot_be_its(stack):
    channel = unique("all")
    ids = await stack.publish(channel, ["a", "b"])
    await put_to_sleep(stack, channel)
    missing = await stack.writer.request("DELETE", route("history", channel, id="1-1"))
    assert problem(missing) == (404, "not_found")
    assert asleep(stack, channel)
    await stack.retract(channel, ids[0])
    assert not asleep(stack, channel)
    assert await stack.stored(channel) == ["b"]


async def test_an_author_edits_and_retracts_but_wakes_nothing_in_vain(stack):
    channel, poster = unique("thread"), HttpPoster(stack.edge)
    author, other = (token(sub=someone(), publish=[channel]) for _ in range(2))
    id = (await poster.post(channel, "mine", token=author)).id
    await put_to_sleep(stack, channel)
    assert (await poster.edit(channel, id, "not mine", token=other)).code == "forbidden"
    assert (await poster.retract(channel, id, token=other)).code == "forbidden"
    assert asleep(stack, channel)
    assert (await poster.edit(channel, id, "still mine", token=author)).type == "ok"
    for _ in range(2):
        await put_to_sleep(stack, channel)
        assert (await poster.retract(channel, id, token=author)).type == "ok"
    assert await stack.stored(channel) == []


async def test_a_long_wake_goes_on_without_its_caller_and_holds_up_no_other(stack):
    long, short = unique("all"), unique("all")
    await stack.publish(long, range(3000))
    await stack.publish(short, ["a"])
    await put_to_sleep(stack, long, short)
    async with waker_of(stack) as waker:
        async with waker._share.turn():  # the long wake's steps wait for this
            caller = asyncio.create_task(waker.wake(long.encode()))
            assert await waker.wake(short.encode())
            caller.cancel()
            assert asleep(stack, long)
        await asyncio.gather(*waker.tasks)
    assert (asleep(stack, long), len(held(stack, long)["entries"])) == (None, 3000)


@pytest.mark.parametrize("evicted", [0, 1, 2])
async def test_a_wake_starts_again_if_what_it_has_staged_is_evicted(stack, evicted):
    channel = unique("all")
    ids = await stack.publish(channel, range(1200))
    await stack.retract(channel, ids[1])
    before, calls = held(stack, channel), []
    await put_to_sleep(stack, channel)
    async with waker_of(stack) as waker:
        run = waker._run

        async def run_and_evict(*arguments):
            calls.append(await run(*arguments))
            if len(calls) == 2:
                assert stack.redis.call("DEL", KEYS.staging(channel.encode())[evicted])
            return calls[-1]

        waker._run = run_and_evict
        await waker.wake(channel.encode())
    assert held(stack, channel) == before


async def test_a_channel_that_expired_in_its_sleep_wakes_without_its_object(stack, store):
    channel = unique("month")
    await stack.publish(channel, ["old"])
    await put_to_sleep(stack, channel)
    file_of(stack, store, channel).unlink()
    state = KEYS.of(channel.encode()).state
    stack.redis.call("SET", state, stack.redis.call("GET", state).replace(b" 2592000000 ", b" 1 "), "KEEPTTL")
    await stack.publish(channel, ["new"])
    assert len(held(stack, channel)["entries"]) == 1


async def test_with_the_store_away_only_erasing_and_awake_channels_work(build_stack, tmp_path):
    store = Folder(tmp_path / "store")
    stack = build_stack(config=CONFIG, edges=0, **store.options)
    [id] = await stack.publish("all:kept", ["old"])
    await stack.publish("all:erased", ["old"])
    await put_to_sleep(stack, "all:kept", "all:erased")
    name = asleep(stack, "all:erased").object
    with store.unreachable():
        assert problem(await stack.post("all:kept", json="lost")) == (503, "unavailable")
        retraction = await stack.writer.request("DELETE", route("history", "all:kept", id=id))
        assert problem(retraction) == (503, "unavailable")
        await stack.erase("all:erased")
        assert number(*await stack.publish("all:erased", ["anew"])) == 3
    assert retired(stack, "all:erased") == {name}
    await stack.publish("all:kept", ["new"])
    assert (await stack.stored("all:kept"), await stack.stored("all:erased")) == (["old", "new"], ["anew"])
