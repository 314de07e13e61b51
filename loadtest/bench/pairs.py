"""Two stacks that differ in one thing. They take short turns, so that noise hits both."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from loadtest.bench.meter import Figures, Meter
from loadtest.bench.probes import one_to_each
from loadtest.bench.servers import RunError, Stack
from loadtest.bench.works import SETTLE, scaled, warm_up

Side = TypeVar("Side")


def twin(stack: Stack) -> Stack:
    folder = stack.folder / "twin"
    folder.mkdir()
    return stack.enter_context(Stack(stack.server, folder))


def compare(name: str, sides: dict[str, Side], turn: Callable[[Side, int], float], turns: int) -> Figures:
    """Each side's median cost, and the median ratio of the second to the first.

    Given a side and the turn's number, `turn` gives the µs of CPU for each operation.
    """
    costs: dict[str, list[float]] = {side: [] for side in sides}
    for number in range(turns + 1):
        for side in reversed(sides) if number % 2 else sides:
            cost = turn(sides[side], number)
            if number:  # the first turn is the warm-up
                costs[side].append(cost)
    first, second = costs.values()
    figures = {f"{name}_us_{side}": statistics.median(each) for side, each in costs.items()}
    return figures | {f"{name}_ratio": statistics.median(b / a for a, b in zip(first, second, strict=True))}


def metrics(stack: Stack, scale: float) -> Figures:
    """An edge that serves metrics against one whose fan-out counts nothing."""
    sides = {"without": twin(stack), "with": stack}
    sides["without"].launcher = "uncounted.py"
    for side, each in sides.items():
        each.start(metrics=side == "with")
        warm_up(each)
    clients, turns = scaled(10_000, scale), scaled(20, scale, 2)

    def fan_out(name: str, channels: int, messages: int, rate: float) -> Figures:
        meters = {
            each: Meter(each, name, [each.request(f"{name}{i % channels}") for i in range(clients)], channels)
            for each in sides.values()
        }
        for meter in meters.values():
            meter.connect()
            meter.idle(SETTLE)

        def turn(each: Stack, _: int) -> float:
            before = each.cpu_us()
            run = meters[each].publish(messages, rate)
            return each.cpu_since(before, run["deliveries"], "delivery")["server_us_per_delivery"]

        figures = compare(name, sides, turn, turns)
        for meter in meters.values():
            meter.close()
        return figures

    figures = fan_out("one_channel", 1, 2, 5)
    figures |= fan_out("channels_of_ten", scaled(1000, scale), scaled(250, scale), 500)
    before = stack.cpu_us()
    for _ in range(20):
        stack.call(stack.metrics_port, "/metrics")
    return figures | {"us_per_scrape": stack.cpu_since(before, 20, "scrape")["server_us_per_scrape"]}


def _subscribed(stack: Stack, clients: int, channels: int) -> Meter:
    warm_up(stack)
    meter = Meter(stack, "c", [stack.request(f"c{i % channels}") for i in range(clients)], channels)
    meter.connect()
    meter.idle(SETTLE)
    return meter


def spread(stack: Stack, scale: float) -> Figures:
    """Channels of one on four workers against one, by all processes' CPU. The kernel deals them out."""
    sides, clients, meters = {"one": twin(stack), "four": stack}, scaled(10_000, scale), {}
    for each, workers in zip(sides.values(), (1, 4), strict=True):
        each.start(workers=workers)
        for connection in one_to_each(each, workers):  # so that no worker's start-up is counted
            connection.close()
        meters[each] = _subscribed(each, clients, clients)

    def turn(each: Stack, _: int) -> float:
        before = each.cpu_us()
        deliveries = meters[each].publish(scaled(200, scale, 10), 500)["deliveries"]
        return sum(each.cpu_since(before, deliveries, "delivery").values())

    return compare("delivery", sides, turn, scaled(5, scale, 2))


def batched_sends(stack: Stack, scale: float) -> Figures:
    """An edge that may use `io_submit` against one that is refused it."""
    sides, meters = {"send": twin(stack), "io_submit": stack}, {}
    sides["send"].launcher = "unbatched.py"
    for side, each in sides.items():
        each.start()
        meters[each] = _subscribed(each, scaled(10_000, scale), 1)
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in each.pids["server"])
        if ("[aio]" in maps) != (side == "io_submit"):
            raise RunError(f"the edge does not use {side}")

    def turn(each: Stack, _: int) -> float:
        before = each.cpu_us()
        deliveries = meters[each].publish(1, 4)["deliveries"]
        return each.cpu_since(before, deliveries, "delivery")["server_us_per_delivery"]

    return compare("delivery", sides, turn, scaled(12, scale, 2))
