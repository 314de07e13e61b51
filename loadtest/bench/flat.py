"""Whether a connect and a delivery cost the same on a server that holds ten times as much."""

from functools import partial
from itertools import count

from loadtest.bench.meter import Figures, Meter
from loadtest.bench.pairs import compare, twin
from loadtest.bench.servers import Stack
from loadtest.bench.works import SETTLE, scaled, use_each_channel, warm_up

HELD = {"1500": 1500, "15000": 15_000}


def flat(stack: Stack, scale: float, *, channel_each: bool) -> Figures:
    sides = dict(zip(HELD, (twin(stack), stack), strict=True))
    held = {each: scaled(HELD[side], scale) for side, each in sides.items()}
    visitors, turns, serial = scaled(1000, scale), scaled(20, scale, 2), count()
    figures: Figures = {"shielded": all(each.shield() for each in held)} if channel_each else {}
    meters = {each: _hold(each, clients, clients if channel_each else 1) for each, clients in held.items()}

    def connect(each: Stack, _: int) -> float:
        channels = [f"v{next(serial)}" if channel_each else "c0" for _ in range(visitors)]
        meter = Meter(each, "v", [each.request(channel) for channel in channels], source=2)
        meter.idle(0)  # it has started
        before = each.cpu_us()
        meter.connect()
        meter.idle(0.05)
        cost = each.cpu_since(before, visitors, "connect")["server_us_per_connect"]
        meter.close()
        meters[each].idle(0.1)  # while they leave
        return cost

    def publish(each: Stack, busy: bool = False) -> Figures:
        if channel_each:
            return meters[each].publish(scaled(500, scale), 1000)
        times = held[stack] // held[each] if busy else 1
        return meters[each].publish(2 * times, 4 * times)

    def delivery(each: Stack, _: int, busy: bool = False) -> float:
        before = each.cpu_us()
        deliveries = publish(each, busy)["deliveries"]
        return each.cpu_since(before, deliveries, "delivery")["server_us_per_delivery"]

    figures |= compare("delivery", sides, delivery, turns)
    if channel_each:
        figures |= compare("p99", sides, lambda each, _: publish(each)["p99_ms"] * 1000, turns)
    else:
        figures |= compare("busy_delivery", sides, partial(delivery, busy=True), turns)
    return figures | compare("connect", sides, connect, turns)


def _hold(stack: Stack, clients: int, channels: int) -> Meter:
    stack.start()
    warm_up(stack)
    meter = Meter(stack, "c", [stack.request(f"c{i % channels}") for i in range(clients)], channels)
    meter.connect()
    meter.idle(SETTLE)
    use_each_channel(meter, channels)
    return meter
