"""A call is first tried without a task. Whatever that meets, the message is stored once or refused."""

import asyncio
from types import SimpleNamespace

import pytest

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule, Rules
from tailrace_shared.config.settings import InForce, Settings
from tailrace_shared.connections.connection import Connection
from tailrace_shared.streams import room
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tests.support import RedisServer
from tests.support.proxies import RedisProxy

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

RULE = Rule("*")


@pytest.fixture
async def writer(tmp_path, monkeypatch):
    """After one message, so that its connection is open and it knows Redis's memory."""
    monkeypatch.setattr(room, "_FRESH_SECONDS", 3600)
    attempts, start = [], Connection.start
    monkeypatch.setattr(Connection, "start", lambda *given: attempts.append(start(*given)))

    async def publish(text):
        append, done = Append(b"c", RULE, b"t\n\n" + text), asyncio.Event()
        appender.submit([append], done.set)
        await done.wait()
        return append.problem.code if append.problem else int(append.id.split(b"-")[1])

    with RedisServer(tmp_path) as redis, RedisProxy(redis) as proxy:
        await (log := Log(parse_address(f"redis://127.0.0.1:{proxy.port}", None), "tailrace", 1)).open()
        retention = Retention(log, InForce(Settings(Rules([RULE]), Limits())))
        retention.asked.set()
        appender = Appender(log, retention, room.Room(log), 0)
        assert (await publish(b"first"), attempts) == (1, [])
        yield SimpleNamespace(publish=publish, redis=redis, proxy=proxy, keys=log.keys.of(b"c"))
        assert attempts


async def test_a_lost_reply_stores_once(writer):
    writer.proxy.lose_reply_to = b"second"
    assert await writer.publish(b"second") == 2
    assert writer.proxy.lose_reply_to is None
    assert writer.redis.call("XLEN", writer.keys.stream) == 2


async def test_a_flushed_script_is_sent_again(writer):
    writer.redis.call("SCRIPT", "FLUSH")
    assert await writer.publish(b"second") == 2


async def test_a_lost_partition_is_opened_again(writer):
    writer.redis.call("DEL", writer.keys.meta)
    assert await writer.publish(b"second") == 2


@pytest.mark.parametrize(
    ("setting", "code"), [("maxmemory", "storage_full"), ("min-replicas-to-write", "unavailable")]
)
async def test_a_refusal_is_told_and_the_next_call_goes_through(writer, setting, code):
    writer.redis.call("CONFIG", "SET", setting, 1)
    assert await writer.publish(b"refused") == code
    writer.redis.call("CONFIG", "SET", setting, 0)
    assert await writer.publish(b"second") == 2
