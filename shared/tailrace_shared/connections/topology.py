"""Which Redis is the primary for a partition now: the only one, Sentinel's choice, or a slot's owner."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from redis.asyncio import AuthenticationError, Redis, RedisError
from redis.cluster import parse_cluster_slots
from redis.crc import key_slot

from .address import Login, Node, RedisAddress, describe
from .clients import client_for, translate
from .connection import Connection
from .errors import Unavailable

T = TypeVar("T")

# A demoted primary may go on answering, so the topology is refreshed even while nothing fails.
REFRESH_SECONDS = 1
_ASK_SECONDS = 1


class RoleWatch:
    """Notices that a primary was demoted, and closes all of a process's connections to it.

    Behind one DNS name or proxy nobody announces a failover, and the demoted node goes on answering reads.
    """

    def __init__(self) -> None:
        # One name can lead to several servers during a failover. Each list is in order of turns.
        self._servers: dict[tuple[Node, bytes], list[Connection]] = {}

    def add(self, connection: Connection) -> None:
        server = connection.node, connection.server
        moved = server not in self._servers and any(node == connection.node for node, _ in self._servers)
        siblings = connection.siblings = self._servers.setdefault(server, [])
        siblings[:] = [*(other for other in siblings if other.alive), connection]
        if moved:
            self.check()  # now, or a read from the old node could miss what this connection is about to write

    def check(self) -> None:
        """Ask each Redis whether it is still a primary. Connections take turns, as a NAT keepalive."""
        for server, connections in list(self._servers.items()):
            connections[:] = [each for each in connections if each.alive]
            if not connections:
                del self._servers[server]
                continue
            if not (able := [each for each in connections if each.listener is None]):
                continue
            asking = next((each for each in able if each.idle), able[0])
            connections.remove(asking)
            connections.append(asking)
            with suppress(Unavailable):
                asking.send(b"INFO", b"replication").add_done_callback(partial(_close_if_demoted, asking))


def _close_if_demoted(connection: Connection, reply: asyncio.Future[Any]) -> None:
    if not reply.cancelled() and reply.exception() is None and b"role:slave" in reply.result():
        connection.close_with_siblings()


class Topology:
    """A single Redis. Subclasses ask where the primaries are."""

    def __init__(self, address: RedisAddress) -> None:
        self.address = address
        self.roles = RoleWatch()
        # By partition, the newest connection's `server`. A change replaces the dict, to be noticed cheaply.
        self.servers: dict[int, bytes] = {}
        self._clients: dict[Node, Redis] = {}
        self._trouble = "it has not been asked yet"

    def primary(self, partition: int) -> Node:
        return self.address.nodes[0]

    async def refresh(self) -> None:
        """Ask who the primaries are. If nobody answers, the last answer stands."""

    async def _ask(self, node: Node, question: Callable[[Redis], Awaitable[T]], *logins: Login) -> T | None:
        """None if the node gives no answer. Each login is tried only if the one before was turned away."""
        for login in logins:
            if node not in self._clients:
                self._clients[node] = client_for(node, self.address, login)
            try:
                async with asyncio.timeout(_ASK_SECONDS):
                    return await question(self._clients[node])
            except (RedisError, TimeoutError) as error:
                cause = translate(node, error).cause if isinstance(error, RedisError) else "no answer"
                self._trouble = f"{describe(node)}: {cause}"
                if not isinstance(error, AuthenticationError):
                    break
                self._clients.pop(node, None)
        return None


class Sentinels(Topology):
    """redis-py's own discovery ignores epochs, and needs commands that the documented ACL lacks."""

    _primary: Node | None = None
    _epoch = -1

    def primary(self, partition: int) -> Node:
        if self._primary is None:
            raise Unavailable(f"no Sentinel names a primary for {self.address.service} ({self._trouble})")
        return self._primary

    async def refresh(self) -> None:
        logins = None, self.address.sentinel_login  # Sentinels need not know Redis's user
        asking = (self._ask(node, self._epoch_and_primary, *logins) for node in self.address.nodes)
        if answers := [answer for answer in await asyncio.gather(*asking) if answer is not None]:
            # A Sentinel that was cut off still names the old primary, under an older epoch. So an older epoch
            # is believed only when most Sentinels answer, which means that they have been set up anew.
            epoch, primary = max(answers)
            if epoch >= self._epoch or len(answers) > len(self.address.nodes) // 2:
                self._epoch, self._primary = epoch, primary

    async def _epoch_and_primary(self, sentinel: Redis) -> tuple[int, Node]:
        state: Any = await sentinel.sentinel_master(self.address.service)
        # During a failover only this command already gives the promoted replica.
        named: Any = await sentinel.sentinel_get_master_addr_by_name(self.address.service)
        return state["config-epoch"], (named[0].decode(), named[1])


class _View(Struct):
    """The cluster as one node sees it."""

    ranges: list[tuple[int, int, Node]]  # first slot, last slot, primary
    members: set[Node]
    of_a_primary: bool


class Cluster(Topology):
    def __init__(self, address: RedisAddress) -> None:
        super().__init__(address)
        self._ranges: list[tuple[int, int, Node]] = []
        self._owners: dict[int, Node] = {}
        self._members: set[Node] = set()

    def primary(self, partition: int) -> Node:
        with suppress(KeyError):
            return self._owners[partition]
        slot = key_slot(b"%d" % partition)  # a partition's number is its keys' hash tag
        for first, last, node in self._ranges:
            if first <= slot <= last:
                return self._owners.setdefault(partition, node)
        raise Unavailable(f"no cluster node is known to own slot {slot} ({self._trouble})")

    async def refresh(self) -> None:
        """One node is enough to confirm the map. A change needs a vote: that node may have been cut off."""
        nodes = list(self._members.union(self.address.nodes))
        random.shuffle(nodes)
        for node in nodes:
            if (view := await self._view_of(node)) is not None:
                if view.ranges != self._ranges:
                    view = await self._vote(view)
                    self._ranges, self._owners = view.ranges, {}
                self._members = view.members
                return

    async def _vote(self, changed: _View) -> _View:
        """After a network split only the side with most primaries can fail over, so its map is the newest."""
        primaries = {node for *_, node in (*self._ranges, *changed.ranges)}
        asking = [asyncio.create_task(self._view_of(node)) for node in self._members | changed.members]
        views: list[_View] = []

        def support(view: _View) -> tuple[int, int, bool]:
            agreeing = [other for other in views if other.ranges == view.ranges]
            return sum(other.of_a_primary for other in agreeing), len(agreeing), view.ranges == self._ranges

        try:
            for answer in asyncio.as_completed(asking):
                if (view := await answer) is not None:
                    views.append(view)
                    if support(view)[0] > len(primaries) / 2:
                        break  # a hung node need not be waited for
        finally:
            for task in asking:
                task.cancel()
        return max(views, key=support, default=changed)

    async def _view_of(self, node: Node) -> _View | None:
        if not (reply := await self._ask(node, lambda client: client.cluster("SLOTS"), self.address.login)):
            return None
        shards = parse_cluster_slots(reply, current_host=node[0])
        ranges = sorted((*slots, shard["primary"]) for slots, shard in shards.items())
        members = {member for shard in shards.values() for member in (shard["primary"], *shard["replicas"])}
        return _View(ranges, members, any(node == owner for *_, owner in ranges))


def topology_of(address: RedisAddress) -> Topology:
    return {"single": Topology, "sentinel": Sentinels, "cluster": Cluster}[address.kind](address)
