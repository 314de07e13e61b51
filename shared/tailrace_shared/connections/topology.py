"""Which Redis is the primary for a partition now: the only one, Sentinel's choice, or a slot's owner."""

import asyncio
import random
from contextlib import suppress

from msgspec import Struct
from redis.crc import key_slot

from .address import Login, Node, RedisAddress, describe
from .connection import Connection, Refused
from .errors import Unavailable
from .roles import RoleWatch

# A deposed primary may go on answering, so we ask again even while nothing fails.
REFRESH_SECONDS = 1
_ASK_SECONDS = 1


class Topology:
    """One Redis, and the base of the others."""

    def __init__(self, address: RedisAddress) -> None:
        self.address = address
        self.roles = RoleWatch()
        self._connections: dict[Node, Connection] = {}
        self._trouble = "it has not been asked yet"

    def primary(self, partition: int) -> Node:
        return self.address.nodes[0]

    async def refresh(self) -> None:
        """Ask who the primaries are. If nobody answers, the last answer stands."""

    async def _connection(self, node: Node, login: Login) -> Connection:
        connection = self._connections.get(node)
        if connection is None or not connection.alive:
            connection = self._connections[node] = await Connection.open(node, self.address, login)
        return connection

    def _note(self, node: Node, error: Exception) -> None:
        cause = error.cause if isinstance(error, Unavailable) else str(error) or "no answer"
        self._trouble = f"{describe(node)}: {cause}"


class Sentinels(Topology):
    _primary: Node | None = None
    _epoch = -1

    def primary(self, partition: int) -> Node:
        if self._primary is None:
            raise Unavailable(f"no Sentinel names a primary for {self.address.service} ({self._trouble})")
        return self._primary

    async def refresh(self) -> None:
        answers = [a for a in await asyncio.gather(*map(self._ask, self.address.nodes)) if a is not None]
        if answers:
            # A Sentinel that was cut off still names the old primary, under an older epoch. All of them
            # together may go back, when they were set up anew.
            epoch, primary = max(answers)
            if epoch >= self._epoch or len(answers) > len(self.address.nodes) // 2:
                self._epoch, self._primary = epoch, primary

    async def _ask(self, node: Node) -> tuple[int, Node] | None:
        service = self.address.service
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                connection = await self._connection(node, Login())
                try:
                    state = await connection.call("SENTINEL", "MASTER", service)
                except Refused as error:
                    if error.word != "NOAUTH":
                        raise
                    connection.close()
                    connection = await self._connection(node, self.address.sentinel_login)
                    state = await connection.call("SENTINEL", "MASTER", service)
                # During a failover only this command already gives the promoted replica.
                host, port = await connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        except (Unavailable, Refused, TimeoutError) as error:
            self._note(node, error)
            return None
        return int(state[state.index(b"config-epoch") + 1]), (host.decode(), int(port))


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
            if (view := await self._ask(node)) is not None:
                if view.ranges != self._ranges:
                    view = await self._vote(view)
                    self._ranges, self._owners = view.ranges, {}
                self._members = set(view.members)
                return

    async def _vote(self, news: _View) -> _View:
        """Only the side that has most primaries can fail over, so theirs is the newest map."""
        primaries = {node for *_, node in (*self._ranges, *news.ranges)}
        asking = [asyncio.create_task(self._ask(node)) for node in self._members | news.members]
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
        return max(views, key=support, default=news)

    async def _ask(self, node: Node) -> _View | None:
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                reply = await (await self._connection(node, self.address.login)).call("CLUSTER", "SLOTS")
        except (Unavailable, Refused, TimeoutError) as error:
            self._note(node, error)
            return None
        ranges, members = [], set()
        for first, last, *servers in reply:
            # No host means "where you found me".
            shard = [((host or b"").decode() or node[0], port) for host, port, *_ in servers]
            ranges.append((first, last, shard[0]))
            members.update(shard)
        return _View(sorted(ranges), members, any(node == owner for *_, owner in ranges)) if ranges else None


def topology_of(address: RedisAddress) -> Topology:
    return {"single": Topology, "sentinel": Sentinels, "cluster": Cluster}[address.kind](address)
