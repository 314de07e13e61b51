"""Counting a channel's subscribers by asking every edge. Stored counts would leak when an edge was killed."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from tailrace_shared.connections.errors import NoRoom, Unavailable

from .log import Log

_ANSWER_SECONDS = 1
# A question is "ASKER CHANNEL", and its answers go to TOPIC:ASKER. Releases run together during an upgrade,
# so none of this may change.
_TOPIC = "census"


async def answer_counts(log: Log, count: Callable[[bytes], int]) -> None:
    """An edge's part, for as long as it runs."""
    await log.opened.wait()
    topic = log.bus.topic(_TOPIC)

    async def answer(question: bytes) -> None:
        asker, _, channel = question.partition(b" ")
        with suppress(Unavailable):
            await log.bus.publish(topic + b":" + asker, count(channel))

    async with asyncio.TaskGroup() as answers:
        await log.bus.listen(topic, lambda question: answers.create_task(answer(question)), log.report)


async def count_subscribers(log: Log, channel: bytes) -> int | None:
    """The subscribers on all edges that answer in time. None if Redis is too full to carry the question."""

    async def attempt() -> int | None:
        topic, asker, total = log.bus.topic(_TOPIC), secrets.token_hex(8).encode(), 0
        with suppress(NoRoom):
            async with log.bus.subscribe(topic + b":" + asker) as answers:
                edges = await log.bus.publish(topic, asker + b" " + channel)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        for _ in range(edges):
                            if (answer := await anext(answers, None)) is None:
                                raise Unavailable("the connection that edges' counts come on was lost")
                            total += int(answer)
            return total
        return None

    return await log.with_retries(attempt)
