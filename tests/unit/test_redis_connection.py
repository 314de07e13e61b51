"""A blocking command lets the commands of other ready tasks go first, and no reply goes astray."""

import asyncio

import hiredis
import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.connections.connection import Connection, pack_argument, pack_start
from tailrace_shared.connections.errors import Unavailable
from tests.support import RedisServer

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


@pytest.fixture
async def connection(tmp_path):
    with RedisServer(tmp_path) as redis:
        address = parse_address(f"redis://127.0.0.1:{redis.port}", None)
        connection = await Connection.open(address.nodes[0], address)
        yield connection
        connection.close()


def call_last(connection, *command):
    return connection.send_last(hiredis.pack_command(command))


async def test_a_ready_task_goes_ahead(connection):
    async def ready():
        return connection.corked, await connection.send("INCR", "n")

    task = asyncio.create_task(ready())
    assert await call_last(connection, "INCR", "n") == 2
    assert await task == (True, 1)
    assert not connection.corked


async def test_a_cancelled_call_keeps_later_replies_in_step(connection):
    call_last(connection, "ECHO", "cancelled").cancel()
    assert await call_last(connection, "ECHO", "mine") == b"mine"


async def test_a_connection_that_closes_first_fails_the_call(connection):
    reply = call_last(connection, "PING")
    connection.close()
    with pytest.raises(Unavailable):
        await reply
    assert not connection.corked


async def test_calls_ahead_of_a_last_one_share_its_write(connection, monkeypatch):
    transport, writes = connection._transport, []

    class Counting:
        is_closing = transport.is_closing

        def write(self, data):
            writes.append(data)
            transport.write(data)

    with monkeypatch.context() as patch:
        patch.setattr(connection, "_transport", Counting())
        replies = [
            call_last(connection, "ECHO", "c"),
            connection.send("ECHO", "a"),
            connection.send("ECHO", "b"),
        ]
        assert await asyncio.gather(*replies) == [b"c", b"a", b"b"]
    assert len(writes) == 1


async def test_a_connection_that_closes_fails_a_call_that_it_held_back(connection):
    replies = [call_last(connection, "PING"), connection.send("PING")]
    connection.close()
    for reply in replies:
        with pytest.raises(Unavailable):
            await reply


async def test_a_command_that_was_packed_in_parts_can_block(connection):
    reply = connection.send_last(pack_start(b"BLPOP", b"list", more=1) + pack_argument(b"0"))
    other = await Connection.open(connection.node, parse_address("redis://unused", None))
    await other.send("RPUSH", "list", "item")
    other.close()
    assert await reply == [b"list", b"item"]
