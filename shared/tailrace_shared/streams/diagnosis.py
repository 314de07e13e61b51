"""What each Redis server says about itself, and whether it allows what Tailrace needs. Nothing is stored."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import StrEnum
from typing import Any

from msgspec import Struct
from redis.asyncio import Redis, RedisError, ResponseError

from tailrace_shared.connections.address import Node, RedisAddress, describe
from tailrace_shared.connections.clients import client_for, translate
from tailrace_shared.connections.connection import SILENCE_SECONDS, Argument, Refused
from tailrace_shared.connections.topology import topology_of

from .keys import Keys

_Action = Callable[[Redis], Awaitable[Any]]

_MOST_PARTITIONS = 1024
_SETTINGS = ("save", "stream-node-max-bytes")  # INFO tells the others
_ARGUMENTS = 20_000  # more than a full call of the appender: 1,000 keyed messages on as many channels

# The ACL of docs/run/redis.md. Redis judges whole calls, so each command has sample arguments.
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
    "spublish": "TOPIC x",
    "ssubscribe": "TOPIC",
}
_NOTIFY = "return redis.call('SPUBLISH', KEYS[1], '')"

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

    prefix: str
    waits: bool  # for replicas


class Trial(StrEnum):
    """Something that a managed service or an ACL may refuse."""

    SCRIPTS = "commands"
    TIME_AND_INFO = "TIME and INFO in a script"
    LONG_CALL = f"a call with {_ARGUMENTS:,} arguments"
    ACROSS_SLOTS = "a script across slots"
    BLOCKING_READ = "a blocking read"
    PUB_SUB = "Pub/Sub"
    NOTICES = "sharded Pub/Sub"


class Report(Struct):
    """One server's answers, or in `trouble` why it gave none."""

    where: str
    primary: bool  # whether it is meant to be one
    trouble: str = ""
    info: dict[str, Any] = {}
    settings: dict[Any, Any] = {}  # empty where CONFIG is forbidden, as on most managed services
    denied: list[str] = []  # commands
    refusals: dict[Trial, str] = {}  # for each trial that was made: why it failed, or ""


async def survey(address: RedisAddress, needs: Needs) -> list[Report]:
    """Every primary that could hold a partition, then the replicas that a failover could promote.

    Raises `Unavailable` if Sentinel or the cluster does not say who the primaries are.
    """
    topology = topology_of(address)
    await topology.refresh()
    held = {topology.primary(partition): partition for partition in reversed(range(_MOST_PARTITIONS))}
    reports = await asyncio.gather(*(_report(node, address, needs, held[node]) for node in sorted(held)))
    if address.kind == "single":  # a managed service's replicas are at private addresses
        return reports
    replicas = [node for report in reports for node in _replicas(report.info)]
    return reports + await asyncio.gather(*(_report(node, address, needs, None) for node in replicas))


def _replicas(info: dict[str, Any]) -> list[Node]:
    listed = [info.get(f"slave{number}", {}) for number in range(info.get("connected_slaves", 0))]
    return [(each["ip"], each["port"]) for each in listed if "ip" in each and "port" in each]


async def _report(node: Node, address: RedisAddress, needs: Needs, partition: int | None) -> Report:
    """`partition` is one that the node holds. A replica holds none, and only its ACL is tried."""
    report = Report(describe(node), partition is not None)
    try:
        async with client_for(node, address, address.login) as client:
            report.info = await client.info()
            for name in _SETTINGS:
                with suppress(ResponseError):
                    report.settings |= await client.config_get(name)
    except RedisError as error:
        fault = translate(node, error)
        report.trouble = f"{report.where} answers: {fault}" if isinstance(fault, Refused) else fault.cause
        return report
    for trial, action in _trials(address, needs, partition, report.denied).items():
        try:  # with a new client, because a refusal may end a connection
            async with client_for(node, address, address.login) as client:
                await action(client)
            report.refusals[trial] = ""
        except RedisError as error:
            report.refusals[trial] = translate(node, error).cause
        except TimeoutError:
            report.refusals[trial] = "nothing arrived"
        if report.refusals[Trial.SCRIPTS] or report.denied or not report.primary:
            break  # the other trials would only repeat that fault
    return report


def _trials(
    address: RedisAddress, needs: Needs, partition: int | None, denied: list[str]
) -> dict[Trial, _Action]:
    """The first trial adds to `denied` the commands that the ACL lacks."""
    keys = Keys(needs.prefix, _MOST_PARTITIONS)
    key, bell = keys.metas[partition or 0], keys.bells[partition or 0]
    topic = b"%b:doctor:%b" % (keys.prefix, secrets.token_hex(8).encode())
    own = [] if partition is None else [key]  # a proxy finds the shard by a key

    def script(text: str, keys: list[bytes], *arguments: Argument) -> _Action:
        return lambda client: client.eval("#!lua flags=no-writes\n" + text, len(keys), *keys, *arguments)

    async def check_acl(client: Redis) -> None:
        commands = COMMANDS | ({"select": str(address.database)} if address.database else {})
        commands |= {"wait": "1 1"} if needs.waits else {}
        calls = [f"{name.replace('|', ' ')} {rest}".encode() for name, rest in commands.items()]
        calls = [b" ".join({b"KEY": key, b"TOPIC": topic}.get(w, w) for w in call.split()) for call in calls]
        answers = await script(_ALLOWED, own, *calls)(client)
        denied.extend(name for name, allowed in zip(commands, answers, strict=True) if not allowed)

    async def echo(client: Redis) -> None:
        async with client.pubsub() as subscription, asyncio.timeout(SILENCE_SECONDS):
            await subscription.subscribe(topic)
            await subscription.get_message(timeout=None)  # the confirmation
            await client.publish(topic, "")
            await subscription.get_message(timeout=None)

    trials: dict[Trial, _Action] = {
        Trial.SCRIPTS: check_acl,
        Trial.TIME_AND_INFO: script("return {redis.call('TIME'), redis.call('INFO', 'stats')}", own),
        Trial.LONG_CALL: script("return #ARGV", own, *[b""] * _ARGUMENTS),
        Trial.ACROSS_SLOTS: script("return 0", keys.metas[:2]),
        Trial.BLOCKING_READ: lambda client: client.xread({bell: "$"}, block=1),
        Trial.PUB_SUB: echo,
        Trial.NOTICES: lambda client: client.eval(_NOTIFY, 1, bell + b":doctor"),
    }
    if address.kind == "cluster":
        del trials[Trial.ACROSS_SLOTS]
    return trials
