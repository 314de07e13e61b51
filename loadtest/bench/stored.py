"""What stored channels cost: CPU as their number grows, and Redis's memory."""

import json
import random
import time
from collections.abc import Iterable
from http.client import HTTPConnection
from itertools import islice
from typing import NamedTuple

from loadtest.bench.meter import Figures, Meter
from loadtest.bench.pairs import compare, twin
from loadtest.bench.servers import AUTHORIZATION, RunError, Stack
from loadtest.bench.works import scaled

PAGE = "comments:article-{:07}"  # its rule has keep_for, so the keys' expiry is counted too
COMMENT_BYTES = 200
FORGET_SECONDS = 3.5  # an edge would still know the last turn's channels, and skip Redis


class Shape(NamedTuple):
    messages: int
    size: int
    keyed: bool = False


SHAPES = {
    "one": ("a channel with one message of 200 bytes", Shape(1, COMMENT_BYTES)),
    "keyed": ("the same, while its idempotency key lasts", Shape(1, COMMENT_BYTES, keyed=True)),
    "ten": ("a channel with 10 of 200 bytes", Shape(10, COMMENT_BYTES)),
    "hundred": ("a channel with 100 of 200 bytes", Shape(100, COMMENT_BYTES)),
    "hundred_1k": ("a channel with 100 of 1,000 bytes", Shape(100, 1000)),
    "ten_10k": ("a channel with 10 of 10,000 bytes", Shape(10, 10_000)),
}


def _text(size: int) -> str:
    return "x" * (size - 2)  # and its quotes


def _fill(stack: Stack, channels: Iterable[int], shape: Shape) -> int:
    """Gives the bytes by which Redis grew."""
    before = int(stack.redis_info("memory")["used_memory"])
    item = {"data": _text(shape.size)} | ({"key": "a key"} if shape.keyed else {})
    items = (item | {"channel": PAGE.format(n)} for n in channels for _ in range(shape.messages))
    while batch := list(islice(items, min(1000, 500_000 // shape.size))):
        results = stack.call(stack.pub_port, "/v1/publish", json.dumps(batch).encode())["results"]
        if failed := [result for result in results if "id" not in result]:
            raise RunError(f"a publish failed: {failed[0]}")
    return int(stack.redis_info("memory")["used_memory"]) - before


def wait_for_first_sweep(stack: Stack) -> None:
    """Or it would go on through all that is stored next, and be counted as the cost of requests."""
    deadline = time.monotonic() + 30
    while "cmdstat_scan" not in stack.redis_info("commandstats"):
        if time.monotonic() > deadline:
            raise RunError("the writer did not sweep")
        time.sleep(0.1)


def memory(stack: Stack, scale: float) -> Figures:
    stack.start()
    first = scaled(50_000, scale)
    _fill(stack, range(first), Shape(1, COMMENT_BYTES))  # fills what is of fixed size, such as the doorbells
    figures: Figures = {}
    for name, (_, shape) in SHAPES.items():
        count = scaled(min(200_000 // shape.messages, 50_000_000 // (shape.messages * shape.size)), scale)
        figures[name] = _fill(stack, range(first, first + count), shape) / count
        first += count
    return figures


def million(stack: Stack, scale: float) -> Figures:
    """Each turn takes 1,000 channels at random from all that are stored."""
    sides = {"thousand": twin(stack), "million": stack}
    each_turn = scaled(1000, scale)
    stored = dict(zip(sides.values(), (each_turn, scaled(1_000_000, scale)), strict=True))
    for each, count in stored.items():
        each.start()
        wait_for_first_sweep(each)
        grown = _fill(each, range(count), Shape(1, COMMENT_BYTES))
    figures = {"channels": stored[stack], "redis_bytes_per_channel": grown / stored[stack]}
    left = dict.fromkeys(stored, 0.0)  # when each side's last subscribers did

    def pages(each: Stack, turn: int) -> list[str]:
        return [PAGE.format(n) for n in random.Random(turn).sample(range(stored[each]), each_turn)]

    def requests(each: Stack, turn: int, port: int, route: str, body: str | None) -> float:
        connection, before = HTTPConnection("127.0.0.1", port, timeout=30), each.cpu_us()
        headers = {"Authorization": AUTHORIZATION, "Content-Type": "application/json"} if body else {}
        for page in pages(each, turn):
            connection.request("POST" if body else "GET", route + page, body, headers)
            response = connection.getresponse()
            if (b'"id"' not in response.read()) or response.status >= 300:
                raise RunError(f"{route}{page} answered {response.status}, or without a message")
        connection.close()
        return sum(each.cpu_since(before, each_turn, "request").values())

    def history(each: Stack, turn: int) -> float:
        return requests(each, turn, each.sub_port, "/v1/history/", None)

    def publish(each: Stack, turn: int) -> float:
        return requests(each, turn, each.pub_port, each.publish_path, json.dumps(_text(COMMENT_BYTES)))

    def subscribe(each: Stack, turn: int) -> float:
        time.sleep(max(0, left[each] + FORGET_SECONDS - time.monotonic()))
        meter = Meter(each, "comments:", [each.request(page) for page in pages(each, turn)])
        before = each.cpu_us()
        meter.connect()
        cost = sum(each.cpu_since(before, each_turn, "connect").values())
        meter.close()
        left[each] = time.monotonic()
        return cost

    for operation in (history, subscribe, publish):  # publishing comes last, as it makes the sides differ
        figures |= compare(operation.__name__, sides, operation, scaled(10, scale, 2))
    return figures
