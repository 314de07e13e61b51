"""An edge's watermarks, on a real Redis."""

import asyncio
import time
from contextlib import asynccontextmanager

import anyio
import pytest

from tailrace_edge.follow.reader import Reader
from tailrace_edge.follow.watermarks import OVERLAP_MS, Mark
from tailrace_edge.sessions.registry import Registry
from tailrace_shared.blobs.fetching import Fetcher
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.model.positions import NOW, parse_position
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script
from tests.support.actors import Lines

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


class Sink:
    def __init__(self):
        self.lines = []

    def write(self, data):
        self.lines += data.splitlines()
        return True


@asynccontextmanager
async def subscribed(stack, needed):
    """A subscriber to two channels, on a reader in this process."""
    await (log := Log(parse_address(stack.redis.url, None), "tailrace", None)).open()
    reader = Reader(log, Fetcher(None, 2**20, lambda *_: None), 2**20, lambda: needed)
    wants = [(name, Rule("*"), NOW) for name in ("open:busy", "open:quiet")]
    session = Lines(Registry(reader.hub, 10, 25), wants, None, lambda event: event.json + b"\n")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(reader.run)
        session.attach(sink := Sink(), False)
        await until(lambda: len(sink.lines) == 2)
        yield reader.watermarks, session.subscribers, sink.lines
        tasks.cancel_scope.cancel()


async def until(holds):
    with anyio.fail_after(10):
        while not holds():
            await asyncio.sleep(0.005)


async def passing(watermarks, ms):
    watermarks.after(ms, (done := asyncio.Event()).set)
    await done.wait()


async def test_it_passes_each_message_goes_on_while_all_is_quiet_and_stalls_without_redis(build_stack):
    stack = build_stack(edges=0)
    async with subscribed(stack, needed=True) as (watermarks, subscribers, lines):
        for count in range(3, 8):
            [id] = await stack.publish("open:busy", [count])
            await passing(watermarks, ms := parse_position(id).ms)
            await until(lambda ms=ms: watermarks.of(subscribers) >= ms)
            assert len(lines) == count
        await until(lambda: watermarks.of(subscribers) > ms + 500)
        stack.redis.kill()
        lost = int(time.time() * 1000)
        await passing(watermarks, lost)
        assert ms < watermarks.of(subscribers) < lost


async def test_a_site_that_needs_none_asks_redis_nothing(build_stack):
    stack = build_stack(edges=0)
    async with subscribed(stack, needed=False) as (watermarks, _, _):
        await passing(watermarks, 1)
        assert stack.redis.call("SCRIPT", "EXISTS", load_script("read/rings").sha) == [0]


async def test_a_mark_keeps_its_servers_until_its_time_cannot_be_theirs(build_stack):
    async with subscribed(build_stack(edges=0), needed=True) as (watermarks, subscribers, _):
        await until(lambda: subscribers[0].client.registry.hub.heard)
        now, present = watermarks.of(subscribers), watermarks.servers()
        former = Mark(now, present + 1)
        assert watermarks.advance(former, now - 1) == former
        assert watermarks.advance(former, soon := now + OVERLAP_MS // 2) == Mark(soon, former.servers)
        assert watermarks.advance(former, late := now + OVERLAP_MS + 1000) == Mark(late, present)
