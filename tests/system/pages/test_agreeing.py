"""A page from memory is the one that Redis would give."""

import random
import time

import pytest

from tests.support import Sse, WebSocket, eventually, unique

from .tapping import data, from_memory, page

pytestmark = pytest.mark.anyio

BLOB = "x" * 70_000


async def change(stack, channel, chance):
    shown = [each["id"] for each in (await page(stack.writer, channel, limit=1000)).json()["messages"]]
    value = chance.choices([chance.random(), "é\n" * chance.randint(1, 150), BLOB], [5, 5, 1])[0]
    match chance.choices(["publish", "edit", "retract", "erase"], [5, 3, 3, 1])[0] if shown else "publish":
        case "publish":
            await stack.publish(channel, [*range(chance.choice([0, 0, 2, 60])), value])
        case "edit":
            await stack.edit(channel, chance.choice(shown[-5:]), value)
        case "retract":
            await stack.retract(channel, chance.choice(shown[-5:]))
        case "erase":
            await stack.erase(channel)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["all", "keep3", "bytes"])))
async def test_memory_and_redis_agree_once_a_subscriber_has_heard(stack, seed, kind):
    chance, channel = random.Random(seed), unique(kind)
    async with WebSocket(stack.edge).subscribe(channel) as events:
        for _ in range(20):
            await change(stack, channel, chance)
            last_id = (await stack.info(channel))["last_id"]
            while (await events.next()).id != last_id:
                pass
            for query in {}, {"limit": 1}, {"limit": chance.choice([2, 3, 4, 1000])}:
                truth = await page(stack.writer, channel, **query)
                first = await page(stack.edge, channel, **query)
                for answer in first, await from_memory(stack, channel, **query):
                    assert (answer.content, answer.headers["etag"]) == (truth.content, truth.headers["etag"])


@pytest.mark.parametrize("limit", [1, 50])
async def test_keep_for_takes_messages_out_of_a_page_and_from_before_it(stack, limit):
    channel, sent, due = unique("fleeting"), [], 0

    async def has_emptied():
        nonlocal due
        if len(sent) < 3 and time.monotonic() > due:
            sent.extend(await stack.publish(channel, [len(sent)]))
            await stack.heard(channel)
            due = time.monotonic() + 0.4
        # Time only takes away, so the later answer may have less, and never more.
        truth, answer = [await page(server, channel, limit=limit) for server in (stack.writer, stack.edge)]
        assert set(data(answer)) <= set(data(truth)) and answer.json()["more"] <= truth.json()["more"]
        return len(sent) == 3 and not data(truth)

    async with Sse(stack.edge).subscribe(channel):
        await eventually(has_emptied, "all messages to expire")
        assert (await from_memory(stack, channel)).content == (await page(stack.writer, channel)).content


async def test_an_empty_page_has_a_cursor_that_misses_nothing(stack, channel):
    async with Sse(stack.edge).subscribe(channel) as live:
        empty = (await from_memory(stack, channel)).json()
        assert empty == {"messages": [], "cursor": empty["cursor"], "more": False}
        await stack.publish(channel, ["first"])
        await live.next()
        assert data(await page(stack.edge, channel)) == ["first"]
    async with Sse(stack.edges[1]).subscribe(channel, after=empty["cursor"]) as resumed:
        assert (await resumed.next()).data == "first"
