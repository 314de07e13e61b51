"""What events without a position cost: rooms, a flood of signals, and a latest channel."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from loadtest.bench import usage
from loadtest.bench.meter import Figures, Meter
from loadtest.bench.pairs import twin
from loadtest.bench.probes import one_to_each
from loadtest.bench.servers import AUTHORIZATION, CORES, SECRET, RunError, Stack, program
from loadtest.bench.stored import wait_for_first_sweep
from loadtest.bench.works import SETTLE, scaled, warm_up, wrk
from tailrace import sign_token

RULES = """
[limits]
signals_per_second = 100000
buffer_bytes = "1GiB"  # 100,000 channels are more than one worker takes by default

[[channels]]
match = "room*"
presence = "members"

[[channels]]
match = "score*"
subscribe = "anyone"
mode = "latest"
"""
WORKERS = 4
ROOMS_EACH = 100  # of one connection
SLOW_READERS, SLOW_BYTES, SLOW_PAUSE = 100, 200, 0.1  # each reads about a value in a hundred
_PATIENCE_SECONDS = 120


def _start(stack: Stack, workers: int = 1, rules: str = RULES) -> None:
    """Without heartbeats, which would be counted as the cost of rooms."""
    stack.rules = rules + stack.rules
    stack.start(workers=workers, heartbeat=3600)


def _token(number: int, channel: str) -> str:
    return sign_token(SECRET, sub=f"u{number}", subscribe=[channel], info={"name": f"Reader {number}"})


def _members(stack: Stack, prefix: str, clients: int) -> Meter:
    channel = f"{prefix}0"
    meter = Meter(
        stack, prefix, [stack.request(channel, query=f"?token={_token(n, channel)}") for n in range(clients)]
    )
    meter.ask(f'watch "type":"presence" "count":{clients},')
    return meter


def _until(meter: Meter, runs: list[Figures], figure: str, total: int) -> None:
    """Read on until that figure of `runs` adds up to `total`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (reached := sum(run[figure] for run in runs)) < total:
        if time.monotonic() > deadline:
            raise RunError(f"the meter's {figure} reached {reached}, not {total}")
        runs.append(meter.idle(0.1))


def _at_rest(stack: Stack, meter: Meter, seconds: int) -> Figures:
    """For each second: Redis's commands, and each role's CPU."""
    wait_for_first_sweep(stack)
    meter.idle(1)
    commands, before = stack.redis_commands(), stack.cpu_us()
    run = meter.idle(seconds)
    figures = stack.cpu_since(before, run["seconds"], "s")
    if run["watched"]:
        raise RunError("presence was told although nothing changed")
    return figures | {"commands_per_s": (stack.redis_commands() - commands) / run["seconds"]}


def joining(stack: Stack, scale: float) -> Figures:
    """Each side is measured until every client has been told the full count."""
    figures, seconds = {}, scaled(10, scale, 2)
    for side, each, members in (("few", twin(stack), 1000), ("many", stack, 10_000)):
        with each:
            each.edge_cores, clients = ",".join(map(str, CORES)), scaled(members, scale)
            _start(each, WORKERS)
            for connection in one_to_each(each, WORKERS):
                each.enter_context(connection)
            wait_for_first_sweep(each)
            meter, before = _members(each, "room", clients), each.redis_commands()
            runs = [meter.ask(f"connect 1000 {clients / seconds}")]
            _until(meter, runs, "finished", clients)
            figures[f"commands_{side}"] = float(each.redis_commands() - before)
            figures[f"seconds_{side}"] = sum(run["seconds"] for run in runs)
            figures[f"most_events_{side}"] = max(run["most_in_a_second"] for run in runs)
    return figures | {"commands_ratio": figures["commands_many"] / figures["commands_few"]}


def idle_room(stack: Stack, scale: float) -> Figures:
    """Members against subscribers with the same kind of token, on servers where no rule has presence."""
    figures, clients = {}, scaled(10_000, scale)
    for prefix, each in (("private", twin(stack)), ("room", stack)):
        _start(each, rules=RULES if prefix == "room" else "")
        warm_up(each)
        meter, memory, stored = _members(each, prefix, clients), each.resident_kb(), _redis_bytes(each)
        runs = [meter.ask(f"connect 64 {clients / scaled(5, scale, 2)}")]
        _until(meter, runs, "finished", clients if prefix == "room" else 0)
        rest = _at_rest(each, meter, scaled(8, scale, 2))
        figures[f"percent_{prefix}"] = (rest["server_us_per_s"] + rest["redis_us_per_s"]) / 10_000
        figures[f"bytes_{prefix}"] = (each.resident_kb() - memory) * 1024 / clients
        figures[f"redis_bytes_{prefix}"] = (_redis_bytes(each) - stored) / clients
    return figures | {
        "percent_of_a_core": figures["percent_room"] - figures["percent_private"],
        "bytes_per_member": figures["bytes_room"] - figures["bytes_private"],
    }


def many_rooms(stack: Stack, scale: float) -> Figures:
    figures: Figures = {}
    for side, each, rooms in (("one", twin(stack), 1), ("many", stack, scaled(100_000, scale))):
        with each:
            _start(each)
            requests = []
            for first in range(0, rooms, ROOMS_EACH):
                names = "".join(f"&channel=room{n}" for n in range(first, min(first + ROOMS_EACH, rooms)))
                request = each.request("", query=f"?token={_token(first, 'room*')}{names}")
                requests.append(request.replace("/v1/ws/", "/v1/ws", 1))
            meter = Meter(each, "room", requests)
            meter.ask('watch "type":"presence" -')
            _until(meter, [meter.connect(in_flight=4)], "watched", rooms)
            rest = _at_rest(each, meter, scaled(6, scale, 2))
            figures |= {f"{name}_{side}": value for name, value in rest.items()}
    return figures | {"commands_ratio": figures["commands_per_s_many"] / figures["commands_per_s_one"]}


def signal_flood(stack: Stack, scale: float) -> Figures:
    """The signals go to the very subscribers whose messages are timed, faster than the edge can write."""
    _start(stack)
    warm_up(stack)
    meter, seconds = Meter(stack, "c", [stack.request("c0")] * scaled(1000, scale)), scaled(4, scale)
    meter.connect()
    meter.ask('watch "type":"signal" -')
    meter.publish(2, 20)
    quiet = meter.publish(20 * seconds, 20)
    lua = f'wrk.method = "POST"\nwrk.body = ""\nwrk.headers["Authorization"] = "{AUTHORIZATION}"\n'
    lua += "function delay() return 4 end\n"
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(wrk, stack, stack.pub_port, "/v1/signal/c0?event=typing", lua, seconds + 1, 8)
        _until(meter, [], "watched", 1)
        flooded = meter.publish(20 * seconds, 20)
    if not flooded["watched"]:
        raise RunError("no signal arrived")
    figures = {
        "signals_per_s": sent.result()[1],
        "signals_delivered_per_s": flooded["watched"] / flooded["seconds"],
    }
    runs = {"quiet": quiet, "flooded": flooded}
    return figures | {f"{name}_{side}": runs[side][name] for side in runs for name in ("p50_ms", "p99_ms")}


def latest(stack: Stack, scale: float) -> Figures:
    """A backlog is what a reader has still to read when the updates end, its own buffer included."""
    _start(stack)
    warm_up(stack)
    readers = [_slow_reader(stack) for _ in range(scaled(SLOW_READERS, scale))]
    meter, updates = Meter(stack, "score", []), scaled(10_000, scale, 1000)
    memory, read = stack.resident_kb(), 0
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(meter.publish, updates, 1000)
        while not run.done():
            read += sum(len(each.recv(SLOW_BYTES)) for each in readers)
            time.sleep(SLOW_PAUSE)
    time.sleep(SETTLE)
    [key] = _redis(stack, "--scan", "--pattern", "*:s:score0").split()
    figures = {
        "updates_per_s": updates / run.result()["seconds"],
        "read_kb": read / 1024 / len(readers),
        "edge_kb": (stack.resident_kb() - memory + usage.queued_kb(stack.sub_port)) / len(readers),
        "redis_values": float(_redis(stack, "xlen", key)),
        "redis_bytes": float(_redis(stack, "memory", "usage", key)),
    }
    newest = stack.call(stack.pub_port, "/v1/publish/score0", json.dumps("newest").encode())["id"]
    backlog = max(_read_until(each, f'"id":"{newest}"'.encode()) for each in readers)
    return figures | {"backlog_kb": backlog / 1024}


def _slow_reader(stack: Stack) -> socket.socket:
    reader = stack.enter_context(socket.socket())
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    reader.settimeout(30)
    reader.connect(("127.0.0.1", stack.sub_port))
    reader.sendall(stack.request("score0").encode())
    _read_until(reader, b"subscribed")
    return reader


def _read_until(reader: socket.socket, marker: bytes) -> int:
    seen = b""
    while marker not in seen:
        if not (more := reader.recv(1 << 16)):
            raise RunError("a slow reader was closed")
        seen += more
    return len(seen)


def _redis(stack: Stack, *words: str) -> str:
    return subprocess.check_output([program("redis-cli"), "-p", str(stack.redis_port), *words], text=True)


def _redis_bytes(stack: Stack) -> int:
    return int(stack.redis_info("memory")["used_memory"])
