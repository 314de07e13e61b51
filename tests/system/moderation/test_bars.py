"""Bans, locks and revocations as Redis holds them."""

import asyncio
import time
from functools import partial

import pytest

from tests.support import POSTERS, WebSocket, eventually, problem, unique
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.moderating import (
    about,
    ban,
    fresh_token,
    lock,
    messages_of,
    publish_as,
    reads,
    refuses,
    remove,
    revoke,
    someone,
    unban,
)
from tests.support.scraping import Scrape, metered, reaches
from tests.support.topologies import RedisCluster
from tests.support.witnesses import PARTITIONS, channel_in

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

STREAM = "tailrace:{0}:revocations"


async def refusal(stack, channel, sender):
    return (await POSTERS[0](stack.edge).post(channel, "post", token=fresh_token(sender))).get("code")


def revoke_unannounced(redis, *senders):
    script = "for i = 2, #ARGV do redis.call('XADD', KEYS[1], '*', 's', ARGV[i], 'b', ARGV[1]) end"
    redis.call("EVAL", script, 1, STREAM, int(time.time()) + 1, *senders)


async def test_an_ended_ban_stops_nobody_and_leaves_redis_and_all_works_when_it_is_full(build_stack):
    stack, channel, sender = build_stack(edges=0, writers=0), unique("room"), someone()
    writer = metered(stack.add_writer)
    stack.add_edge()
    await ban(stack, sender, {"for": "1ms"})
    await eventually(lambda: _is_none(refusal(stack, channel, sender)), "the ban to end")
    assert problem(await writer.request("GET", about("bans", sender))) == (404, "not_found")
    assert (await writer.request("GET", "/v1/bans")).json() == {"bans": [], "cursor": None}
    await eventually(lambda: not stack.redis.call("KEYS", "tailrace:*:ban*"), "the sweep to delete the ban")

    old = fresh_token(other := someone())
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    assert problem(await stack.post(channel, json=1)) == (507, "storage_full")
    await ban(stack, sender, {"for": "1h"})
    assert await refusal(stack, channel, sender) == "banned"
    await lock(stack, channel)
    await unban(stack, sender)
    assert await refusal(stack, channel, sender) == "locked"
    await lock(stack, channel, "DELETE")
    await revoke(stack, other)
    await eventually(lambda: refuses(stack.edge, old), "the edge to hear")
    assert [each["data"] for each in await messages_of(stack, sender)] == ["post"]
    assert await remove(stack, sender) == 1

    scrape, actions = Scrape(writer), ("ban", "unban", "lock", "unlock", "revoke")
    assert [scrape("moderations_total", action=action) for action in actions] == [2, 1, 1, 1, 1]
    assert (scrape("retractions_total", by="backend"), scrape("refusals_total", code="locked")) == (1, 1)


async def _is_none(answer):
    return await answer is None


async def test_an_edge_that_starts_later_takes_no_token_until_it_has_read_them_all(build_stack):
    stack, sender = build_stack(edges=0), someone()
    old, good = fresh_token(sender), fresh_token(someone())
    revoke_unannounced(stack.redis, *range(2500))
    await asyncio.gather(*(revoke(stack, sender) for _ in "123"))
    assert stack.redis.call("XLEN", STREAM) == 2501
    edge = metered(stack.add_edge)
    assert (await refuses(edge, old), await reads(edge, good)) == (True, True)
    assert Scrape(edge)("revoked_senders") == 2501

    stack.redis.call("RENAME", STREAM, "aside")
    stack.redis.call("SET", STREAM, "another program's")
    edge.restart()
    assert [await reads(edge, each) for each in (old, good)] == [(503, "unavailable")] * 2
    async with WebSocket(edge).subscribe(unique(), token=good) as events:
        assert (await events.command("subscribe", channel="room:1")).code == "unavailable"
        stack.redis.call("RENAME", "aside", STREAM)
        await reaches(edge, 2501, "revoked_senders")
        assert await refuses(edge, old)
        assert (await events.command("subscribe", channel="room:1")).type == "ok"


async def test_an_edge_learns_from_either_the_bus_or_redis_and_forgets_nothing(build_stack):
    stack, senders = build_stack(), [someone() for _ in range(3)]
    tokens = [fresh_token(sender) for sender in senders]
    await lock(stack, unique())  # raises the format, which needs XRANGE
    async with WebSocket(stack.edge).subscribe(unique("room"), token=tokens[0]) as events:
        revoke_unannounced(stack.redis, senders[0])
        assert (await events.next()).code == "token_revoked"

    async with WebSocket(stack.edge).subscribe(unique("room"), token=tokens[1]) as events:
        await eventually(
            lambda: stack.redis.call("PUBSUB", "NUMSUB", "tailrace:revocations:0")[1], "a listener"
        )
        stack.redis.call("ACL", "SETUSER", "default", "-xrange")
        await revoke(stack, senders[1])
        assert (await events.next()).code == "token_revoked"

    stack.redis.restart()  # with nothing, and then an entry from before the edge's place in the stream
    stack.redis.call("XADD", STREAM, "1-1", "s", senders[2], "b", int(time.time()) + 1)
    await eventually(lambda: refuses(stack.edge, tokens[2]), "the edge to read the new Redis")
    assert [await refuses(stack.edge, each) for each in tokens] == [True] * 3


@pytest.mark.slow
async def test_every_shard_has_its_part_within_the_documented_acl(tmp_path, build_stack):
    user = ["--user", *SETUSER[2:], "+cluster|slots"]
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        stack = build_stack(redis=cluster, env={"TAILRACE_REDIS_PASSWORD": PASSWORD})
        channels, sender = [channel_in(partition, "room") for partition in range(PARTITIONS)], someone()

        def copies():
            return [
                cluster.primary(n).call("HGET", f"tailrace:{{{n}}}:bans", sender) for n in range(PARTITIONS)
            ]

        async def refusals():
            return set(await asyncio.gather(*(refusal(stack, channel, sender) for channel in channels)))

        await asyncio.gather(
            *(ban(stack, sender, {"reason": str(n)}) if n % 3 else unban(stack, sender) for n in range(9))
        )
        assert len(set(copies())) == 1
        await ban(stack, sender)
        assert await refusals() == {"banned"}
        assert len((await stack.writer.request("GET", "/v1/bans")).json()["bans"]) == 1

        cluster.primary(5).call("DEL", "tailrace:{5}:bans")  # as if the writer had died half way
        cluster.primary(0).call("ZADD", "tailrace:{0}:ban-due", 1, sender)
        await eventually(lambda: all(copies()), "the sweep to mend the copy")
        lost = next(n for n in range(PARTITIONS) if cluster.primary(n) is not cluster.primary(0))
        cluster.primary(0).call("DEL", "tailrace:{0}:ban-due")
        cluster.primary(lost).call("DEL", f"tailrace:{{{lost}}}:bans")
        cluster.primary(lost).call("HSET", f"tailrace:{{{lost}}}:bans", "lifted", copies()[0])
        cluster.failover(lost, kill=False)
        await eventually(lambda: all(copies()), "the new primary to get the ban")
        left_over = partial(cluster.primary(lost).call, "HEXISTS", f"tailrace:{{{lost}}}:bans", "lifted")
        await eventually(lambda: not left_over(), "the new primary to lose the ban that was lifted")
        await ban(stack, sender, {"for": "1ms"})
        await eventually(lambda: not any(copies()), "the sweep to delete every copy")

        await lock(stack, channels[7])
        assert await refusals() == {None, "locked"}
        await publish_as(stack, sender, [channels[7]])
        assert sorted(each["channel"] for each in await messages_of(stack, sender)) == sorted(channels)
        assert await remove(stack, sender, since="1h") == PARTITIONS
        old = fresh_token(sender)
        await revoke(stack, sender)
        await eventually(lambda: refuses(stack.edge, old), "the edge to hear")
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)
