"""A moderator's writes, which the replicas must confirm like any message."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from tailrace_shared.connections.connection import Argument, Script
from tailrace_shared.connections.primary import Primary
from tailrace_shared.streams.append.call import replicated
from tailrace_shared.streams.log import Log


class Writes:
    def __init__(self, log: Log, wait_replicas: int) -> None:
        self._log = log
        self._wait_replicas = wait_replicas
        self._primary_of = cache(partial(Primary, log.topology))  # not the shared ones, as WAIT blocks them

    async def run(
        self,
        partition: int,
        script: Script,
        keys: Sequence[bytes],
        arguments: Sequence[Argument],
        named: bool = False,
    ) -> Any:
        """`script` must be safe to repeat, and a repeat must write too, or WAIT has nothing to wait for.

        If `named`, the name of the Redis that runs it is its first argument.
        """

        async def attempt() -> Any:
            connection = await self._primary_of(self._log.group(partition)).connection()
            answer = await connection.run(
                script, keys, [connection.server, *arguments] if named else arguments
            )
            await replicated(connection, self._wait_replicas)
            return answer

        return await self._log.with_retries(attempt)
