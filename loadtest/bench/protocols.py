"""What the protocols of Nchan and the push stream module cost, against /v1 on an edge with no locations."""

from loadtest.bench.meter import Figures, Meter
from loadtest.bench.pairs import compare, twin
from loadtest.bench.servers import Stack
from loadtest.bench.works import SETTLE, fan_out, scaled, warm_up

TRANSPORTS = {"ws": "WebSocket", "sse": "EventSource", "stream": "HTTP stream", "poll": "long poll"}
PROTOCOLS = {"nchan": "Nchan", "push": "Push stream"}


def same_client(stack: Stack, scale: float) -> Figures:
    stack.speak("nchan")
    return fan_out(stack, scale)


def against_v1(protocol: str, transport: str, stack: Stack, scale: float) -> Figures:
    """Both are sent their messages through /v1. A poll's delivery includes the request that follows it."""
    sides = {"v1": twin(stack), protocol: stack}
    stack.speak(protocol, publishes=False)
    clients, turns, polls = scaled(8000, scale), scaled(30, scale, 2), transport == "poll"
    for each in sides.values():
        each.start(heartbeat=3600)  # the modules' clients get no pings by default
        warm_up(each, transport)

    def hold(each: Stack, name: str, clients: int, channels: int) -> Meter:
        requests = [each.request(f"{name}{i % channels}", transport) for i in range(clients)]
        meter = Meter(each, name, requests, channels, polls=polls)
        meter.connect()
        each.call(each.sub_port, "/readyz")  # it is answered after the polls have been read
        meter.idle(SETTLE)
        return meter

    figures: Figures = {}
    for side, each in sides.items():
        memory = each.resident_kb()
        hold(each, "idle", clients, 1)
        figures[f"kb_{side}"] = (each.resident_kb() - memory) / clients
    figures["memory_ratio"] = figures[f"kb_{protocol}"] / figures["kb_v1"] if figures["kb_v1"] else 0

    def deliveries(name: str, channels: int, messages: int) -> Figures:
        meters = {each: hold(each, name, scaled(2000, scale), channels) for each in sides.values()}

        def turn(each: Stack, _: int) -> float:
            before = each.cpu_us()
            count = meters[each].publish(messages, 500)["deliveries"]
            meters[each].idle(0.15 if polls else 0.01)
            return each.cpu_since(before, count, "delivery")["server_us_per_delivery"]

        return compare(name, sides, turn, turns)

    figures |= deliveries("one_channel", 1, 1)
    figures |= deliveries("channels_of_ten", scaled(200, scale), scaled(50, scale))
    return figures | {"delivery_ratio": max(figures["one_channel_ratio"], figures["channels_of_ten_ratio"])}
