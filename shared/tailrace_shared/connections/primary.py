"""A partition's primary: one connection, which is reopened on demand, wherever the primary is by then."""

import asyncio
from collections.abc import Sequence
from typing import Any

from tailrace_shared.model.problems import SetupError

from .address import RedisAddress, describe
from .clients import parse_info
from .connection import Argument, Connection, Refused, Script
from .errors import Unavailable
from .topology import Topology

_OPEN_SECONDS = 2.5  # to connect, log in and greet


class Primary:
    def __init__(self, topology: Topology, partition: int) -> None:
        self._topology = topology
        self._partition = partition
        self._connection: Connection | None = None
        self._opening: asyncio.Task[Connection] | None = None

    def current(self) -> Connection | None:
        """The connection, unless it has to be opened."""
        connection = self._connection
        if connection is not None and connection.alive and self.is_primary(connection):
            return connection
        return None

    async def connection(self) -> Connection:
        if (connection := self.current()) is not None:
            return connection
        if self._opening is None or self._opening.done():
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._opening)  # callers share one attempt, and its failure

    def is_primary(self, connection: Connection) -> bool:
        return connection.node == self._topology.primary(self._partition)

    async def call(self, *command: Argument) -> Any:
        return await (await self.connection()).call(*command)

    async def run(self, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument]) -> Any:
        return await (await self.connection()).run(script, keys, arguments)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    async def _open(self) -> Connection:
        self.close()
        address, node = self._topology.address, self._topology.primary(self._partition)
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                connection = await Connection.open(node, address)
                try:
                    primary = await _greet(connection, address)
                except BaseException:
                    connection.close()
                    raise
        except TimeoutError:
            raise Unavailable(f"{describe(node)} accepts a connection, but does not answer") from None
        self._topology.roles.add(connection)
        if not primary:
            connection.close_with_siblings()
            raise Unavailable(f"{describe(node)} is a replica")
        if (servers := self._topology.servers).get(self._partition) != connection.server:
            self._topology.servers = servers | {self._partition: connection.server}
        self._connection = connection
        return connection


async def _greet(connection: Connection, address: RedisAddress) -> bool:
    """Log in and check the server. Returns whether it is a primary."""
    where = describe(connection.node)
    if address.login:
        try:
            await connection.send("AUTH", *address.login)
        except Refused as error:
            raise Unavailable(f"{where} refused the login: {error}") from None
    try:
        if address.database:
            await connection.send("SELECT", address.database)
        info = parse_info(await connection.send("INFO", "server"))
        info |= parse_info(await connection.send("INFO", "replication"))
    except Refused as error:
        hint = "; set TAILRACE_REDIS_PASSWORD" if error.code == "NOAUTH" else ""
        raise Unavailable(f"{where} answers: {error}{hint}") from None
    if int(str(info.get("redis_version", 7)).split(".")[0]) < 7:
        raise SetupError(f"{where} runs Redis {info['redis_version']}, and Tailrace needs 7.0 or later")
    if mode := unexpected_mode(info, address.kind):
        raise SetupError(f"{where} runs in {mode} mode, so --redis must start with redis+{mode}://")
    connection.server = str(info.get("run_id", "-"))[:6].encode()
    return bool(info.get("role", "master") == "master")


def unexpected_mode(info: dict[str, Any], kind: str) -> str | None:
    """The mode that a server runs in, if `--redis` must name it and does not."""
    mode = info.get("redis_mode") or info.get("server_mode")
    return mode if mode == "sentinel" or (mode == "cluster" and kind != "cluster") else None
