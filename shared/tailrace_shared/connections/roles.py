"""Noticing that a primary was demoted, and closing all of a process's connections to it.

Behind one DNS name or proxy nobody announces a failover, and the demoted node goes on answering reads.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from .address import Node
from .connection import Connection
from .errors import Unavailable


class RoleWatch:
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
            asking = next((each for each in connections if each.idle), connections[0])
            connections.remove(asking)
            connections.append(asking)
            with suppress(Unavailable):
                asking.send(b"INFO", b"replication").add_done_callback(partial(_close_if_demoted, asking))


def _close_if_demoted(connection: Connection, reply: asyncio.Future[Any]) -> None:
    if not reply.cancelled() and reply.exception() is None and b"role:slave" in reply.result():
        connection.close_with_siblings()
