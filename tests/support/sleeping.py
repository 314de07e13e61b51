"""Putting a stack's channels to sleep at once, as its writer would in time."""

import os
from contextlib import asynccontextmanager
from unittest.mock import patch

from tailrace_shared.blobs.store import Blobs, check_blobs
from tailrace_shared.config.file import load_config
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.keys import DEFAULT_PARTITIONS, Keys
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room

KEYS = Keys("tailrace", DEFAULT_PARTITIONS)


def _flag(stack, name, default=None):
    command = list(map(str, stack.writer.command))
    return command[command.index(name) + 1] if name in command else default


@asynccontextmanager
async def waker_of(stack):
    """A `Waker` in this process, on the Redis and the store of the stack's writer."""
    prefix = _flag(stack, "--prefix", "tailrace")
    log = Log(parse_address(stack.redis.url, None), prefix, None)
    await log.open()
    retention = Retention(log, InForce(load_config(stack.config_path)))
    blobs = Blobs(check_blobs(_flag(stack, "--blobs")), prefix)
    with patch.dict(os.environ, {name: value for name, value in stack.env.items() if value is not None}):
        try:
            yield Waker(log, retention, Room(log), blobs)
        finally:
            for connection in log.primary(0).current().siblings[:]:
                connection.close()


async def put_to_sleep(stack, *channels):
    """Whatever their rules, ages and subscribers. Each must have an entry."""
    names = [channel.encode() for channel in channels]
    async with waker_of(stack) as waker:
        left = set(names) - set(await waker.sleeper.sleep(names, now=True))
    assert not left, f"{left} did not go to sleep"


def asleep(stack, channel):
    """The field of a sleeping channel's state, or None. For a single Redis, and the usual prefix."""
    return Asleep.of(stack.redis.call("GET", KEYS.of(channel.encode()).state))
