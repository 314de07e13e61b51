"""The Redis set-ups that a run can use, each with its own faults.

A fault is a method that blocks until Redis is whole again. `faults` maps its name to what it may lose.
"""

import shutil
import time
from contextlib import contextmanager
from itertools import count
from typing import ClassVar

from tests.support import wait_until
from tests.support.topologies import Node, RedisCluster, SentinelGroup

from .journal import partition_of, redis_flags
from .records import NOTHING, Trim, now, parse_id


def _key(kind, channel):
    return f"tailrace:{{{partition_of(channel)}}}:{kind}:{channel}"


class _Setup:
    keeps_acknowledged = False
    two_primaries = ()  # the faults in which the old primary and the new one both answer for a while
    writer_flags = ()
    on_s3 = False  # the blob store is otherwise a folder, and has no faults
    can_be_proxied = False  # Sentinel and Cluster announce their nodes' own addresses

    def __init__(self, folder, random, channels):
        self._folder, self._random, self._channels = folder, random, channels
        self.redis = self._build()

    def state(self, channel):
        return (self._primary(channel).call("GET", _key("h", channel)) or b"").decode()

    def head(self, channel):
        return parse_id(state.split()[0]) if (state := self.state(channel)) else NOTHING

    def newest(self, channel):
        """The text of the last entry, or None if there is none."""
        entries = self._primary(channel).call("XREVRANGE", _key("s", channel), "+", "-", "COUNT", 1)
        return entries[0][1][-1].decode().split("\n", 2)[2].strip('"') if entries else None

    def snapshots(self, channels):
        """A new snapshot from each primary that holds any of these channels."""
        for node in {self._primary(channel) for channel in channels}:
            node.call("SAVE")
            yield (node.log_path.parent / "dump.rdb").read_bytes()

    def _any_channel(self):
        return self._random.choice(list(self._channels))

    def _linger(self, most):
        time.sleep(self._random.uniform(0.1, most))

    @contextmanager
    def _lagging(self, primary, replica):
        """In this block, the primary has writes that the replica lacks."""
        with replica.paused():
            # A paused replica would still find the last writes in its socket.
            primary.call("CLIENT", "KILL", "TYPE", "replica")
            self._linger(0.5)
            yield

    def flush_scripts(self):
        self._primary(self._any_channel()).call("SCRIPT", "FLUSH")

    def kill_connections(self):
        self._primary(self._any_channel()).call("CLIENT", "KILL", "TYPE", "normal")

    def trim(self):
        for name, channel in self._channels.items():
            start, keep = now(), self._random.choice([0, 3, 30])
            if self._random.random() < 0.5 and self._primary(name).call(
                "XTRIM", _key("s", name), "MAXLEN", keep
            ):
                n = self.head(name)[1] - keep
                channel.trims.append(Trim(start, now(), n))


_HARMLESS = {"flush_scripts": "nothing", "kill_connections": "nothing", "trim": "nothing"}


class Durable(_Setup):
    """One Redis that writes to disk before it answers. It loses nothing, so no reset is ever allowed."""

    keeps_acknowledged = True
    can_be_proxied = True
    faults: ClassVar = {"kill": "nothing", "pause": "nothing", **_HARMLESS}

    def _build(self):
        return Node(self._folder, flags=redis_flags("always" if self.keeps_acknowledged else "no"))

    def _primary(self, channel):
        return self.redis

    def kill(self):
        self.redis.kill()
        self._linger(1)
        self.redis.start()

    def pause(self):
        with self.redis.paused():
            self._linger(4)


class Forgetful(Durable):
    """One Redis that is flushed, and comes back empty or without its last second."""

    keeps_acknowledged = False
    faults: ClassVar = {"flush": "all", "restart_empty": "all", "roll_back": "newest", **Durable.faults}
    _copies = count()

    def flush(self):
        self.redis.call("FLUSHALL")

    def restart_empty(self):
        self.redis.kill()
        (self._folder / "appendonlydir").rename(self._folder / f"lost{next(self._copies)}")
        self.redis.start()

    def roll_back(self):
        [journal] = (self._folder / "appendonlydir").glob("*.incr.aof")
        size = journal.stat().st_size
        self._linger(1)
        self.redis.kill()
        shutil.copy(journal, self._folder / f"lost{next(self._copies)}.incr.aof")
        with journal.open("r+b") as file:
            file.truncate(size)
        self.redis.start()


class Sentinel(_Setup):
    """A primary, a replica and three Sentinels. A failover loses what was not yet replicated."""

    two_primaries = ("depose_primary", "pause_primary")
    faults: ClassVar = {
        "kill_primary": "newest",
        "depose_primary": "newest",
        "pause_primary": "newest",
        **_HARMLESS,
    }

    def _build(self):
        return SentinelGroup(self._folder, replicas=1, flags=redis_flags())

    def _primary(self, channel):
        return self.redis.primary

    def _demote(self, old):
        """Sentinel would do this itself, after some ten seconds."""
        new = self.redis.primary
        old.call("REPLICAOF", "127.0.0.1", new.port)
        old.call("CLIENT", "KILL", "TYPE", "normal")
        self.redis.wait_settled()

    def kill_primary(self):
        old, [replica] = self.redis.primary, self.redis.replicas
        with self._lagging(old, replica):
            old.kill()
        self.redis.wait_replaced(old)
        self._demote(old.start())

    def depose_primary(self):
        """For a moment there are two primaries, and both take writes."""
        self._demote(self.redis.failover(kill=False))

    def pause_primary(self):
        with self.redis.primary.paused() as old:
            self.redis.wait_replaced(old)
        self._linger(0.5)
        self._demote(old)


class Replicated(Sentinel):
    """Sentinel with --wait-replicas 1, so that a failover loses only what was not acknowledged."""

    keeps_acknowledged = True
    on_s3 = True
    writer_flags = ("--wait-replicas", 1)


class Cluster(_Setup):
    """Three primaries with a replica each."""

    faults: ClassVar = {
        "kill_primary": "newest",
        "hand_over": "nothing",
        "migrate_slot": "nothing",
        **_HARMLESS,
    }

    def _build(self):
        return RedisCluster(self._folder, flags=redis_flags())

    def _primary(self, channel):
        return self.redis.primary(partition_of(channel))

    def kill_primary(self):
        partition = partition_of(self._any_channel())
        old = self.redis.primary(partition)
        with self._lagging(old, self.redis.replica(partition)):
            old.kill()
        self.redis.wait_replaced(partition, old)
        old.start()
        self.redis.wait_settled()

    def hand_over(self):
        partition = partition_of(self._any_channel())
        old, new = self.redis.primary(partition), self.redis.replica(partition)
        with self._lagging(old, new):
            pass
        new.call("CLUSTER", "FAILOVER")
        wait_until(lambda: old.follows(new), "the old primary to follow the new one")
        self.redis.wait_settled()

    def migrate_slot(self):
        self.redis.migrate(partition_of(self._any_channel()), midway=lambda: self._linger(1))


class ReplicatedCluster(Cluster):
    """Cluster with --wait-replicas 1."""

    keeps_acknowledged = True
    writer_flags = ("--wait-replicas", 1)


SETUPS = {
    "durable": Durable,
    "forgetful": Forgetful,
    "replicated": Replicated,
    "sentinel": Sentinel,
    "cluster": Cluster,
    "replicated-cluster": ReplicatedCluster,
}
