"""Messages between processes, at most once, over Redis Pub/Sub.

Nothing is stored: a process that must not miss a message also has to read stored state.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from redis.asyncio import RedisError
from redis.asyncio.client import PubSub

from .address import RedisAddress, describe
from .clients import client_for, translate
from .connection import SILENCE_SECONDS, Argument, Connection, Refused
from .errors import NoRoom, Unavailable
from .primary import Primary

_PING_SECONDS = 1


class Bus:
    """Every process uses partition 0's primary, so that PUBLISH counts all listeners, on a Cluster too."""

    def __init__(self, primary: Primary, address: RedisAddress, prefix: str) -> None:
        self._primary = primary
        self._address = address
        self._prefix = prefix

    def topic(self, name: str) -> bytes:
        return f"{self._prefix}:{name}:{self._address.database}".encode()  # Pub/Sub ignores databases

    async def publish(self, topic: bytes, message: Argument) -> int:
        """Returns how many subscriptions the message was sent to."""
        return int(await self._primary.call(b"PUBLISH", topic, message))

    async def listen(
        self,
        topic: bytes,
        on_message: Callable[[bytes], object],
        on_error: Callable[[Unavailable], None],
        also: Sequence[bytes] = (),
    ) -> None:
        """Stay subscribed through outages and failovers, until cancelled."""
        while True:
            try:
                async with self.subscribe(topic, *also) as messages:
                    async for message in messages:
                        on_message(message)
            except Unavailable as error:
                if not isinstance(error, NoRoom):  # Redis is there, and publishers are told that it is full
                    on_error(error)
                await asyncio.sleep(_PING_SECONDS)

    @asynccontextmanager
    async def subscribe(self, *topics: bytes) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields once Redis has confirmed. The messages end when the primary may have changed."""
        publishing = await self._primary.connection()
        node, address = publishing.node, self._address
        try:
            async with client_for(node, address, address.login) as client, client.pubsub() as subscription:
                await subscription.subscribe(*topics)
                if await subscription.get_message(timeout=SILENCE_SECONDS) is None:
                    raise Unavailable(f"{describe(node)} accepts a connection, but does not answer")
                yield self._messages(subscription, publishing)
        except RedisError as error:
            fault = translate(node, error)
            raise (publishing.explain(fault) if isinstance(fault, Refused) else fault) from None

    async def _messages(self, subscription: PubSub, publishing: Connection) -> AsyncIterator[bytes]:
        # A subscribed connection cannot ask for its server's role, so it ends with the publishing connection.
        silence = 0
        while await self._primary.connection() is publishing:
            if (message := await subscription.get_message(timeout=_PING_SECONDS)) is not None:
                silence = 0
                if message["type"] == "message":
                    yield message["data"]
            elif (silence := silence + _PING_SECONDS) > SILENCE_SECONDS:
                raise Unavailable(f"the connection to {describe(publishing.node)} went silent")
            else:
                await subscription.ping()
