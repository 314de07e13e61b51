"""The loads. Each takes a stack that is not yet started and a scale, and gives its figures."""

import json
import math
import re
import subprocess

from loadtest.bench import usage
from loadtest.bench.meter import SMALL, Figures, Meter
from loadtest.bench.probes import INTERVAL, Probes
from loadtest.bench.servers import AUTHORIZATION, CORES, LOAD_CORE, SECRET, RunError, Stack, program
from tailrace import sign_token

SETTLE = 0.3  # Nchan answers a subscriber before it has subscribed in Redis
PER_PROCESS = 12_500  # leaves room under 20,000 files for workers that get more than their share
# For wrk: each request goes to a channel taken at random, with a body of about 60 to 500 bytes.
VARIED = """
local requests, turn = {}, 0
function init()
  for i = 1, 10000 do
    local body = '{"text": "' .. string.rep("x", math.random(50, 490)) .. '"}'
    requests[i] = wrk.format(nil, "%sc" .. math.random(0, %d - 1), nil, body)
  end
end
function request()
  turn = turn %% #requests + 1
  return requests[turn]
end
"""


def scaled(count: int, scale: float, least: int = 1) -> int:
    return max(least, round(count * scale))


def warm_up(stack: Stack, transport: str = "ws") -> None:
    """These subscribers stay, or the measured ones would reuse their memory."""
    meter = Meter(stack, "warm", [stack.request("warm0", transport)] * 50, polls=transport == "poll")
    meter.connect()
    meter.idle(SETTLE)
    meter.publish(50, 1000)
    stack.record_profile()


def use_each_channel(meter: Meter, channels: int) -> None:
    """A channel's first message costs more, and the more channels there are, the more would be first."""
    meter.publish(channels, 5000)
    meter.idle(SETTLE)


def deliver(stack: Stack, meter: Meter, messages: int, rate: float, size: int = SMALL) -> Figures:
    meter.publish(2, 20, size)  # a socket's first writes cost more
    before = stack.cpu_us()
    run = meter.publish(messages, rate, size)
    figures = stack.cpu_since(before, run["deliveries"], "delivery")
    meter.idle(0.05)  # a last message may yet be repeated
    return figures | {name: run[name] for name in ("deliveries", "p50_ms", "p99_ms")}


def fan_out(
    stack: Stack,
    scale: float,
    *,
    clients: int = 10_000,
    channels: int = 1,
    messages: int = 16,
    rate: float = 4,
    size: int = SMALL,
    transport: str = "ws",
    tokens: bool = False,
    by_command: bool = False,
    used: bool = False,
) -> Figures:
    clients, channels = scaled(clients, scale), scaled(channels, scale)
    prefix = "private" if tokens else "c"
    requests = []
    for i in range(clients):
        channel = f"{prefix}{i % channels}"
        signed = tokens and not stack.nchan
        query = f"?token={sign_token(SECRET, sub=f'u{i}', subscribe=[channel])}" if signed else ""
        requests.append(
            stack.browser_request(channel) if by_command else stack.request(channel, transport, query)
        )
    stack.start()
    warm_up(stack, transport)
    meter = Meter(stack, prefix, requests, channels)
    before, memory = stack.cpu_us(), stack.resident_kb()
    seconds = meter.connect()["seconds"]
    meter.idle(SETTLE)
    figures = stack.cpu_since(before, clients, "connect")
    figures |= {
        "connects_per_s": clients / seconds,
        "kb_per_connection": (stack.resident_kb() - memory) / clients,
    }
    if used:
        use_each_channel(meter, channels)
    return {"clients": clients} | figures | deliver(stack, meter, scaled(messages, scale, 4), rate, size)


def small_channels(
    stack: Stack,
    scale: float,
    *,
    clients: int = 10_000,
    channels: int = 1000,
    messages: int = 2500,
    rate: float = 500,
    used: bool = False,
) -> Figures:
    """Its p99 is so short that any other task that takes a hundredth of a core would decide it."""
    figures: Figures = {"shielded": stack.shield()}
    return figures | fan_out(
        stack, scale, clients=clients, channels=channels, messages=messages, rate=rate, used=used
    )


def publishing(stack: Stack, scale: float, *, batch: int = 1, channels: int = 1) -> Figures:
    if stack.nchan:
        batch = 1  # it has no batches, so its single rate is the yardstick
    stack.start("writer")
    warm_up(stack)
    return flood(stack, scaled(2, scale), batch, channels)


def flood(stack: Stack, seconds: int, batch: int = 1, channels: int = 1) -> Figures:
    data = {"text": "x" * (SMALL - 12)}
    if batch == 1:
        path, body = stack.publish_path + "c0", json.dumps(data)
    else:
        path, body = "/v1/publish", json.dumps([{"channel": "c0", "data": data}] * batch)
    lua = f'wrk.method = "POST"\nwrk.body = [==[{body}]==]\n'
    lua += f'wrk.headers["Authorization"] = "{AUTHORIZATION}"\n'
    lua += 'wrk.headers["Content-Type"] = "application/json"\n'
    lua += VARIED % (stack.publish_path, channels) if channels > 1 else ""
    earlier, before = 0 if stack.nchan else ever_stored(stack, channels), stack.cpu_us()
    requests, rate = wrk(stack, stack.pub_port, path, lua, seconds)
    answered = requests * batch
    figures = stack.cpu_since(before, answered, "publish")
    if not stack.nchan:  # a batch is answered 200 even if its items fail
        stored = ever_stored(stack, channels) - earlier
        if stored < answered:
            raise RunError(f"{answered} publishes were answered, but {stored} stored")
    return {"publishes_per_s": rate * batch} | figures


def wrk(stack: Stack, port: int, path: str, lua: str, seconds: int, clients: int = 32) -> tuple[int, float]:
    """How many requests were answered, in all and each second. One that is refused fails the run."""
    script = stack.folder / "wrk.lua"
    script.write_text(lua)
    command = ["taskset", "-c", LOAD_CORE, program("wrk"), "-t1", f"-c{clients}", f"-d{seconds}s"]
    command += ["-s", str(script), "--timeout", "10s", f"http://127.0.0.1:{port}{path}"]
    out = subprocess.check_output(command, text=True)
    counts = re.search(r"([1-9]\d*) requests in.*Requests/sec:\s*([\d.]+)", out, re.DOTALL)
    if not counts or "Non-2xx" in out or "Socket errors" in out:
        raise RunError(f"requests failed:\n{out}")
    return int(counts[1]), float(counts[2])


def ever_stored(stack: Stack, channels: int, prefix: str = "c") -> int:
    """How many messages the channels have ever had."""
    heads = (
        stack.call(stack.pub_port, f"/v1/channels/{prefix}{n}")["last_id"] or "0-0" for n in range(channels)
    )
    return sum(int(head.split("-")[1]) for head in heads)


def resume(stack: Stack, scale: float) -> Figures:
    clients = scaled(10_000, scale)
    stack.start()
    warm_up(stack)
    query = stack.resume_query("c0")
    meter = Meter(stack, "c", [stack.request("c0", query=query) for _ in range(clients)])
    meter.publish(100, 10_000)
    commands, before = stack.redis_commands(), stack.cpu_us()
    run = meter.connect(in_flight=1000)
    figures = stack.cpu_since(before, clients, "resume")
    meter.idle(0.05)
    commands = stack.redis_commands() - commands
    figures |= {"redis_commands": commands, "commands_per_client": commands / clients}
    return {"clients": clients, "deliveries": run["deliveries"], "seconds": run["seconds"]} | figures


def hold(stack: Stack, scale: float) -> Figures:
    workers = max(2, math.ceil(100_000 * scale / PER_PROCESS))
    each, heartbeat = scaled(100_000, scale / workers), scaled(25, scale)
    clients, quiet = each * workers, heartbeat * 1.2 + 1
    stack.edge_cores = ",".join(map(str, CORES))
    stack.start(workers=workers, heartbeat=heartbeat)
    probes = Probes(stack, workers)
    warm_up(stack)
    requests = [stack.request("c0") for _ in range(each)]
    meters = [Meter(stack, "c", requests, source=2 + i) for i in range(workers)]
    memory, kernel = stack.resident_kb(), usage.kernel_kb()
    probes.longest_ms()
    seconds = sum(meter.connect()["seconds"] for meter in meters)
    figures = {"clients": clients, "workers": workers, "connects_per_s": clients / seconds}
    figures["pause_connecting_ms"] = probes.longest_ms()

    def idle() -> float:
        return meters[0].idle(quiet)["pings"] + sum(meter.idle(0)["pings"] for meter in meters[1:])

    probes.interval = quiet / 10  # probes cost CPU, so idle CPU and idle pauses are taken in turn
    before = stack.cpu_us()
    figures["heartbeats"] = idle()
    figures["idle_percent_of_a_core"] = stack.cpu_since(before, quiet, "s")["server_us_per_s"] / 10_000
    probes.interval = INTERVAL
    figures["resident_mb"] = stack.resident_kb() / 1024
    figures["kb_per_connection"] = (stack.resident_kb() - memory) / clients
    figures["kernel_kb_per_connection"] = (usage.kernel_kb() - kernel) / clients
    probes.longest_ms()
    figures["heartbeats"] += idle()
    figures["pause_idle_ms"] = probes.longest_ms()
    if figures["heartbeats"] < clients:
        raise RunError(f"only {figures['heartbeats']} heartbeats reached {clients} clients")
    before = stack.cpu_us()
    runs = [meters[0].publish(5, 0.5 / scale), *(meter.ask("expect 5") for meter in meters[1:])]
    figures["deliveries"] = sum(run["deliveries"] for run in runs)
    figures |= stack.cpu_since(before, figures["deliveries"], "delivery")
    return figures | {
        "p99_ms": max(run["p99_ms"] for run in runs),
        "pause_delivering_ms": probes.longest_ms(),
    }


def churn(stack: Stack, scale: float) -> Figures:
    clients, channels, rate = scaled(2000, scale), scaled(100, scale), 100
    stack.start()
    warm_up(stack)
    meter = Meter(stack, "c", [stack.request(f"c{i % channels}") for i in range(clients)], channels)
    meter.connect()
    meter.idle(SETTLE)
    before, memory = stack.cpu_us(), stack.resident_kb()
    run = meter.publish(scaled(60, scale, 2) * rate, rate, churn=scaled(3200, scale))
    cpu = stack.cpu_since(before, run["seconds"], "s")
    if run["unserved"]:
        raise RunError(f"{run['unserved']} visitors were not subscribed within a second")
    figures = {name.replace("us_per_s", "percent_of_a_core"): us / 10_000 for name, us in cpu.items()}
    figures |= {
        "connects_per_s": run["visits"] / run["seconds"],
        "growth_mb": (stack.resident_kb() - memory) / 1024,
    }
    return figures | {name: run[name] for name in ("seconds", "deliveries", "p50_ms", "p99_ms")}


def audience(stack: Stack, scale: float) -> Figures:
    """Bisect, on a logarithmic scale, for the most subscribers with p99 within 15 ms."""
    stack.start()
    warm_up(stack)
    low, high = scaled(200, scale), scaled(6400, scale)
    best: Figures = {"audience": 0}
    for step in range(6):
        clients = round(math.sqrt(low * high))
        meter = Meter(stack, f"a{step}c", [stack.request(f"a{step}c0") for _ in range(clients)])
        meter.connect()
        meter.idle(SETTLE)
        figures = deliver(stack, meter, scaled(20, scale, 4), 20)
        meter.close()
        if figures["p99_ms"] <= 15:
            low, best = clients, {"audience": clients} | figures
        else:
            high = clients
    return best
