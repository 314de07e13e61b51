"""A line to a partition's primary: a link that is opened again wherever the primary has moved."""

import asyncio
from collections.abc import Sequence
from hashlib import sha1
from typing import Any

from tailrace_shared.model.problems import SetupError

from .address import describe
from .connection import Argument, Connection, Refused
from .errors import Damaged, Full, NoRoom, Unavailable
from .topology import Topology

OPEN_SECONDS = 2.5  # to connect, log in and greet
# Errors about the server, not the key: the command did not run, and may later or elsewhere.
_PASSING = {"LOADING", "BUSY", "TRYAGAIN", "ASK", "MOVED", "CLUSTERDOWN", "NOREPLICAS", "MISCONF", "NOAUTH"}
_DEPOSED = {"READONLY", "MASTERDOWN", "UNBLOCKED"}


class Script:
    def __init__(self, text: str) -> None:
        self.text = text.encode()
        self.sha = sha1(self.text, usedforsecurity=False).hexdigest().encode()


class Primary:
    def __init__(self, topology: Topology, partition: int) -> None:
        self._topology = topology
        self._partition = partition
        self._connection: Connection | None = None
        self._opening: asyncio.Task[Connection] | None = None

    async def connection(self) -> Connection:
        connection = self._connection
        if connection is not None and connection.alive and self.is_primary(connection):
            return connection
        if self._opening is None or self._opening.done():
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._opening)  # callers share one attempt, and its failure

    def is_primary(self, connection: Connection) -> bool:
        return connection.node == self._topology.primary(self._partition)

    async def call(self, *command: Argument) -> Any:
        return await call(await self.connection(), *command)

    async def run(
        self,
        script: Script,
        keys: Sequence[bytes],
        arguments: Sequence[Argument],
        first: Connection | None = None,
    ) -> Any:
        """`first` is a link that is free for one command, and for a script that only reads."""
        if first is not None and self.is_primary(first):
            try:
                return await first.call(b"EVALSHA", script.sha, len(keys), *keys, *arguments)
            except Refused:
                pass
        return await run(await self.connection(), script, keys, arguments)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    async def _open(self) -> Connection:
        self.close()
        address, node = self._topology.address, self._topology.primary(self._partition)
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                connection = await Connection.open(node, address, address.login)
                try:
                    primary = await _greet(connection, address.database, address.kind == "cluster")
                except BaseException:
                    connection.close()
                    raise
        except TimeoutError:
            raise Unavailable(f"{describe(node)} accepts a connection, but does not answer") from None
        self._topology.roles.add(connection)
        if not primary:
            connection.leave()
            raise Unavailable(f"{describe(node)} is a replica")
        self._connection = connection
        return connection


async def _greet(connection: Connection, database: int, cluster: bool) -> bool:
    """Returns whether this Redis is a primary."""
    where = describe(connection.node)
    try:
        if database:
            await connection.call("SELECT", database)
        info = parse_info(
            await connection.call("INFO", "server") + await connection.call("INFO", "replication")
        )
    except Refused as error:
        hint = "; set TAILRACE_REDIS_PASSWORD" if error.word == "NOAUTH" else ""
        raise Unavailable(f"{where} answers: {error}{hint}") from None
    if int(info.get("redis_version", "7").split(".")[0]) < 7:
        raise SetupError(f"{where} runs Redis {info['redis_version']}, and Tailrace needs 7.0 or later")
    mode = info.get("redis_mode") or info.get("server_mode")
    if mode == "sentinel" or (mode == "cluster" and not cluster):
        raise SetupError(f"{where} runs in {mode} mode, so --redis must start with redis+{mode}://")
    connection.server = info.get("run_id", "-")[:6].encode()
    return info.get("role", "master") == "master"


def parse_info(text: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in text.decode(errors="replace").splitlines() if ":" in line)


async def call(connection: Connection, *command: Argument) -> Any:
    try:
        return await connection.call(*command)
    except Refused as error:
        raise explain(connection, error) from None


async def run(
    connection: Connection, script: Script, keys: Sequence[bytes], arguments: Sequence[Argument]
) -> Any:
    """Only scripts store anything, so only they raise `Full`."""
    try:
        try:
            return await connection.call(b"EVALSHA", script.sha, len(keys), *keys, *arguments)
        except Refused as error:
            if error.word != "NOSCRIPT":
                raise
        return await connection.call(b"EVAL", script.text, len(keys), *keys, *arguments)
    except Refused as error:
        raise (Full() if error.word == "OOM" else explain(connection, error)) from None


def explain(connection: Connection, error: Refused) -> Exception:
    if error.word in _DEPOSED:
        connection.leave()
    cause = f"{describe(connection.node)} answers: {error}"
    if error.word == "CROSSSLOT":
        cause += "; if this Redis has been sharded since this process started, restart the process"
    if error.word == "OOM":
        return NoRoom(cause)
    return Unavailable(cause) if error.word in _PASSING or error.word in _DEPOSED else Damaged(cause)
