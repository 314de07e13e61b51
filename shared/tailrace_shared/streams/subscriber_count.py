"""Asking every edge, as for a channel's subscribers. Stored counts would leak when an edge was killed."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from tailrace_shared.connections.errors import NoRoom, Unavailable
from tailrace_shared.telemetry.status import ProcessStatus

from .log import Log

_ANSWER_SECONDS = 1
SLOW_SECONDS = 8  # for a question that has a worker walk all its sessions
# A question is "ASKER CHANNEL", and its answers go to TOPIC:ASKER. Releases run together during an upgrade,
# so none of this may change.
TOPIC = "census"
FORMAT_2_TOPIC = "format-2"  # only for counting the edges that listen to both: see format.py
EDGE_TOPICS = TOPIC, FORMAT_2_TOPIC
WRITERS_TOPIC = "writers"  # the same questions, for writers
SURVEY = b"*"  # which no channel's name has: in its place comes this, and a `Survey` in MessagePack


class Survey(Struct, omit_defaults=True):
    number: int = 0
    channels: set[str] = set()
    patterns: list[str] = []  # for further channels
    most: int = 0  # of those, of senders, or of a sender's channels
    status: bool = False
    sender: str | None = None
    senders: tuple[str, str] | None = None  # a pattern, and the name to list from, exclusive


class Report(Struct, omit_defaults=True):
    """One worker's answer to a `Survey`."""

    number: int
    worker: bytes
    pid: int
    uptime: int  # seconds
    connections: int
    counts: dict[str, int]  # of the channels that it holds
    whole: bool  # no channel that fits the patterns is left out
    status: ProcessStatus | None = None
    senders: dict[str, int] = {}  # their connections
    channels: list[str] = []  # of the survey's sender


async def answer_surveys(
    log: Log,
    report: Callable[[Survey], Awaitable[Report]],
    topics: Sequence[str],
    count: Callable[[bytes], int] = lambda channel: 0,
) -> None:
    """A worker's part, for as long as it runs."""
    await log.opened.wait()
    topic, *also = map(log.bus.topic, topics)

    async def answer(question: bytes) -> None:
        asker, _, channel = question.partition(b" ")
        with suppress(Unavailable, TimeoutError, msgspec.DecodeError):
            if channel.startswith(SURVEY):
                text = msgspec.msgpack.encode(await report(msgspec.msgpack.decode(channel[1:], type=Survey)))
            else:
                text = b"%d" % count(channel)
            await log.bus.publish(log.bus.topic(TOPIC) + b":" + asker, text)

    async with asyncio.TaskGroup() as answers:
        await log.bus.listen(
            topic, lambda question: question and answers.create_task(answer(question)), log.report, also
        )


async def count_subscribers(log: Log, channel: bytes) -> int | None:
    """The subscribers on all edges that answer in time. None if Redis is too full to carry the question."""

    async def attempt() -> int | None:
        topic, asker, total = log.bus.topic(TOPIC), secrets.token_hex(8).encode(), 0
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
