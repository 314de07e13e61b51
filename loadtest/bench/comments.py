"""What a site's comments cost: the firehose, a webhook, counts and revocations."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from loadtest.bench.meter import SMALL, Figures, Meter
from loadtest.bench.pairs import compare, twin
from loadtest.bench.servers import LOAD_CORE, SECRET, RunError, Stack
from loadtest.bench.stored import wait_for_first_sweep
from loadtest.bench.works import SETTLE, flood, scaled
from tailrace import sign_token

FIREHOSE = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\nkeep_messages = 10000\nfirehose = {}\n'
REVOKED_AT_ONCE = 20


def _publish(stack: Stack, channels: range) -> None:
    items = [{"channel": f"c{n}", "data": "x" * SMALL} for n in channels]
    results = stack.call(stack.pub_port, "/v1/publish", json.dumps(items).encode())["results"]
    if failed := [result for result in results if "id" not in result]:
        raise RunError(f"a publish failed: {failed[0]}")


def _start(stack: Stack, firehose: bool = True, more: str = "") -> None:
    stack.rules = FIREHOSE.format(json.dumps(firehose)) + more
    stack.start("writer")


def firehose(stack: Stack, scale: float) -> Figures:
    """A turn's cost is the time for one publish, so each ratio is the share of the rate that is kept."""
    sides = {"on": stack, "off": twin(stack)}
    for side, each in sides.items():
        _start(each, side == "on")

    def rates(name: str, channels: int) -> Figures:
        def turn(each: Stack, _: int) -> float:
            return 1e6 / flood(each, 1, channels=channels)["publishes_per_s"]

        return compare(name, sides, turn, scaled(10, scale))

    figures = rates("one_channel", 1) | rates("varied", 100)
    for side, each in sides.items():
        if bool(each.call(each.pub_port, "/v1/firehose?after=0&timeout=0")["events"]) != (side == "on"):
            raise RunError(f"the firehose is not {side}")
    return figures


class _Receiver(ThreadingHTTPServer):
    """It counts events, and answers nothing until `open` is set."""

    def __init__(self, expected: int) -> None:
        super().__init__(("127.0.0.1", 0), _Counting)
        self.expected, self.received = expected, 0
        self.open, self.done = threading.Event(), threading.Event()


class _Counting(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Receiver

    def setup(self) -> None:
        super().setup()
        os.sched_setaffinity(0, {int(LOAD_CORE)})  # of this thread alone

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.open.wait()
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        self.server.received += body.count(b'"type":"message"')
        if self.server.received >= self.server.expected:
            self.server.done.set()


def webhook(stack: Stack, scale: float) -> Figures:
    batches = scaled(1000, scale)
    receiver = stack.enter_context(_Receiver(batches * 100))
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    stack.callback(receiver.shutdown)
    stack.callback(receiver.open.set)
    _start(stack, more=f'[[webhooks]]\nname = "site"\nurl = "http://127.0.0.1:{receiver.server_port}/"\n')
    for _ in range(batches):
        _publish(stack, range(100))
    stack.record_profile()
    before, began = stack.cpu_us(), time.monotonic()
    receiver.open.set()
    if not receiver.done.wait(120) or receiver.received != receiver.expected:
        raise RunError(f"the webhook delivered {receiver.received} of {receiver.expected} events")
    rate = receiver.received / (time.monotonic() - began)
    return {"events_per_s": rate} | stack.cpu_since(before, receiver.received, "event")


def idle_reader(stack: Stack, scale: float) -> Figures:
    """All of Redis's commands during one long poll, with those of the servers' own chores."""
    sides, figures = {"few": twin(stack), "many": stack}, {}
    seconds = scaled(20, scale, 2)
    for side, channels in (("few", 100), ("many", scaled(100_000, scale, 200))):
        _start(each := sides[side])
        wait_for_first_sweep(each)
        for first in range(0, channels, 1000):
            _publish(each, range(first, min(first + 1000, channels)))
        cursor, before = each.call(each.pub_port, "/v1/firehose")["cursor"], each.redis_commands()
        if each.call(each.pub_port, f"/v1/firehose?after={cursor}&timeout={seconds}")["events"]:
            raise RunError("the reader was not idle")
        figures[f"commands_per_s_{side}"] = (each.redis_commands() - before) / seconds
    return figures | {"commands_ratio": figures["commands_per_s_many"] / figures["commands_per_s_few"]}


def counts(stack: Stack, scale: float) -> Figures:
    """A round trip is one reply from Redis. Chores add some now and then, so the least of many is taken."""
    _start(stack)
    tries = scaled(40, scale, 10)

    def replies() -> int:
        return int(stack.redis_info("stats")["total_writes_processed"])

    def extra_replies(channels: range) -> int:
        if channels:
            _publish(stack, channels)
        before, query = replies(), "&".join(f"channel=c{n}" for n in channels)
        if channels and sum(stack.call(stack.sub_port, f"/v1/counts?{query}")["counts"].values()) != 100:
            raise RunError("the counts are wrong")
        return replies() - before

    own = min(extra_replies(range(0)) for _ in range(tries))  # those to our INFO
    return {"round_trips": min(extra_replies(range(100 * n, 100 * n + 100)) for n in range(tries)) - own}


def revocation(stack: Stack, scale: float) -> Figures:
    """The edge's CPU for ending one sender's stream. The answer's own time is a wait for the next second."""
    sides, serial = {"1500": twin(stack), "15000": stack}, count()

    def query(sender: str) -> str:
        return f"?token={sign_token(SECRET, sub=sender, subscribe=['private0'])}"

    for side, each in sides.items():
        each.start(heartbeat=3600)
        held = [each.request("private0", query=query(f"u{n}")) for n in range(scaled(int(side), scale))]
        meter = Meter(each, "private", held)
        meter.connect()
        meter.idle(SETTLE)

    def turn(each: Stack, _: int) -> float:
        senders, streams = [f"v{next(serial)}" for _ in range(REVOKED_AT_ONCE)], []
        with ExitStack() as held:
            for sender in senders:
                connection = held.enter_context(
                    closing(HTTPConnection("127.0.0.1", each.sub_port, timeout=30))
                )
                connection.request("GET", f"/v1/sse/private0{query(sender)}")
                streams.append(connection.getresponse())
            before = each.cpu_us()
            with ThreadPoolExecutor(len(senders)) as pool:
                list(pool.map(lambda name: each.call(each.pub_port, f"/v1/revocations/{name}", b""), senders))
            if not all(b"token_revoked" in stream.read() for stream in streams):
                raise RunError("a revocation did not end its sender's stream")
            return each.cpu_since(before, len(senders), "revocation")["server_us_per_revocation"]

    return compare("revocation", sides, turn, scaled(10, scale))
