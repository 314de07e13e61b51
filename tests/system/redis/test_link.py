"""A blocking command lets the commands of other ready tasks go first, and no reply goes astray."""

import asyncio

import pytest

from tailrace_shared.connections.address import parse_address
from tailrace_shared.connections.connection import Connection, pack_argument, pack_start
from tailrace_shared.connections.errors import Unavailable
from tests.support import RedisServer

pytestmark = pytest.mark.anyio


@pytest.fixture
async def link(tmp_path):
    with RedisServer(tmp_path) as redis:
        address = parse_address(f"redis://127.0.0.1:{redis.port}")
        link = await Connection.open(address.nodes[0], address, address.login)
        yield link
        link.close()


async def test_a_ready_task_goes_ahead(link):
    async def ready():
        return link.yielding, await link.call("INCR", "n")

    task = asyncio.create_task(ready())
    assert await link.call_last("INCR", "n") == 2
    assert await task == (True, 1)
    assert not link.yielding


async def test_a_cancelled_call_keeps_later_replies_in_step(link):
    link.call_last("ECHO", "cancelled").cancel()
    assert await link.call_last("ECHO", "mine") == b"mine"


async def test_a_link_that_closes_first_fails_the_call(link):
    reply = link.call_last("PING")
    link.close()
    with pytest.raises(Unavailable):
        await reply
    assert not link.yielding


async def test_calls_ahead_of_a_last_one_share_its_write(link, monkeypatch):
    transport, writes = link._transport, []

    class Counting:
        is_closing = transport.is_closing

        def write(self, data):
            writes.append(data)
            transport.write(data)

    with monkeypatch.context() as patch:
        patch.setattr(link, "_transport", Counting())
        replies = [link.call_last("ECHO", "c"), link.call("ECHO", "a"), link.call("ECHO", "b")]
        assert await asyncio.gather(*replies) == [b"c", b"a", b"b"]
    assert len(writes) == 1


async def test_a_link_that_closes_fails_a_call_that_it_held_back(link):
    replies = [link.call_last("PING"), link.call("PING")]
    link.close()
    for reply in replies:
        with pytest.raises(Unavailable):
            await reply


@pytest.mark.parametrize("last", [False, True])
async def test_a_command_waits_in_redis_behind_one_that_blocks(link, last):
    blocking = pack_start(b"BLPOP", b"list", more=1) + pack_argument(b"0")
    replies = link.pipeline([blocking, pack_start(b"GET", b"key", more=0)], last)
    assert link.yielding == last
    other = await Connection.open(link.node, address := parse_address("redis://unused"), address.login)
    await other.call("SET", "key", "later")
    await other.call("RPUSH", "list", "item")
    other.close()
    assert await asyncio.gather(*replies) == [[b"list", b"item"], b"later"]


async def test_a_closed_link_fails_a_whole_pipeline(link):
    link.close()
    for reply in link.pipeline([pack_start(b"PING", more=0)] * 2, last=False):
        with pytest.raises(Unavailable):
            await reply
