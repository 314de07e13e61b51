"""Sentinel: a primary, two replicas and three Sentinels, failing over under traffic."""

import asyncio

import pytest

from tests.support import eventually, unique
from tests.support.topologies import SentinelGroup
from tests.support.witnesses import RESET, Traffic, audience, both_lanes, insist, key

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]


async def lacks(stack, channel, value):
    return value not in await stack.stored(channel)


async def pages(stack, channel):
    found = [await stack.history(channel, server=edge) for edge in stack.edges]
    return [[message["data"] for message in page["messages"]] for page in found]


async def test_no_acknowledged_message_is_lost_in_a_failover(tmp_path, build_stack):
    passwords = {"TAILRACE_REDIS_PASSWORD": "for-redis", "TAILRACE_SENTINEL_PASSWORD": "for-sentinel"}
    with SentinelGroup(tmp_path, password="for-redis", sentinel_password="for-sentinel") as group:
        stack = both_lanes(build_stack(redis=group, env=passwords, writer_flags=["--wait-replicas", 1]))
        channels = [unique("all"), unique("all")]
        async with audience(stack, *channels) as everyone:
            async with Traffic(stack, channels) as traffic:
                await asyncio.to_thread(group.failover)
                await traffic.flowing()
            for channel, sent in traffic.sent.items():
                assert await stack.stored(channel) == sent
                await everyone.expect_all_of(channel, sent)


async def test_a_deposed_primary_is_left_and_what_it_alone_had_is_a_gap(tmp_path, build_stack, channel):
    # One password for both, which is then also offered to the Sentinels.
    with SentinelGroup(tmp_path, replicas=1, password="shared", sentinel_password="shared") as group:
        stack = both_lanes(build_stack(redis=group, env={"TAILRACE_REDIS_PASSWORD": "shared"}))
        old, [new] = group.primary, group.replicas
        async with audience(stack, channel) as everyone:
            await stack.publish(channel, ["A"])
            await eventually(lambda: new.call("EXISTS", key("s", channel)), "the replica to have it")
            new.call("CONFIG", "SET", "masterauth", "wrong")
            new.call("CLIENT", "KILL", "TYPE", "master")
            await stack.publish(channel, ["lost"])
            await everyone.expect(channel, ["A", "lost"])
            assert await pages(stack, channel) == [["A", "lost"]] * 2
            assert await asyncio.to_thread(lambda: group.failover(kill=False)) is old
            await everyone.expect(channel, ["A", "lost", RESET])
            assert await pages(stack, channel) == [["A"]] * 2
            await eventually(lambda: lacks(stack, channel, "lost"), "the writer to move")
            await insist(stack, channel, "B")
            await everyone.expect(channel, ["A", "lost", RESET, "B"])
        assert new.call("XLEN", key("s", channel)) == 2


async def test_sentinels_may_be_away_and_may_have_users(tmp_path, build_stack, channel):
    with SentinelGroup(tmp_path, replicas=0, password="admin", sentinel_password="admin") as group:
        group.primary.call("ACL", "SETUSER", "tailrace", "on", ">secret", "~*", "&*", "+@all")
        rights = ["+sentinel|master", "+sentinel|get-master-addr-by-name"]
        for sentinel in group.sentinels:
            sentinel.call("ACL", "SETUSER", "tailrace", "on", ">secret", *rights)
        group.url = group.url.replace("://", "://tailrace:secret@")
        group.sentinels[0].kill()
        with group.sentinels[1].paused():
            stack = build_stack(redis=group)
        async with audience(stack, channel) as everyone:
            for sentinel in group.sentinels:
                sentinel.kill()
            group.nodes[0].call("CLIENT", "KILL", "TYPE", "normal")
            await insist(stack, channel, "A")
            await everyone.expect(channel, ["A"])
