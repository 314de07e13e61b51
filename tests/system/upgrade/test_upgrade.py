"""The steps of "Upgrading" in CHANGELOG.md, under traffic: no gap, loss or repeat, there and back."""

import asyncio
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.support import TRANSPORTS, eventually
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.topologies import Node

from .release import Release
from .traffic import LARGE, Channel, Publisher, Subscriber

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.timeout(900)]

KEEP = 12
TURNS_A_STEP = 8  # for each publisher: a large message, a retraction and a repeat, through each server
# As the release's documentation has rules. Both releases are given the same file.
RULES = f"""
[[channels]]
match = "capped:*"
subscribe = "anyone"
keep_messages = {KEEP}
keep_for = "1d"
keep_bytes = "10MB"
dedupe_for = "1h"

[[channels]]
match = "posts:*"
subscribe = "anyone"
publish = "token"
keep_messages = "all"
rate_limit = "1000/1s"
dedupe_for = "1h"

[[channels]]
match = "*"
subscribe = "anyone"
dedupe_for = "1h"
"""


class Installation:
    """Two writers and two edges of the release, with their traffic."""

    def __init__(self, stack, release):
        self.stack, self._release = stack, release
        self.channels = [
            Channel("moderated", large=True, retracts=True),
            Channel("erased", large=True, erases=True),
            Channel("capped:news", keeps=KEEP, large=True),
            Channel("posts:1", posted=True, retracts=True),
        ]
        self.subscribers = [
            Subscriber(kind, stack.edges, self.channels, restless)
            for kind in TRANSPORTS
            for restless in (False, True)
        ]
        self.publishers = [
            Publisher(channel, stack.writers, stack.edges, self.subscribers) for channel in self.channels
        ]

    async def carry_on(self):
        """Let every kind of traffic pass through the servers as they are now."""
        for publisher, goal in [(each, each.turns + TURNS_A_STEP) for each in self.publishers]:
            await eventually(lambda: publisher.turns >= goal, "the traffic to go on", 120)  # noqa: B023

    async def replace(self, servers, *, with_release):
        for server in servers:
            assert await asyncio.to_thread(server.terminate) == 0
            if with_release:
                server.env |= self._release.env
            else:
                del server.env["PYTHONPATH"]
            await asyncio.to_thread(server.start)
            await self.carry_on()

    async def check_at_rest(self):
        """Subscribers have everything, every server has all of the history, and no blob is left over."""
        async with AsyncExitStack() as stopped:
            for publisher in self.publishers:
                await stopped.enter_async_context(publisher.idle)
                await publisher.heard()
            large = sum(len(data) >= LARGE for channel in self.channels for _, data in channel.kept())
            await eventually(lambda: self._count_blobs() == large, f"the sweep to leave {large} blobs", 120)
            for channel in self.channels:
                assert (await self.stack.info(channel.name))["messages"] == len(channel.kept()), channel.name
                for server in self.stack.writers + self.stack.edges:
                    assert await self._history(server, channel) == channel.kept(), channel.name

    async def _history(self, server, channel):
        messages, page = [], {"cursor": "0", "more": True}
        while page["more"]:
            page = await self.stack.history(channel.name, server=server, after=page["cursor"])
            assert "gap" not in page, page["gap"]
            messages += [(message["id"], message["data"]) for message in page["messages"]]
        return messages

    def _count_blobs(self):
        with suppress(FileNotFoundError):  # the sweep is at work
            return sum(path.stat().st_size >= LARGE for path in self.stack.blobs.rglob("*"))
        return None


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "release")


@pytest.fixture
def redis(tmp_path, release):
    with Node(tmp_path / "redis", password="administrator") as redis:
        redis.call(*release.setuser)
        yield redis


@pytest.fixture
def stack(tmp_path, release, redis, build_stack):
    stack = build_stack(
        redis=SimpleNamespace(url=as_user(redis.url)),
        config=RULES,
        writers=2,
        edges=0,
        flags=["--blobs", tmp_path / "blobs"],
        writer_flags=["--blob-grace", 15],  # so that each release looks for orphans among the other's blobs
        env={"TAILRACE_REDIS_PASSWORD": PASSWORD} | release.env,
    )
    stack.blobs = tmp_path / "blobs"
    for writer in stack.writers:
        stack.add_edge("--writer", writer.url, "--drain", 0.5)
    return stack


async def test_a_running_release_is_upgraded_rolled_back_and_upgraded_again(stack, redis, release):
    installation = Installation(stack, release)

    async def upgrade():
        redis.call(*SETUSER)
        await installation.replace(stack.edges + stack.writers, with_release=False)
        await installation.check_at_rest()

    async with asyncio.TaskGroup() as tasks:
        traffic = [
            tasks.create_task(each.run()) for each in installation.subscribers + installation.publishers
        ]
        for _ in range(2):  # until the capped channel is being trimmed
            await installation.carry_on()
        await upgrade()
        await installation.replace(stack.writers + stack.edges, with_release=True)
        await installation.check_at_rest()
        await upgrade()  # over what the new code left behind, and the release has not kept up
        for task in traffic:
            task.cancel()

    assert redis.call("ACL", "LOG") == []
    for server in stack.writers + stack.edges:
        assert [record for record in server.records() if record["level"] == "error"] == []
