"""Which pages cost a read."""

from contextlib import ExitStack

import pytest

from tests.support import RawHttp, Sse, bearer, eventually, problem, route, token, unique
from tests.support.scraping import Scrape

from .tapping import data, from_memory, page

pytestmark = pytest.mark.anyio


async def costs_a_read(stack, channel, **query):
    before = stack.tap.reads
    await page(stack.edge, channel, **query)
    return stack.tap.reads > before


async def test_only_the_newest_page_of_a_followed_channel_is_kept(stack, channel):
    ids, before = await stack.publish(channel, range(3)), Scrape(stack.edge)
    assert [await costs_a_read(stack, channel) for _ in range(2)] == [True, True]
    async with Sse(stack.edge).subscribe(channel):
        await from_memory(stack, channel)
        for query in [{"before": ids[2]}, {"id": ids[2]}] * 2:
            assert await costs_a_read(stack, channel, **query)
    after = Scrape(stack.edge)
    for source, least in ("memory", 1), ("redis", 7):
        assert (
            after("history_pages_total", source=source)
            >= before("history_pages_total", source=source) + least
        )


async def test_each_request_for_a_kept_page_is_checked(stack):
    channel = unique("private")
    ann, bob = (token(sub=f"{name}-{channel}", subscribe=[channel]) for name in ("ann", "bob"))
    await stack.publish(channel, ["secret"])

    async def ask(credential):
        headers = bearer(credential) | {"If-None-Match": "*"}
        return await stack.edge.request("GET", route("history", channel), headers=headers)

    async def is_revoked():
        return (await ask(bob)).status_code == 401

    async with Sse(stack.edge).subscribe(channel, token=ann):
        assert data(await from_memory(stack, channel, bearer(bob))) == ["secret"]
        assert problem(await ask(None)) == (401, "unauthorized")
        assert problem(await ask(token(subscribe=["other"]))) == (403, "forbidden")
        assert problem(await ask(token(subscribe=[channel], expires_in=-120))) == (401, "token_expired")
        assert (await stack.writer.request("POST", f"/v1/revocations/bob-{channel}")).is_success
        await eventually(is_revoked, "the revocation to reach the edge")
        assert (await ask(ann)).status_code == 304


async def test_the_oldest_pages_make_room_and_a_huge_one_is_not_kept(stack, channel):
    await stack.publish(channel, ["x" * 50_000] * 24)
    async with Sse(stack.edge).subscribe(channel):
        for limit in range(8, 14):  # each counts for about 1 MiB, of 4
            await from_memory(stack, channel, limit=limit)
        assert await costs_a_read(stack, channel, limit=8)
        assert [await costs_a_read(stack, channel, limit=24) for _ in range(2)] == [True, True]


@pytest.mark.parametrize("query", [{}, {"before": "9999999999999-1"}], ids=["newest", "older"])
async def test_a_rush_shares_reads_but_none_that_began_before_it_came(stack, channel, query):
    [doomed, _], target = await stack.publish(channel, ["doomed", "kept"]), route("history", channel, **query)
    await page(stack.edge, channel)  # so that the connection is there to be held
    reads, shared = stack.tap.reads, Scrape(stack.edge)("history_pages_total", source="shared")
    with ExitStack() as connections:
        early, last, *crowd = [connections.enter_context(RawHttp(stack.edge)) for _ in range(42)]
        with stack.tap.holding("pages"):
            early.send(early.request("GET", target))
            await eventually(lambda: stack.tap.held, "Redis to answer the first read")
            await stack.retract(channel, doomed)
            for http in crowd:
                http.send(http.request("GET", target))
            last.send(last.request("GET", route("history", channel, limit=0)))
            assert last.response().status_code == 400  # by now the edge has the crowd's requests too
        assert data(early.response())[-1] == "kept"
        assert [data(http.response()) for http in crowd] == [["kept"]] * 40
    assert stack.tap.reads - reads < 10
    assert Scrape(stack.edge)("history_pages_total", source="shared") > shared + 30
