"""Counting a channel's subscribers by asking every edge, over Redis Pub/Sub.

Stored counts would leak whenever an edge was killed. Everyone uses partition 0's primary, so PUBLISH itself
says how many answers to wait for, on Redis Cluster too.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from tailrace_shared.connections.connection import Connection
from tailrace_shared.connections.errors import NoRoom, Unavailable
from tailrace_shared.connections.primary import Primary, call

from .log import Log

ANSWER_SECONDS = 1
_PING_SECONDS = 1


def _topic(log: Log) -> bytes:
    return b"%b:census:%d" % (log.keys.prefix, log.topology.address.database)  # Pub/Sub ignores databases


async def answer_census(log: Log, count: Callable[[bytes], int]) -> None:
    """An edge's part, for as long as it runs."""
    await log.opened.wait()
    line, topic = Primary(log.topology, 0), _topic(log)
    sending: set[asyncio.Task[None]] = set()

    async def answer(question: bytes) -> None:
        asker, _, channel = question.partition(b" ")
        with suppress(Unavailable):
            await log.primary(0).call(b"PUBLISH", topic + b":" + asker, count(channel))

    def asked(question: bytes) -> None:
        sending.add(task := asyncio.create_task(answer(question)))
        task.add_done_callback(sending.discard)

    subscribed: Connection | None = None
    while True:
        try:
            connection = await line.connection()
            connection.on_message = asked
            await (
                call(connection, b"PING")
                if connection is subscribed
                else call(connection, b"SUBSCRIBE", topic)
            )
            subscribed = connection
        except NoRoom:
            pass  # Redis is there, and publishers are told that it is full
        except Unavailable as error:
            log.report(error)
        await asyncio.sleep(_PING_SECONDS)


async def take_census(log: Log, channel: bytes) -> int | None:
    """The subscribers on all edges that answer in time. None if Redis is too full to carry the question."""
    return await log.with_retries(lambda: _ask(log, channel))


async def _ask(log: Log, channel: bytes) -> int | None:
    asker, topic, line = secrets.token_hex(8).encode(), _topic(log), Primary(log.topology, 0)
    counts: asyncio.Queue[bytes] = asyncio.Queue()
    total = 0
    try:
        connection = await line.connection()
        connection.on_message = counts.put_nowait
        await call(connection, b"SUBSCRIBE", topic + b":" + asker)
        edges = await log.primary(0).call(b"PUBLISH", topic, asker + b" " + channel)
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                for _ in range(edges):
                    total += int(await counts.get())
        if not connection.alive:
            raise Unavailable("the connection that edges' counts come on was lost")
    except NoRoom:
        return None
    finally:
        line.close()
    return total
