"""Listing channels: on several writers, on a Cluster that changes, and on a full or damaged Redis."""

import asyncio
from binascii import crc32

import pytest

from tests.support import eventually
from tests.support.inside import fill, listed, look, pages_of
from tests.support.topologies import RedisCluster

pytestmark = pytest.mark.anyio

NAMES = [f"open:{n}" for n in range(600)]


def key(letter, channel):
    return f"tailrace:{{{crc32(channel.encode()) % 16}}}:{letter}:{channel}"


async def test_writers_share_cursors_and_one_pace_and_list_a_full_damaged_redis(build_stack):
    stack = build_stack(writers=2, edges=0)
    await fill(stack, NAMES)
    assert sorted(await listed(stack.writers, limit=37)) == sorted(NAMES)

    # As if other writers' listings had used up the next 4 s, which is more than a page may search for.
    seconds, microseconds = stack.redis.call("TIME")
    due = seconds * 10**6 + microseconds + 4_000_000
    stack.redis.call("SET", "tailrace:{0}:listing", due)
    page = await look(stack.writers[1], "channels", match="*none*")
    seconds, microseconds = stack.redis.call("TIME")
    assert seconds * 10**6 + microseconds > due - 10_000
    assert page["channels"] == [] and page["cursor"]

    await stack.erase("open:1")
    stack.redis.call("DEL", key("s", "open:1"))  # as when the rule's keep_for has passed
    stack.redis.call("SET", key("s", "open:2"), "not a stream")
    stack.redis.call("CONFIG", "SET", "maxmemory", "1")
    pages = await pages_of(stack.writers, "channels", limit=1000)
    counts = {each["channel"]: each["messages"] for page in pages for each in page}
    assert counts == dict.fromkeys(set(NAMES) - {"open:1"}, 1) | {"open:2": None}
    status = await look(stack.writer, "status")
    assert status["writers"] and status["redis"][0]["limit_bytes"] == 1


@pytest.mark.slow
async def test_a_listing_skips_nothing_when_a_cluster_fails_over_and_moves_slots(tmp_path, build_stack):
    with RedisCluster(tmp_path) as cluster:
        stack = build_stack(redis=cluster, edges=0)
        await fill(stack, NAMES)
        assert sorted(await listed(stack.writers, limit=50)) == sorted(NAMES)
        assert len((await look(stack.writer, "status"))["redis"]) == 3
        found, cursor = set(), None

        async def next_page():
            nonlocal cursor
            query = {"limit": 60, "cursor": cursor or ""}
            if (answer := await stack.writer.request("GET", "/v1/channels", params=query)).is_success:
                found.update(each["channel"] for each in answer.json()["channels"])
                cursor = answer.json()["cursor"]
            return answer.is_success

        for change in lambda: cluster.failover(0, kill=False), lambda: cluster.migrate(0), lambda: None:
            await eventually(next_page, "a page")
            await asyncio.to_thread(change)
            await asyncio.to_thread(cluster.wait_settled)
        while cursor:
            await eventually(next_page, "a page")
        assert found == set(NAMES)
