"""redis-py's clients, for commands that are off the hot paths."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

import redis.asyncio as redis

from .address import Login, Node, RedisAddress, describe
from .connection import SILENCE_SECONDS, Refused
from .errors import Unavailable

parse_info = cast(Callable[[bytes], dict[str, Any]], redis.Redis(protocol=2).response_callbacks["INFO"])


class _Connection(redis.Connection):
    """Opens its socket as `Connection` does: redis-py would check a certificate against one name only."""

    def __init__(self, address: RedisAddress, **options: Any) -> None:
        super().__init__(**options)
        self._address = address

    async def _connect(self) -> None:
        self._reader, self._writer = await self._address.connect(
            (self.host, self.port), asyncio.open_connection, asyncio.open_unix_connection
        )


def client_for(node: Node, address: RedisAddress, login: Login) -> redis.Redis:
    """A client that connects when it is first used, and retries nothing."""
    user, password = login or (None, None)
    pool = redis.ConnectionPool(
        _Connection,
        address=address,
        host=node[0],
        port=node[1],
        username=user,
        password=password,
        socket_timeout=SILENCE_SECONDS,
        protocol=2,  # needs no HELLO, which a proxy may lack
        driver_info=None,  # sends no CLIENT SETINFO, which the documented ACL forbids
    )
    return redis.Redis.from_pool(pool)


def translate(node: Node, error: redis.RedisError) -> Refused | Unavailable:
    """The error that `Connection` raises for the same fault."""
    if isinstance(error.__cause__, Unavailable):
        return error.__cause__
    if (code := error.status_code) is None:
        return Unavailable(f"the connection to {describe(node)} failed: {error}")
    reply = f"{code} {str(error).removeprefix(f'{code} ')}"  # redis-py strips only the codes that it knows
    if isinstance(error, redis.AuthenticationError) and code != "NOAUTH":
        return Unavailable(f"{describe(node)} refused the login: {reply}")
    return Refused(reply)
