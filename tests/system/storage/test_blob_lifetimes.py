"""A blob goes when its message goes, or if its publish failed."""

from itertools import product

import pytest

from tests.support import eventually, problem, unique
from tests.support.blob_stores import WithoutBulkDelete
from tests.support.programs import redis_program
from tests.support.terminal import Dev, Terminal

from .watching import aged, agreed, everyone, keys

pytestmark = pytest.mark.anyio


def large(channel, n=0):
    return f"<{channel} {n}>".ljust(70_000, "x")


async def left(stack, channel, *numbers):
    """Wait until the channel has exactly the blobs of these messages."""
    wanted = set().union(*(stack.place.holding(f"<{channel} {n}>") for n in numbers))
    assert len(wanted) == len(numbers)
    await eventually(
        lambda: stack.place.holding(f"<{channel} ") == wanted, f"the other blobs of {channel} to go"
    )


async def test_an_edit_replaces_a_blob(stack, channel):
    ids = await stack.publish(channel, [large(channel, 0), "small", large(channel, 1)])
    await stack.edit(channel, ids[0], large(channel, 2))
    await stack.edit(channel, ids[1], large(channel, 3))
    await stack.edit(channel, ids[1], large(channel, 4))
    await stack.edit(channel, ids[2], "now small")
    bodies = [large(channel, 2), large(channel, 4), "now small"]
    async with everyone(stack, channel, after="0") as subscribers:
        events = await agreed(subscribers, 6)
    assert [(event.type, event.data) for event in events] == list(product(["message", "edited"], bodies))
    assert [event.id for event in events[:3]] == [event.target for event in events[3:]] == ids
    await left(stack, channel, 2, 4)
    assert await stack.stored(channel) == bodies
    await stack.retract(channel, ids[0])
    await left(stack, channel, 4)


async def test_blobs_go_with_their_messages(stack):
    channels = [unique(kind) for kind in ("keep3", "bigbytes", "fleeting", "open", "open")]
    counted, weighed, expired, retracted, erased = channels
    ids = {name: await stack.publish(name, [large(name, n) for n in range(5)]) for name in channels}
    await stack.retract(retracted, ids[retracted][1], ids[retracted][4])
    await stack.erase(erased)
    await stack.publish(erased, [large(erased, 5)])
    kept = {counted: [2, 3, 4], weighed: [2, 3, 4], expired: [], retracted: [0, 2, 3], erased: [5]}
    for name, numbers in kept.items():
        await left(stack, name, *numbers)
        assert await stack.stored(name) == [large(name, n) for n in numbers]

    def listed():
        values = [value for each in keys_of_blobs() for value in stack.redis.call("HVALS", each)]
        return sum(value.split()[1].decode() in channels for value in values)

    def keys_of_blobs():
        return stack.redis.call("KEYS", "*:blobs")

    await eventually(lambda: listed() == 10, "Redis to forget the deleted blobs")


@pytest.mark.slow
async def test_an_erased_blob_goes_from_a_store_with_no_bulk_delete(build_stack, new_place, seaweed, channel):
    place = new_place("s3")
    with WithoutBulkDelete(seaweed) as front:
        place.options["env"]["AWS_ENDPOINT_URL"] = front.url
        stack = build_stack(edges=0, **place.options)
        await stack.publish(channel, [large(channel)])
        assert place.holding(channel)
        await stack.erase(channel)
        await eventually(lambda: not place.holding(channel), "the blob to go")


async def test_an_expired_blob_goes_while_its_stream_lives_on(on_folder):
    stack, channel = on_folder, unique("fleeting")
    [id] = await stack.publish(channel, [large(channel)])
    await aged(stack, id, 1000)
    await stack.publish(channel, ["small"])
    stack.redis.call(
        "PERSIST", *keys(stack, "s", channel)
    )  # as if the rule were of weeks, and this came later
    await left(stack, channel)


async def test_a_repeat_or_a_refusal_leaves_no_blob(stack, channel):
    keyed = {"headers": {"Idempotency-Key": "once"}}
    answers = [await stack.post(channel, json=large(channel, n), **keyed) for n in (0, 0, 1)]
    assert [answer.status_code for answer in answers] == [201, 200, 422]
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    try:
        assert problem(await stack.post(channel, json=large(channel, 2))) == (507, "storage_full")
    finally:
        stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    await eventually(lambda: len(stack.place.holding(channel)) == 1, "the spare blobs to go")
    assert await stack.stored(channel) == [large(channel)]


@pytest.mark.slow
def test_dev_keeps_blobs_in_its_folder(tmp_path):
    redis_program()
    terminal, text = Terminal(tmp_path), large("dev")
    with Dev(tmp_path):
        terminal.run("publish", "news", text)
        assert text in terminal.run("history", "news")
    assert [text.encode() in file.read_bytes() for file in tmp_path.glob("*/blobs/*/*/*")] == [True]
