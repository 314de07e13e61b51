"""Real Redis set-ups of several processes. Each has a `url`, for `Stack(redis=...)`.

They start with `with` or `start()`, and end with `kill()`. Their methods block until the change is complete:
a test with traffic calls them through `asyncio.to_thread`.
"""

from binascii import crc_hqx
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .ports import free_port
from .process import Managed
from .redis_server import RedisServer
from .waiting import wait_until

SLOTS = 16384
_AWAY = (redis.ConnectionError, redis.TimeoutError)


def partition_slot(partition):
    return crc_hqx(b"%d" % partition, 0) % SLOTS


class Node(RedisServer):
    """A Redis with a configuration file, in which its role outlasts a restart."""

    def __init__(self, folder, *, lines=(), password=None, flags=(), persist=False):
        super().__init__(folder, persist=persist, flags=flags)
        self.password = password
        if password:
            lines = [f"requirepass {password}", *lines]
        config = folder / "redis.conf"
        config.write_text("".join(f"{line}\n" for line in lines))
        self.command.insert(1, str(config))

    def call(self, *command):
        """Run one command. The reply is as Redis sent it, and a paused node raises `TimeoutError`."""
        options = {"password": self.password, "retry": Retry(NoBackoff(), 0), "socket_timeout": 3}
        with redis.Redis("127.0.0.1", self.port, protocol=2, **options) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def info(self, *command):
        """The fields of INFO, or of another command that answers in its form. Empty while it is away."""
        try:
            text = self.call(*command or ["INFO"]).decode()
        except _AWAY:
            return {}
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)

    def follows(self, primary):
        info = self.info()
        return (info.get("master_port"), info.get("master_link_status")) == (str(primary.port), "up")


class _Topology(Managed):
    processes: list

    def kill(self):
        for process in self.processes:
            process.kill()

    def _launch(self, processes):
        for process in processes:
            process.launch()
        for process in processes:
            process.wait_ready()


def _replication(password):
    return ["repl-diskless-sync-delay 0", *([f"masterauth {password}"] if password else [])]


class SentinelGroup(_Topology):
    """A primary and its replicas (together `nodes`), watched by three `sentinels`."""

    service = "tailrace"

    def __init__(
        self,
        folder,
        *,
        replicas=2,
        persist=False,
        flags=(),
        password=None,
        sentinel_password=None,
        down_after_ms=1500,
    ):
        def node(number, *lines):
            lines = [*_replication(password), *lines]
            return Node(
                folder / f"node{number}", lines=lines, password=password, flags=flags, persist=persist
            )

        first = node(0)
        self.nodes = [first, *(node(n + 1, f"replicaof 127.0.0.1 {first.port}") for n in range(replicas))]
        lines = [
            f"sentinel monitor {self.service} 127.0.0.1 {first.port} 2",
            f"sentinel down-after-milliseconds {self.service} {down_after_ms}",
            f"sentinel failover-timeout {self.service} 3000",
            *([f"sentinel auth-pass {self.service} {password}"] if password else []),
        ]
        self.sentinels = [
            Node(folder / f"sentinel{n}", lines=lines, password=sentinel_password, flags=["--sentinel"])
            for n in range(3)
        ]
        self.processes = [*self.nodes, *self.sentinels]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/{self.service}"

    def start(self):
        self._launch(self.nodes)
        # A Sentinel looks for replicas at once, and then only every ten seconds.
        wait_until(lambda: all(node.follows(self.nodes[0]) for node in self.nodes[1:]), "replication")
        self._launch(self.sentinels)
        wait_until(lambda: all(map(self._knows_everyone, self.sentinels)), "the Sentinels to meet")
        return self

    @property
    def primary(self):
        """The node that the best informed Sentinel names."""
        states = [state for sentinel in self.sentinels if (state := self._state(sentinel))]
        port = int(max(states, key=lambda state: int(state[b"config-epoch"]))[b"port"])
        return next(node for node in self.nodes if node.port == port)

    @property
    def replicas(self):
        primary = self.primary
        return [node for node in self.nodes if node is not primary]

    def failover(self, *, kill=True):
        """Replace the primary, and return the old one.

        With `kill` it dies, and stays dead until its `start()`. Without, it goes on taking writes for some
        seconds, which are then lost.
        """
        old = self.primary
        if kill:
            old.kill()
        else:
            wait_until(self._order_failover, "Sentinel to accept a failover")
        self.wait_replaced(old)
        return old

    def wait_replaced(self, old):
        wait_until(lambda: self.primary is not old, "Sentinel to name another primary")

    def wait_settled(self):
        """Wait until every running replica follows the primary."""

        def settled():
            primary = self.primary
            return all(node.follows(primary) for node in self.nodes if node.running and node is not primary)

        wait_until(settled, "the replicas to follow the primary")

    def _order_failover(self):
        with suppress(redis.ResponseError, *_AWAY):  # no good replica yet, or a failover is under way
            sentinel = next(sentinel for sentinel in self.sentinels if sentinel.running)
            return sentinel.call("SENTINEL", "FAILOVER", self.service)

    def _state(self, sentinel):
        with suppress(*_AWAY):
            flat = sentinel.call("SENTINEL", "MASTER", self.service)
            return dict(zip(flat[::2], flat[1::2], strict=True))

    def _knows_everyone(self, sentinel):
        state = self._state(sentinel)
        return (int(state[b"num-other-sentinels"]), int(state[b"num-slaves"])) == (2, len(self.nodes) - 1)


class RedisCluster(_Topology):
    """Three primaries with a replica each (together `nodes`). Methods take one of Tailrace's partitions."""

    def __init__(self, folder, *, persist=False, flags=(), password=None, node_timeout_ms=2000):
        def node(number):
            lines = [
                *_replication(password),
                "cluster-enabled yes",
                f"cluster-port {free_port()}",
                f"cluster-node-timeout {node_timeout_ms}",
                "cluster-replica-validity-factor 0",
                "cluster-allow-replica-migration no",
                "cluster-require-full-coverage no",
                "repl-ping-replica-period 1",  # a replica is listed only once it has had a write
            ]
            return Node(
                folder / f"node{number}", lines=lines, password=password, flags=flags, persist=persist
            )

        self.processes = self.nodes = [node(number) for number in range(6)]
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes[:3])

    def start(self):
        self._launch(self.nodes)
        self._ids = {node: node.call("CLUSTER", "MYID") for node in self.nodes}
        for n, node in enumerate(self.nodes):
            node.call("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
            if n < 3:
                node.call("CLUSTER", "ADDSLOTSRANGE", n * SLOTS // 3, (n + 1) * SLOTS // 3 - 1)
        for n, node in enumerate(self.nodes):
            bus = node.call("CONFIG", "GET", "cluster-port")[1]
            for other in self.nodes[:n]:
                other.call("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
        for primary, replica in zip(self.nodes[:3], self.nodes[3:], strict=True):
            wait_until(
                lambda p=primary, r=replica: self._ids[p] in r.call("CLUSTER", "NODES"), "nodes to meet"
            )
            replica.call("CLUSTER", "REPLICATE", self._ids[primary])
        self.wait_settled()
        return self

    @property
    def primaries(self):
        return [node for node in self.nodes if node.info().get("role") == "master"]

    def primary(self, partition):
        """The node that owns a partition's slot, as the first node that answers sees it."""
        slot = partition_slot(partition)
        for node in self.nodes:
            with suppress(*_AWAY):
                for first, last, (_, port, *_), *_ in node.call("CLUSTER", "SLOTS"):
                    if first <= slot <= last:
                        return next(node for node in self.nodes if node.port == port)
        raise AssertionError(f"nobody owns slot {slot}")

    def replica(self, partition):
        primary = self.primary(partition)
        return next(node for node in self.nodes if node.follows(primary))

    def migrate(self, partition, *, midway=None):
        """Move a partition's slot to another primary, key by key. `midway` is called halfway."""
        slot, source = partition_slot(partition), self.primary(partition)
        primaries = self.primaries
        target = next(node for node in primaries if node is not source)
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", self._ids[source])
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", self._ids[target])
        login = ["AUTH", target.password] if target.password else []
        while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 1000):
            for key in keys[: len(keys) // 2 + 1]:
                source.call("MIGRATE", "127.0.0.1", target.port, key, 0, 5000, *login)
            if midway:
                midway()
                midway = None
        for node in dict.fromkeys([target, source, *primaries]):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", self._ids[target])
        wait_until(lambda: self.primary(partition) is target, "the slot's new owner to be known")
        return target

    def failover(self, partition=0, *, kill=True):
        """Replace a partition's primary, and return the old one.

        With `kill` it dies, and stays dead until its `start()`. Without, it hands over and nothing is lost.
        """
        old = self.primary(partition)
        if kill:
            old.kill()
        else:
            self.replica(partition).call("CLUSTER", "FAILOVER")
        self.wait_replaced(partition, old)
        return old

    def wait_replaced(self, partition, old):
        wait_until(lambda: self.primary(partition) is not old, "the replica to take over")

    def wait_settled(self):
        """Wait until all six nodes are up, agree, and could fail over."""

        def settled(node):
            info = node.info()
            return (
                (info.get("role") == "master" or info.get("master_link_status") == "up")
                and node.info("CLUSTER", "INFO").get("cluster_state") == "ok"
                and (table := node.call("CLUSTER", "NODES")).count(b"slave ") == table.count(b"master -") == 3
                and b"fail" not in table
            )

        wait_until(lambda: all(map(settled, self.nodes)), "the cluster to settle")
