"""The links that a process has to primaries, so that what one link learns about its Redis holds for all.

Behind one DNS name or proxy nobody announces a failover, and the demoted node goes on answering reads.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from .address import Node
from .connection import Connection
from .errors import Unavailable

_Server = tuple[Node, bytes]  # one name can lead to several, during a failover


class RoleWatch:
    def __init__(self) -> None:
        self._servers: dict[_Server, list[Connection]] = {}  # the link that was asked longest ago comes first

    def add(self, connection: Connection) -> None:
        server = connection.node, connection.server
        moved = server not in self._servers and self._has_rival(server)
        connection.kin = self._servers.setdefault(server, [])
        connection.kin[:] = [*(other for other in connection.kin if other.alive), connection]
        if moved:
            self.check()  # now, or a read from the old node could miss what this link is about to write

    def check(self) -> None:
        """Ask each Redis whether it is still a primary. Links take turns, so that no NAT finds one idle."""
        for server, connections in list(self._servers.items()):
            connections[:] = [connection for connection in connections if connection.alive]
            askable = [connection for connection in connections if connection.on_message is None]
            if askable:
                connection = next((connection for connection in askable if connection.idle), askable[0])
                connections.remove(connection)
                connections.append(connection)
                with suppress(Unavailable):
                    connection.call(b"INFO", b"replication").add_done_callback(
                        partial(_hear_role, connection)
                    )
            elif not connections or self._has_rival(server):
                # A subscribed link cannot ask, and its name has led the others elsewhere.
                for connection in self._servers.pop(server):
                    connection.close()

    def _has_rival(self, server: _Server) -> bool:
        return any(other[0] == server[0] and other != server for other in self._servers)


def _hear_role(connection: Connection, reply: asyncio.Future[Any]) -> None:
    if not reply.cancelled() and reply.exception() is None and b"role:slave" in reply.result():
        connection.leave()
