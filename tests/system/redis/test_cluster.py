"""Redis Cluster: three primaries with a replica each, reached as the ACL user of the manual."""

import asyncio
import re
import threading
from types import SimpleNamespace

import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.connections.connection import Refused
from tailrace_shared.connections.topology import Cluster
from tailrace_shared.streams.read import notices
from tests.support import Stack, eventually, free_port
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.topologies import Node, RedisCluster
from tests.support.witnesses import (
    DELETED,
    PARTITIONS,
    RETRACTED,
    Traffic,
    audience,
    both_lanes,
    channel_in,
    insist,
    post,
    unavailable,
)

from .listening import listening

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]


@pytest.fixture(scope="module")
def clustered_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    user = ["--user", *SETUSER[2:], "+cluster|slots", "+wait"]
    with RedisCluster(folder, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        options = {"env": {"TAILRACE_REDIS_PASSWORD": PASSWORD}, "writer_flags": ["--wait-replicas", 1]}
        with Stack(folder, redis=cluster, **options) as stack:
            yield both_lanes(stack)


@pytest.fixture
def stack(watch, clustered_stack):
    clustered_stack.redis.wait_settled()
    return watch(clustered_stack)


def elsewhere(cluster):
    """A partition that does not share partition 0's primary."""
    return next(p for p in range(PARTITIONS) if cluster.primary(p) is not cluster.primary(0))


async def test_one_batch_and_one_connection_span_every_partition(stack):
    channels = [channel_in(partition) for partition in range(PARTITIONS)]
    assert len({stack.redis.primary(partition) for partition in range(PARTITIONS)}) == 3
    async with audience(stack, *channels) as everyone:
        batch = [{"channel": channel, "data": value} for value in "AB" for channel in channels]
        results = (await stack.writer.request("POST", "/v1/publish", json=batch)).json()["results"]
        for channel in channels:
            await everyone.expect(channel, ["A", "B"])
        await stack.retract(channels[1], results[1]["id"])
        await everyone.expect(channels[1], ["A", "B", RETRACTED])
        await stack.erase(channels[2])
        await everyone.expect(channels[2], ["A", "B", DELETED])
        info = await stack.info(channels[1])
        assert info["messages"] == 1
        assert info["subscribers"] >= 6  # a poll counts only while it waits


async def test_notices_follow_a_slot_that_moves(stack, monkeypatch):
    channel, codes, warnings = channel_in(moving := elsewhere(stack.redis)), [], []
    address = parse_address(stack.redis.url.replace("@", f":{PASSWORD}@"), None)
    received = notices.Notices._received

    def note_refusals(self, replies, connection):
        codes.extend(reply.code for reply in replies if isinstance(reply, Refused))
        received(self, replies, connection)

    async def brings_the_entry():
        return await listener.hear(channel, insist(stack, channel, "B")) == "entry"

    monkeypatch.setattr(notices.Notices, "_received", note_refusals)
    monkeypatch.setattr(notices, "logger", SimpleNamespace(warning=lambda text, **_: warnings.append(text)))
    async with listening(address, channel) as listener:
        assert await listener.hear(channel, insist(stack, channel, "A")) == "entry"
        await asyncio.to_thread(stack.redis.migrate, moving)
        await eventually(lambda: "MOVED" in codes, "the listener to ask the old owner again")

        async def has_moved():
            await listener.log.topology.refresh()
            return listener.doorbell._relaxed and listener.doorbell.is_listening(moving)

        await eventually(has_moved, "the listener to reach the new owner")
        await eventually(brings_the_entry, "a notice from the new owner")
    assert not warnings


async def test_a_slot_migrates_under_traffic(stack):
    channels = moving, _, other = [channel_in(0, "all"), channel_in(0, "all"), channel_in(1, "all")]
    halfway, go_on = threading.Event(), threading.Event()

    def midway():
        halfway.set()
        go_on.wait()

    async with audience(stack, *channels) as everyone:
        async with Traffic(stack, channels) as traffic:
            migration = asyncio.create_task(asyncio.to_thread(stack.redis.migrate, 0, midway=midway))
            try:
                assert await asyncio.to_thread(halfway.wait, 30)
                await unavailable(post(stack, moving, "refused"))
                await traffic.flowing(other)
            finally:
                go_on.set()
                await migration
            await traffic.flowing()
        for channel, sent in traffic.sent.items():
            await everyone.expect(channel, sent)


@pytest.mark.parametrize("kill", [False, True], ids=["handed over", "killed"])
async def test_a_primary_fails_over_under_traffic(stack, kill):
    cluster = stack.redis
    channels = [channel_in(0, "all"), channel_in(elsewhere(cluster), "all")]
    async with audience(stack, *channels) as everyone:
        async with Traffic(stack, channels) as traffic:
            old = await asyncio.to_thread(cluster.failover, 0, kill=kill)
            if kill:
                await traffic.flowing(channels[1])
                await asyncio.to_thread(old.start)  # as the replica that writes wait for
            await traffic.flowing()
        for channel, sent in traffic.sent.items():
            assert await stack.stored(channel) == sent
            await (everyone.expect_all_of if kill else everyone.expect)(channel, sent)


async def test_the_old_map_of_a_node_that_is_cut_off_is_not_trusted(stack, tmp_path):
    """The node is a copy of a primary whose way to every other node's cluster bus is a closed port."""
    cluster = stack.redis
    table = cluster.primary(0).call("CLUSTER", "NODES").decode()
    (tmp_path / "nodes.conf").write_text(re.sub(r"@\d+", f"@{free_port()}", table))
    lines = ["cluster-enabled yes", f"cluster-port {free_port()}", "cluster-announce-ip 127.0.0.1"]
    user = ["--user", *SETUSER[2:], "+cluster|slots"]
    with Node(tmp_path, lines=lines, flags=user) as cut_off:
        await asyncio.to_thread(cluster.failover, 0, kill=False)
        await asyncio.to_thread(cluster.wait_settled)
        assert cut_off.port in [owner[1] for _, _, owner, *_ in cut_off.call("CLUSTER", "SLOTS")]
        topology = Cluster(
            parse_address(f"redis+cluster://tailrace:{PASSWORD}@127.0.0.1:{cut_off.port}", None)
        )
        owner = ("127.0.0.1", cluster.primary(0).port)
        try:
            for _ in range(100):  # each asks a node at random
                await topology.refresh()
                assert topology.primary(0) == owner
        finally:
            for client in topology._clients.values():
                await client.aclose()


async def test_a_hung_shard_stalls_only_its_own_channels_and_no_start(stack):
    cluster = stack.redis
    stalled, spared = channel_in(0), channel_in(elsewhere(cluster))
    primary, replica = cluster.primary(0), cluster.replica(0)
    async with audience(stack, stalled, spared) as everyone:
        with replica.paused(), primary.paused():
            newcomer = stack.add_writer(wait=False)
            await unavailable(post(stack, channel_in(0), "refused"))
            await asyncio.to_thread(newcomer.wait_ready)
            await insist(stack, spared, "X", writer=newcomer)
            await everyone.expect(spared, ["X"])
        await asyncio.to_thread(cluster.wait_settled)
        await insist(stack, stalled, "A")
        await everyone.expect(stalled, ["A"])
