"""A managed service's one name or proxy, and what may be behind it: a failover, or shards."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.connections.bus import Bus
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.connections.topology import Topology
from tests.support import eventually, free_port, route, wait_until
from tests.support.proxies import RedisProxy
from tests.support.topologies import SLOTS, Node
from tests.support.witnesses import DELETED, PARTITIONS, RETRACTED, audience, both_lanes, channel_in, insist

pytestmark = pytest.mark.anyio


@pytest.fixture
def service(tmp_path):
    """The old primary keeps its connections when it is demoted, and then lags for good."""
    with (
        Node(tmp_path / "old", lines=["repl-diskless-sync-delay 0"]) as old,
        Node(tmp_path / "new", lines=[f"replicaof 127.0.0.1 {old.port}"]) as new,
        RedisProxy(old) as name,
    ):

        def promote():
            wait_until(lambda: old.call("DBSIZE") == new.call("DBSIZE"), "the replica to catch up")
            new.call("REPLICAOF", "NO", "ONE")
            name.target = new

        def demote():
            old.call("CONFIG", "SET", "masteruser", "nobody", "masterauth", "refused")
            old.call("REPLICAOF", "127.0.0.1", new.port)

        wait_until(lambda: new.follows(old), "replication")
        yield SimpleNamespace(name=name, old=old, new=new, promote=promote, demote=demote)


@pytest.mark.redis_server
async def test_every_process_leaves_a_demoted_node(service, build_stack, channel):
    stack = build_stack(redis=service.name, writers=2)  # the second writer never writes
    servers = [*stack.writers, *stack.edges]

    async def pages():
        asked = [await server.request("GET", route("history", channel)) for server in servers]
        return [[message["data"] for message in page.json()["messages"]] for page in asked]

    async with audience(stack, channel) as everyone:
        first, _ = await stack.publish(channel, ["A", "B"])
        assert await pages() == [["A", "B"]] * 3
        await stack.info(channel)
        service.promote()
        service.demote()
        await stack.retract(channel, first)
        assert await stack.stored(channel) == ["B"]
        await insist(stack, channel, "C")
        await everyone.expect(channel, ["A", "B", RETRACTED, "C"])
        await eventually(lambda: service.old.info()["connected_clients"] == "1", "all but this test to leave")
        assert await pages() == [["B", "C"]] * 3

        async def counted():
            return (await stack.info(channel))["subscribers"] >= 3  # a poll counts only while it waits

        await eventually(counted, "the edge to answer on the new primary")


@pytest.fixture
async def primaries(service):
    topology = Topology(parse_address(service.name.url, None))
    primaries = [Primary(topology, 0) for _ in range(3)]
    yield topology, *primaries
    for primary in primaries:
        primary.close()


async def test_one_refused_write_closes_the_connections_to_that_node_and_no_others(service, primaries):
    _, writing, reading, later = primaries
    connections = [await writing.connection(), await reading.connection()]
    service.promote()
    connections.append(await later.connection())
    await reading.call("PING")  # any question about roles has been answered
    await writing.call("PING")
    service.demote()
    with pytest.raises(Unavailable):
        await writing.call("SET", "key", 1)
    assert [connection.alive for connection in connections] == [False, False, True]


@asynccontextmanager
async def subscribed(primary, topology, node):
    listening = asyncio.create_task(Bus(primary, topology.address, "tailrace").listen(b"topic", print, print))
    try:
        await eventually(lambda: subscriptions(node) == 1, "the subscription")
        yield
    finally:
        listening.cancel()
        await asyncio.wait([listening])


def subscriptions(node):
    return node.call("PUBLISH", "topic", "")


@pytest.mark.redis_server
async def test_connections_that_never_write_or_block_find_out_too(service, primaries):
    topology, reading, publishing, later = primaries
    async with subscribed(publishing, topology, service.old):
        connections = [await reading.connection(), await publishing.connection()]
        service.promote()
        connections.append(await later.connection())
        service.demote()
        topology.roles.check()
        await eventually(
            lambda: [each.alive for each in connections] == [False, False, True], "the old to close"
        )
        await eventually(lambda: subscriptions(service.old) == 0, "the old subscription to close")


async def test_a_subscription_that_is_alone_on_a_node_follows_the_other_connections(service, primaries):
    topology, publishing, *_ = primaries
    async with subscribed(publishing, topology, service.old):
        topology.roles.check()
        assert subscriptions(service.old) == 1
        service.promote()
        publishing.close()
        await eventually(lambda: subscriptions(service.new) == 1, "the subscription to move")
        await eventually(lambda: subscriptions(service.old) == 0, "the old subscription to close")


async def test_idle_connections_take_turns_to_ask_one_question_for_all(service, primaries):
    topology, *primaries = primaries
    for primary in primaries:
        await primary.call("PING")
    connections = [await primary.connection() for primary in primaries]
    for _ in primaries:
        topology.roles.check()
        await eventually(lambda: all(connection.idle for connection in connections), "the answer")
    assert service.old.call("CLIENT", "LIST", "TYPE", "normal").count(b"cmd=info") == len(primaries)


@pytest.mark.redis_server
async def test_shards_that_pass_for_one_redis_are_called_one_slot_at_a_time(tmp_path, build_stack):
    with (
        Node(tmp_path, lines=["cluster-enabled yes", f"cluster-port {free_port()}"]) as node,
        RedisProxy(node) as endpoint,
    ):
        endpoint.disguise = {b"_mode:cluster": b"_mode:proxied"}
        node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        await eventually(lambda: node.info("CLUSTER", "INFO")["cluster_state"] == "ok", "the cluster")
        stack = both_lanes(build_stack(redis=endpoint))
        channels = [channel_in(partition) for partition in range(PARTITIONS)]
        async with audience(stack, *channels) as everyone:
            ids = await asyncio.gather(*(stack.publish(channel, ["A"]) for channel in channels))
            for channel in channels:
                await everyone.expect(channel, ["A"])
            await stack.retract(channels[1], *ids[1])
            await everyone.expect(channels[1], ["A", RETRACTED])
            await stack.erase(channels[2])
            await everyone.expect(channels[2], ["A", DELETED])
            assert await stack.stored(channels[3]) == ["A"]
            assert (await stack.info(channels[3]))["subscribers"] >= 6
        assert not any("CROSSSLOT" in process.log for process in stack.processes)
