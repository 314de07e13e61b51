"""What Redis's servers say about themselves. Nothing here writes."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from tailrace_shared.connections.address import Node, RedisAddress, describe
from tailrace_shared.connections.connection import Connection, Refused
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary, parse_info
from tailrace_shared.connections.topology import topology_of
from tailrace_shared.streams.log import Log

from .trials import Needs, Trials, try_out

_MOST_PARTITIONS = 1024
_SETTINGS = ("save", "stream-node-max-bytes")  # INFO tells the others


def primaries(log: Log) -> list[Primary]:
    """A line to each primary that holds a partition."""
    log.require_open()
    return list({log.topology.primary(group): log.primary(group) for group in log.groups()}.values())


async def memory_of_primaries(log: Log) -> list[tuple[int, int]]:
    """Each one's bytes used, and its `maxmemory` or 0."""
    reports = [parse_info(await line.call(b"INFO", b"memory")) for line in primaries(log)]
    return [(int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))) for info in reports]


class Report(Struct, frozen=True):
    """One server's answers, or in `trouble` why it gave none."""

    where: str
    primary: bool  # whether it is meant to be one
    info: dict[str, str] = {}
    settings: dict[str, str] = {}  # empty where CONFIG is forbidden, as on most managed services
    trouble: str = ""
    trials: Trials | None = None


async def survey(address: RedisAddress, needs: Needs) -> list[Report]:
    """Every primary that could hold a partition, then the replicas that a failover could promote.

    Raises `Unavailable` if Sentinel or the cluster does not say who the primaries are.
    """
    topology = topology_of(address)
    await topology.refresh()
    held = {topology.primary(partition): partition for partition in reversed(range(_MOST_PARTITIONS))}
    reports = await asyncio.gather(*(_report(node, address, needs, held[node]) for node in sorted(held)))
    if address.kind == "single":  # a managed service's replicas are at addresses that are not ours to use
        return reports
    replicas = [node for report in reports for node in _replicas(report.info)]
    return reports + await asyncio.gather(*(_report(node, address, needs, None) for node in replicas))


def _replicas(info: dict[str, str]) -> list[Node]:
    listed = [info.get(f"slave{number}", "") for number in range(int(info.get("connected_slaves", 0)))]
    facts = [dict(pair.partition("=")[::2] for pair in text.split(",")) for text in listed]
    return [(each["ip"], int(each["port"])) for each in facts if {"ip", "port"} <= each.keys()]


async def _report(node: Node, address: RedisAddress, needs: Needs, partition: int | None) -> Report:
    """`partition` is one that the node holds, or None for a replica."""
    where, primary, connection, settings = describe(node), partition is not None, None, {}
    try:
        connection = await Connection.open(node, address, address.login)
        info = parse_info(await connection.call("INFO"))
        for name in _SETTINGS:
            with suppress(Refused):
                if found := await connection.call("CONFIG", "GET", name):
                    settings[name] = found[1].decode(errors="replace")
    except Unavailable as error:
        return Report(where, primary, trouble=error.cause)
    except Refused as error:
        return Report(where, primary, trouble=f"{where} answers: {error}")
    finally:
        if connection is not None:
            connection.close()
    return Report(where, primary, info, settings, trials=await try_out(node, address, needs, partition))
