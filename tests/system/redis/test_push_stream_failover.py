"""A push stream client's one time for several channels meets a new primary that stored messages before it."""

import json
from types import SimpleNamespace

import pytest

from tests.support import Stack, eventually, unique, wait_until
from tests.support.proxies import RedisProxy
from tests.support.push_stream import CONFIG, echo, say, streaming, texts
from tests.support.scraping import Scrape, metered
from tests.support.topologies import Node, RedisCluster
from tests.support.witnesses import insist

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folders = [tmp_path_factory.mktemp(name) for name in ("old", "new")]
    with (
        Node(folders[0] / "redis", lines=["repl-diskless-sync-delay 0"]) as first,
        Node(folders[1] / "redis") as second,
        RedisProxy(first) as name,
        Stack(folders[0], redis=name, config=CONFIG) as old,
        Stack(folders[1], redis=second, config=CONFIG, edges=0) as new,
    ):
        metered(new.add_edge)
        yield first, old, new


async def lead(stack, node):
    """Move a stack whose Redis is behind a proxy to another node."""
    stack.redis.target = node
    stack.redis.cut()
    await serving(stack)


async def serving(stack):
    await insist(stack, probe := unique(), "probe")

    async def reads():
        return (await stack.edge.request("GET", f"/poll/{probe}.b1/{unique()}")).status_code == 200

    await eventually(reads, "the edge to read its primary")


@pytest.fixture
async def split(watch, sides):
    """Both primaries have "shared". The new one then stores "a" and "b", and the old one, later, "doomed"."""
    first, old, new = sides[0], watch(sides[1]), watch(sides[2])
    a, b, c = unique(), unique(), unique()
    await lead(old, first)
    await say(old, a, "shared")
    new.redis.call("REPLICAOF", "127.0.0.1", first.port)
    wait_until(lambda: new.redis.follows(first), "replication")
    new.redis.call("REPLICAOF", "NO", "ONE")
    await serving(new)
    await say(new, a, "a")
    await say(new, b, "b")
    await serving(old)  # so that the old side's watermark is past them
    await say(old, c, "doomed")
    return SimpleNamespace(old=old, new=new, a=a, path=f"{a}/{b}/{c}", fresh=f"{a}.b9/{b}.b9/{c}.b9")


async def poll(side, path, headers=None):
    return await side.edge.request("GET", f"/poll/{path}", headers=headers)


async def test_a_poll_goes_back_once_each_time_that_it_changes_sides(split):
    answer = await poll(split.old, split.fresh)
    assert texts(answer) == ["shared", "doomed"]
    for side, expected in [(split.new, ["shared", "a", "b"]), (split.old, ["shared", "doomed"])] * 2:
        answer = await poll(side, split.path, echo(answer))
        assert (texts(answer), answer.headers.get("tailrace-gap")) == (expected, "unknown")
        answer = await poll(side, split.path, echo(answer))
        assert (answer.status_code, answer.headers.get("tailrace-gap")) == (304, None)


async def test_an_event_source_is_told_and_counted_a_gap_before_its_new_position(split):
    before = Scrape(split.new.edge)("gaps_total", reason="reset")
    headers = echo(await poll(split.old, split.fresh))
    async with streaming(split.new.edge, f"/ev-plain/{split.path}", headers) as body:
        assert ": gap\n" in await body.until("id: tailrace-")
        await say(split.new, split.a, "end")
        seen = await body.until("data: end\n")
    assert "data: a\n" in seen and "data: b\n" in seen
    after = Scrape(split.new.edge)("gaps_total", reason="reset")
    # A Redis that is younger than the time gone back to adds a gap for each channel.
    assert after == before + 1 + seen.count(": gap\n")


async def test_a_client_that_stayed_connected_loses_nothing_when_it_is_cut(split):
    async def message():
        return json.loads(await body.until("\n"))

    async with streaming(split.old.edge, f"/lines/{split.fresh}") as body:
        assert [(await message())["text"] for _ in range(2)] == ["shared", "doomed"]
        await lead(split.old, split.new.redis)
        last = await message()
    headers = {"If-Modified-Since": last["time"], "If-None-Match": last["tag"]}
    for side in split.old, split.new:  # both now read the new primary, and agree on its name
        answer = await poll(side, split.path, headers)
        assert {last["text"], *texts(answer)} >= {"a", "b"}
        again = await poll(split.new, split.path, echo(answer))
        assert (again.status_code, again.headers.get("tailrace-gap")) == (304, None)


async def test_one_channel_keeps_its_exact_position(split):
    answer = await poll(split.new, split.a, echo(await poll(split.old, f"{split.a}.b1")))
    assert (texts(answer), answer.headers.get("tailrace-gap")) == (["a"], None)


@pytest.mark.redis_server
async def test_the_edges_of_a_cluster_agree_on_its_primaries(build_stack, tmp_path):
    with RedisCluster(tmp_path) as cluster:
        stack = build_stack(redis=cluster, edges=2, config=CONFIG)
        await say(stack, channel := unique(), "first")
        answer = await poll(stack, path := f"{channel}.b1/{unique()}")
        for text, edge in zip("abc", [*stack.edges[::-1], stack.edges[1]], strict=True):
            await say(stack, channel, text)
            answer = await edge.request("GET", f"/lp/{path}", headers=echo(answer))
            assert (texts(answer), answer.headers.get("tailrace-gap")) == ([text], None)
