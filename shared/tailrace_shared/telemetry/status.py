"""A process's figures for /v1/status. Any worker can give them for all, from the shared metrics."""

import socket
import time

from msgspec import Struct

from . import metrics
from .instruments import VALUES, Instrument, of_role


class Latency(Struct):
    bounds: list[float]  # seconds
    counts: list[int]  # for each bucket alone; the last has no bound
    sum: float


class ProcessStatus(Struct):
    id: str
    name: str
    started: int  # ms, by the process's own clock
    at: int
    workers: int
    config: str | None  # None while the workers differ
    connections: int
    counters: dict[str, int]
    latency: Latency | None


def process_status(role: str, port: int, config: str) -> ProcessStatus:
    counters = (each for each in of_role(role) if each.kind == "counter")
    *counts, seconds = map(metrics.DELIVERY_LATENCY.total, metrics.DELIVERY_LATENCY.slots)
    latency = Latency(list(metrics.DELIVERY_LATENCY.bounds), list(map(int, counts)), seconds)
    return ProcessStatus(
        id=VALUES.id,
        name=f"{socket.gethostname()}:{port}",
        started=int(VALUES.started * 1000),
        at=int(time.time() * 1000),
        workers=len(VALUES.rows),
        config=config,
        connections=_total(metrics.CONNECTIONS),
        counters={each.name.removeprefix("tailrace_"): _total(each) for each in counters},
        latency=latency if role == "edge" else None,
    )


def _total(instrument: Instrument) -> int:
    return int(sum(map(instrument.total, instrument.slots)))
