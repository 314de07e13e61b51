"""Trying, on one Redis, what Tailrace needs and a managed service or an ACL may refuse. Nothing is stored."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct
from redis.asyncio import Redis, RedisError

from tailrace_shared.connections.address import Node, RedisAddress
from tailrace_shared.connections.clients import client_for, translate
from tailrace_shared.connections.connection import SILENCE_SECONDS, Argument
from tailrace_shared.streams.keys import Keys

ARGUMENTS = 20_000  # more than a full call of the appender: 1,000 keyed messages on as many channels

# The ACL of docs/run/redis.md. Redis judges a whole call, so each has arguments: KEY and TOPIC mean ours.
COMMANDS = {
    "eval": "x 1 KEY",
    "evalsha": "x 1 KEY",
    "info": "",
    "ping": "",
    "time": "",
    "get": "KEY",
    "set": "KEY x",
    "exists": "KEY",
    "unlink": "KEY",
    "persist": "KEY",
    "pexpireat": "KEY 0",
    "pttl": "KEY",
    "rename": "KEY KEY",
    "scan": "0",
    "hdel": "KEY x",
    "hget": "KEY x",
    "hmget": "KEY x",
    "hscan": "KEY 0",
    "hset": "KEY x x",
    "xadd": "KEY * x x",
    "xdel": "KEY 0",
    "xinfo|stream": "KEY",
    "xrange": "KEY - +",
    "xread": "STREAMS KEY 0",
    "xrevrange": "KEY + -",
    "xtrim": "KEY MAXLEN 0",
    "zadd": "KEY 0 x",
    "zcount": "KEY 0 0",
    "zrangebyscore": "KEY 0 0",
    "zremrangebyscore": "KEY 0 0",
    "publish": "TOPIC x",
    "subscribe": "TOPIC",
}

_READ_ONLY = "#!lua flags=no-writes\n"
# Redis raises an error for a command that it lacks, as when one was renamed.
_ALLOWED = """
local answers = {}
for i, call in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(call, '%S+') do words[#words + 1] = word end
  local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
  answers[i] = known and allowed and 1 or 0
end
return answers
"""


class Needs(Struct, frozen=True):
    """The edges' and writers' flags that change what they ask of Redis."""

    prefix: str = "tailrace"
    waits: bool = False  # for replicas


class Trials(Struct, frozen=True):
    """For each trial, why it failed: empty if it passed, and None if it was not made."""

    scripts: str
    denied: list[str] = []  # commands
    time_and_info: str | None = None
    long_call: str | None = None
    across_slots: str | None = None
    undeclared_keys: str | None = None
    blocking_read: str | None = None
    pub_sub: str | None = None


async def try_out(node: Node, address: RedisAddress, needs: Needs, partition: int | None) -> Trials:
    """`partition` is one that the node holds. A replica holds none, and only its ACL is tried."""
    keys = Keys(needs.prefix, max(2, (partition or 0) + 1))
    key = keys.metas[partition or 0]
    topic = b"%b:doctor:%b" % (keys.prefix, secrets.token_hex(8).encode())
    own = [] if partition is None else [key]  # a proxy finds the shard by a key
    commands = COMMANDS | ({"select": str(address.database)} if address.database else {})
    commands |= {"wait": "1 1"} if needs.waits else {}
    denied: list[str] = []

    async def trial(action: Callable[[Redis], Awaitable[Any]]) -> str:
        """With a new client, because a refusal may end a connection."""
        try:
            async with client_for(node, address, address.login) as client:
                await action(client)
        except RedisError as error:
            return translate(node, error).cause
        except TimeoutError:
            return "nothing arrived"
        return ""

    async def script(text: str, keys: list[bytes], *arguments: Argument) -> str:
        return await trial(lambda client: client.eval(_READ_ONLY + text, len(keys), *keys, *arguments))

    async def check_acl(client: Redis) -> None:
        calls = [f"{name.replace('|', ' ')} {rest}".encode() for name, rest in commands.items()]
        calls = [b" ".join({b"KEY": key, b"TOPIC": topic}.get(w, w) for w in call.split()) for call in calls]
        answers = await client.eval(_READ_ONLY + _ALLOWED, len(own), *own, *calls)
        denied.extend(name for name, allowed in zip(commands, answers, strict=True) if not allowed)

    async def converse(client: Redis) -> None:
        async with client.pubsub() as subscription, asyncio.timeout(SILENCE_SECONDS):
            await subscription.subscribe(topic)
            await subscription.get_message(timeout=None)  # the confirmation
            await client.publish(topic, "")
            await subscription.get_message(timeout=None)

    if (refusal := await trial(check_acl)) or denied or partition is None:
        return Trials(refusal, denied)  # the other trials would only repeat that fault
    bell = keys.bells[partition]
    return Trials(
        scripts="",
        time_and_info=await script("return {redis.call('TIME'), redis.call('INFO', 'stats')}", own),
        long_call=await script("return #ARGV", own, *[b""] * ARGUMENTS),
        across_slots=None if address.kind == "cluster" else await script("return 0", keys.metas[:2]),
        undeclared_keys=await script("return redis.call('EXISTS', ARGV[1])", own, bell),
        blocking_read=await trial(lambda client: client.xread({bell: "$"}, block=1)),
        pub_sub=await trial(converse),
    )
