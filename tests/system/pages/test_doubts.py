"""An edge that may be behind Redis does not answer from memory."""

from contextlib import AsyncExitStack

import pytest

from tests.support import Sse, token, unique
from tests.support.scraping import Scrape, reaches
from tests.support.witnesses import key

from .tapping import data, from_memory, page

pytestmark = pytest.mark.anyio


async def test_a_client_sees_its_own_changes_before_their_rings_come(stack, poster_class):
    channel = unique("thread")
    poster, ann = poster_class(stack.edge), token(sub="ann", publish=[channel])
    async with Sse(stack.edge).subscribe(channel):
        await from_memory(stack, channel)
        with stack.tap.holding("doorbell"):
            id = (await poster.post(channel, "teh", token=ann)).id
            assert data(await page(stack.edge, channel)) == ["teh"]
        await from_memory(stack, channel)
        with stack.tap.holding("doorbell"):
            await poster.edit(channel, id, "the", token=ann)
            assert data(await page(stack.edge, channel)) == ["the"]
        await from_memory(stack, channel)
        with stack.tap.holding("doorbell"):
            await poster.retract(channel, id, token=ann)
            assert data(await page(stack.edge, channel)) == []


@pytest.mark.parametrize("target", ["/v1/publish/", "/pub/"])
async def test_it_does_so_on_every_worker(stack, target):
    edge, channel = stack.edges[1], unique("guest")
    async with AsyncExitStack() as subscribers:
        for _ in range(10):  # the kernel picks a worker for each connection
            await subscribers.enter_async_context(Sse(edge).subscribe(channel))
        for _ in range(10):
            await page(edge, channel)
        with stack.tap.holding("doorbell"):
            posted = await edge.request("POST", target + channel, json=1)
            assert posted.is_success
            assert [len(data(await page(edge, channel))) for _ in range(10)] == [1] * 10


async def test_without_its_doorbell_an_edge_reads_redis(stack, channel):
    doomed, _ = await stack.publish(channel, ["doomed", "kept"])
    async with Sse(stack.edge).subscribe(channel) as events:
        await from_memory(stack, channel)
        errors = Scrape(stack.edge)("redis_errors_total")
        with stack.tap.admitting_nobody():
            stack.tap.cut_doorbells()
            await reaches(stack.edge, lambda count: count > errors, "redis_errors_total")
            assert data(await page(stack.edge, channel)) == ["doomed", "kept"]
            await stack.retract(channel, doomed)
            assert data(await page(stack.edge, channel)) == ["kept"]
        assert (await events.next()).type == "retracted"
        assert data(await from_memory(stack, channel)) == ["kept"]


async def test_no_page_outlasts_a_lost_connection_even_if_the_head_is_the_same(stack, channel):
    await stack.publish(channel, ["evicted"])
    async with Sse(stack.edge).subscribe(channel, marker := unique()) as events:
        await from_memory(stack, channel)
        stack.redis.call("DEL", key("s", channel))
        stack.tap.cut_doorbells()
        await stack.publish(marker, ["the edge is back"])
        await events.next()
        assert data(await from_memory(stack, channel)) == []


async def test_a_flush_ends_pages_and_the_tags_of_empty_ones(stack, channel):
    await stack.publish(channel, ["lost"])
    async with Sse(stack.edge).subscribe(channel, empty := unique()) as events:
        await from_memory(stack, channel)
        known = {"If-None-Match": (await from_memory(stack, empty)).headers["etag"]}
        stack.redis.call("FLUSHALL")
        assert [gap.reason for gap in await events.take(2)] == ["reset", "reset"]
        assert data(await page(stack.edge, channel)) == []
        # A 304 would leave the client a cursor that gets a reset, however often it reloads.
        cursor = (await page(stack.edge, empty, known)).json()["cursor"]
    await stack.publish(empty, ["new"])
    async with Sse(stack.edge).subscribe(empty, after=cursor) as resumed:
        assert (await resumed.next()).data == "new"
