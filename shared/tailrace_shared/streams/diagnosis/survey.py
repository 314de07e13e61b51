"""What Redis's servers say about themselves. Nothing here writes."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec import Struct
from redis.asyncio import RedisError, ResponseError

from tailrace_shared.connections.address import Node, RedisAddress, describe
from tailrace_shared.connections.clients import client_for, translate
from tailrace_shared.connections.connection import Refused
from tailrace_shared.connections.topology import topology_of

from .trials import Needs, Trials, try_out

_MOST_PARTITIONS = 1024
_SETTINGS = ("save", "stream-node-max-bytes")  # INFO tells the others


class Report(Struct, frozen=True):
    """One server's answers, or in `trouble` why it gave none."""

    where: str
    primary: bool  # whether it is meant to be one
    info: dict[str, Any] = {}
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


def _replicas(info: dict[str, Any]) -> list[Node]:
    listed = [info.get(f"slave{number}", {}) for number in range(info.get("connected_slaves", 0))]
    return [(each["ip"], each["port"]) for each in listed if "ip" in each and "port" in each]


async def _report(node: Node, address: RedisAddress, needs: Needs, partition: int | None) -> Report:
    """`partition` is one that the node holds, or None for a replica."""
    where, primary = describe(node), partition is not None
    settings: dict[Any, Any] = {}
    try:
        async with client_for(node, address, address.login) as client:
            info = await client.info()
            for name in _SETTINGS:
                with suppress(ResponseError):
                    settings |= await client.config_get(name)
    except RedisError as error:
        fault = translate(node, error)
        trouble = f"{where} answers: {fault}" if isinstance(fault, Refused) else fault.cause
        return Report(where, primary, trouble=trouble)
    return Report(where, primary, info, settings, trials=await try_out(node, address, needs, partition))
