"""Blobs and the sweep on Redis Cluster, as the ACL user of the manual."""

import pytest

from tests.support import WebSocket, eventually
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.topologies import RedisCluster
from tests.support.witnesses import PARTITIONS, channel_in

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

RULE = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'


async def test_a_changed_rule_reaches_every_primary_and_its_blobs_go(tmp_path, build_stack, new_place):
    place, user = new_place(), ["--user", *SETUSER[2:], "+cluster|slots"]
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        options = {"env": {"TAILRACE_REDIS_PASSWORD": PASSWORD}, "writer_flags": ["--blob-grace", 3]}
        stack = build_stack(redis=cluster, config=RULE, **options, **place.options)
        channels = [channel_in(partition) for partition in range(PARTITIONS)]
        old, new = "old".ljust(70_000), "new".ljust(70_000)
        async with WebSocket(stack.edge).subscribe(*channels) as live:
            for channel in channels:
                await stack.publish(channel, [old, new])
                assert await live.data(2) == [old, new]
        place.orphan_beside(max(place.paths()))
        stack.config_path.write_text(RULE + "keep_messages = 1\n[limits]\nundo_seconds = 0")
        stack.writer.restart()
        await eventually(lambda: len(place.paths()) == PARTITIONS, "the older blobs and the orphan to go")
        for channel in channels:
            assert await stack.stored(channel) == [new]
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)


async def test_push_streams_statistics_cover_every_primary(tmp_path, build_stack):
    config = RULE + "".join(
        f'[[locations]]\npath = "/{role}"\nprotocol = "push-stream"\nrole = "{role}"\n'
        'channel = "{arg.id}"\n'
        for role in ("publisher", "statistics")
    )
    user = ["--user", *SETUSER[2:], "+cluster|slots"]
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        stack = build_stack(redis=cluster, config=config, env={"TAILRACE_REDIS_PASSWORD": PASSWORD})
        channels = sorted(channel_in(partition) for partition in range(PARTITIONS))
        async with WebSocket(stack.edge).subscribe(*channels):
            await stack.writer.request("POST", f"/publisher?id={'/'.join(channels)}", content="x")
            infos = (await stack.writer.request("GET", "/statistics?id=ALL")).json()["infos"]
        assert [list(each.values()) for each in infos] == [[channel, 1, 1, 1] for channel in channels]
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)
