"""Sleeping and waking on Redis Cluster as the manual's ACL user, and with a replica to wait for."""

import pytest

from tailrace_shared.model.asleep import Asleep
from tests.support import Sse, eventually, problem, wait_until
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.sleeping import KEYS, put_to_sleep
from tests.support.topologies import Node, RedisCluster
from tests.support.witnesses import channel_in

from .looking import number

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CONFIG = """
channels = [{match = "*", subscribe = "anyone", hibernate_after = "1s"}]
locations = [{path = "/pub", protocol = "nchan", role = "publisher", channel = "{arg.id}"}]
"""


async def test_on_a_cluster_within_the_acl(tmp_path, build_stack):
    user = ["--user", *SETUSER[2:], "+cluster|slots"]
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        flags, env = ["--blobs", tmp_path / "store"], {"TAILRACE_REDIS_PASSWORD": PASSWORD}
        stack = build_stack(redis=cluster, config=CONFIG, flags=flags, env=env)
        channels, firsts = {partition: channel_in(partition) for partition in range(0, 16, 3)}, []
        for channel in channels.values():
            firsts.append((ids := await stack.publish(channel, range(600)))[0])
            await stack.edit(channel, ids[1], "edited")
        located, retracted, erased, *others = channels.values()
        async with Sse(stack.edge).subscribe(located):
            pass

        def are_asleep():
            states = (cluster.primary(p).call("GET", KEYS.of(c.encode()).state) for p, c in channels.items())
            return all(map(Asleep.of, states))

        await eventually(are_asleep, "every primary's channels to go to sleep")
        headers = {"Accept": "application/json"}
        answer = await stack.writer.request("POST", f"/pub?id={located}", content="x", headers=headers)
        assert answer.json()["messages"] == 601
        await stack.retract(retracted, firsts[1])
        await stack.erase(erased)
        for channel in others:
            await stack.publish(channel, ["new"])
            assert await stack.stored(channel) == [0, "edited", *range(2, 600), "new"]
        assert ((await stack.stored(retracted))[0], await stack.stored(erased)) == ("edited", [])
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)


async def test_a_publish_that_wakes_waits_until_the_replica_has_it_all(tmp_path, build_stack):
    with (
        Node(tmp_path / "primary", lines=["repl-diskless-sync-delay 0"]) as primary,
        Node(tmp_path / "replica", lines=[f"replicaof 127.0.0.1 {primary.port}"]) as replica,
    ):
        flags = ["--blobs", tmp_path / "store", "--wait-replicas", 1]
        stack = build_stack(redis=primary, edges=0, writer_flags=flags)
        wait_until(lambda: replica.follows(primary), "replication")
        await stack.publish("all:1", range(600))
        await put_to_sleep(stack, "all:1")
        once = {"json": "new", "headers": {"Idempotency-Key": "k"}}
        with replica.paused():
            assert problem(await stack.post("all:1", **once)) == (503, "unavailable")
        assert number((await stack.post("all:1", **once)).json()["id"]) == 601
        assert replica.call("XLEN", KEYS.of(b"all:1").stream) == 601
