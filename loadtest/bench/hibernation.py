"""What sleeping threads cost: their size, going to sleep, reading them, and waking them."""

import json
import random
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from itertools import islice
from pathlib import Path

import msgspec
from redis import Redis

from loadtest.bench import usage
from loadtest.bench.bystander import Bystander
from loadtest.bench.counted_store import CountedStore
from loadtest.bench.meter import Figures
from loadtest.bench.prose import comments, varied_words
from loadtest.bench.servers import CORES, RunError, Stack
from loadtest.bench.stored import COMMENT_BYTES, PAGE
from loadtest.bench.works import scaled

RULES = """
[[channels]]
match = "comments:*"
subscribe = "anyone"
hibernate_after = "{}"

[[channels]]
match = "*"
subscribe = "anyone"
keep_messages = 100
"""
SHORT = 100  # comments in a thread
_POOL = 50_000  # comments that threads draw on. Each thread is compressed alone, so they may share some.
_BATCH = 2000
_MOST_AWAKE = 20_000  # threads, which take 1 GB of Redis
_PATIENCE_SECONDS = 600
_TRIES = 10


class _Threads:
    """Numbered threads on a stack, with a folder for those that sleep."""

    def __init__(self, stack: Stack, scale: float) -> None:
        self._stack, self._random = stack, random.Random(1)
        source = list(islice(comments(varied_words()), scaled(_POOL, scale, _BATCH)))
        self.pool = list(map(msgspec.json.encode, source))
        # Text alone compresses less than comments do, whose senders and field names are much alike.
        text, size = " ".join(each["data"]["text"] for each in source), COMMENT_BYTES - 2
        self.bare = [msgspec.json.encode({"data": text[at * size : (at + 1) * size]}) for at in range(_BATCH)]
        self.folder = stack.folder / "blobs"
        stack.flags, stack.rules = ["--blobs", self.folder], RULES.format("never")
        stack.start("writer")
        self.redis = stack.enter_context(Redis("127.0.0.1", stack.redis_port, protocol=2))

    def sleep_after(self, duration: str, measured: str = "writer") -> None:
        self._stack.rules = RULES.format(duration)
        self._stack.restart(measured)

    def fill(self, numbers: Iterable[int], length: int = SHORT, bare: bool = False) -> None:
        items = (
            b'{"channel":"%b",%b' % (name, each[1:])
            for name in (PAGE.format(n).encode() for n in numbers)
            for first in range(0, length, _BATCH)
            for each in self._random.sample(self.bare if bare else self.pool, min(_BATCH, length - first))
        )
        while batch := list(islice(items, _BATCH)):
            answer = self._stack.call(self._stack.pub_port, "/v1/publish", b"[%b]" % b",".join(batch))
            if failed := [result for result in answer["results"] if "id" not in result]:
                raise RunError(f"a publish failed: {failed[0]}")

    def keys(self) -> int:
        return int(self.redis.info("keyspace")["db0"]["keys"])

    def used_memory(self) -> int:
        """Without clients' buffers, which come and go."""
        info = self.redis.info("memory")
        return int(info["used_memory"] - info["mem_clients_normal"])

    def awake(self) -> Iterator[bytes]:
        """Their streams' keys."""
        yield from self.redis.scan_iter("*:s:comments:*", 1000)

    def wait_asleep(self) -> None:
        _wait(lambda: not any(self.awake()), "the threads did not go to sleep")


def _wait(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(complaint)
        time.sleep(0.05)


def _wait_gone(redis: Redis, streams: list[bytes]) -> None:
    """Asking after all of them each time would add to Redis's work."""
    exists = redis.exists
    _wait(lambda: not (exists(*streams[:100]) or exists(*streams)), "the threads did not go to sleep")


def _sizes(folder: Path) -> tuple[int, int]:
    """Bytes in files, and in the blocks of files and folders."""
    size = blocks = 0
    for path in folder.rglob("*"):
        facts = path.stat()
        size, blocks = size + (facts.st_size if path.is_file() else 0), blocks + facts.st_blocks * 512
    return size, blocks


def _going_to_sleep(stack: Stack, threads: _Threads, numbers: range, bare: bool = False) -> Figures:
    """Store threads, and then have a changed rule put them all to sleep."""
    threads.sleep_after("never")
    memory, (stored, _) = threads.used_memory(), _sizes(threads.folder)
    threads.fill(numbers, bare=bare)
    awake, streams, count = threads.used_memory() - memory, list(set(threads.awake())), len(numbers)
    some, exists = streams[:100], threads.redis.exists
    threads.sleep_after("1s")
    _wait(lambda: exists(*some) < len(some), "no thread went to sleep")
    began, before, left = time.monotonic(), stack.cpu_us(), max(1, exists(*streams))
    _wait_gone(threads.redis, streams)
    rate, cpu = left / (time.monotonic() - began), stack.cpu_since(before, left, "thread")
    return cpu | {
        "threads_per_s": rate,
        "redis_percent_of_a_core": cpu["redis_us_per_thread"] * rate / 1e4,
        "redis_bytes_awake": awake / count,
        "store_ratio": (_sizes(threads.folder)[0] - stored) / awake,
    }


def _slowest_message(stack: Stack, threads: _Threads, numbers: range) -> float:
    """In a pass of its own, since the bystander's requests would count as the cost of going to sleep."""
    threads.sleep_after("never")
    threads.fill(numbers)
    streams = list(set(threads.awake()))
    threads.sleep_after("1s")
    with Bystander(stack) as bystander:
        _wait_gone(threads.redis, streams)
    return bystander.worst["live_ms"]


def sleeping(stack: Stack, scale: float) -> Figures:
    threads, first, total = _Threads(stack, scale), scaled(5000, scale, 20), scaled(100_000, scale, 40)
    empty, other_keys = threads.used_memory(), threads.keys()
    figures = _going_to_sleep(stack, threads, range(first))

    one_core, stack.edge_cores = stack.edge_cores, ",".join(map(str, CORES))  # no rate is measured here
    threads.sleep_after("1s")
    with ThreadPoolExecutor(2) as pool:  # so that one batch is made while another is stored
        for start in range(first, total, 1000):
            most = other_keys + start + _MOST_AWAKE
            _wait(lambda: threads.keys() < most, "the threads did not go to sleep")  # noqa: B023
            numbers = range(start, min(start + 1000, total))
            list(pool.map(threads.fill, (numbers[::2], numbers[1::2])))
    threads.wait_asleep()
    asleep, stack.edge_cores = (threads.used_memory() - empty) / total, one_core
    for number in random.Random(1).sample(range(total), 20):
        _page(stack, number, SHORT)
    size, blocks = (each / total for each in _sizes(threads.folder))

    bare = _going_to_sleep(stack, threads, range(total, total + first), bare=True)
    return figures | {
        "live_ms": _slowest_message(stack, threads, range(total + first, total + 2 * first)),
        "threads": total,
        "published_bytes": sum(map(len, threads.pool)) / len(threads.pool) * SHORT,
        "redis_bytes_asleep": asleep,
        "store_bytes": size,
        "block_bytes": blocks,
        "store_ratio": size / figures["redis_bytes_awake"],
        "blocks_ratio": blocks / figures["redis_bytes_awake"],
        **{f"bare_{name}": value for name, value in bare.items()},
    }


def _page(stack: Stack, number: int, limit: int = 50) -> None:
    page = stack.call(stack.sub_port, f"/v1/history/{PAGE.format(number)}?limit={limit}")
    if len(page["messages"]) != limit or "gap" in page:
        raise RunError("a sleeping thread's page is short")


def _crowd(stack: Stack, number: int, readers: int) -> None:
    request = f"GET /v1/history/{PAGE.format(number)}?limit=50 HTTP/1.1\r\nHost: bench\r\n\r\n".encode()
    with ExitStack() as held:
        address = "127.0.0.1", stack.sub_port
        connections = [held.enter_context(socket.create_connection(address, 30)) for _ in range(readers)]
        for connection in connections:
            connection.sendall(request)
        for connection in connections:
            with HTTPResponse(connection) as response:
                response.begin()
                if response.status != 200 or len(json.load(response)["messages"]) != 50:
                    raise RunError(f"a reader in the crowd got {response.status}, or a short page")


def _visit_head(stack: Stack, number: int) -> None:
    """Its count, a subscriber with no cursor, and one that returns at the head."""
    name = PAGE.format(number)
    if stack.call(stack.sub_port, f"/v1/counts?channel={name}")["counts"] != {name: SHORT}:
        raise RunError("a sleeping thread's count is wrong")
    head = stack.call(stack.sub_port, f"/v1/poll/{name}")["cursor"]
    with closing(HTTPConnection("127.0.0.1", stack.sub_port, timeout=30)) as connection:
        connection.request("GET", f"/v1/sse/{name}?after={head}")
        if not any(b"subscribed" in line for line in connection.getresponse()):
            raise RunError("a subscriber was not served")
        time.sleep(0.2)  # for a fetch that would follow


def _publish(stack: Stack, number: int, length: int) -> None:
    answer = stack.call(stack.pub_port, stack.publish_path + PAGE.format(number), b'"one more"')
    if not answer["id"].endswith(f"-{length + 1}"):
        raise RunError(f"a publish to a sleeping thread of {length} got the ID {answer['id']}")


def waking(stack: Stack, scale: float) -> Figures:
    threads, length = _Threads(stack, scale), scaled(100_000, scale, 2000)
    warm, short, long, crowded, *rest = range(4 + 2 * _TRIES)
    threads.fill([warm, short, *rest])
    threads.fill([long, crowded], length)
    threads.sleep_after("1s")
    threads.wait_asleep()
    store = CountedStore(stack, threads.folder)
    threads.sleep_after("1h")  # so that a thread which wakes stays awake
    # The writer's first search for orphans asks the store too, and must not be counted as a reader's fetches.
    [job] = set(threads.redis.scan_iter("*:sweep", 1000))
    _wait(lambda: threads.redis.hget(job, "objects") not in (None, b"0"), "the writer sought no orphans")
    _page(stack, warm)
    _publish(stack, warm, SHORT)

    def fetches(work: Callable[..., None], *arguments: int) -> list[int]:
        store.answers.clear()
        work(stack, *arguments)
        return list(store.answers)

    def round_trips(work: Callable[..., None], *arguments: int) -> int:
        """One to Redis is one of its replies. The last is to our own INFO."""
        before = threads.redis.info("stats")["total_writes_processed"]
        fetched = len(fetches(work, *arguments))
        return int(fetched + threads.redis.info("stats")["total_writes_processed"] - before - 1)

    figures: Figures = {
        "page_fetches_short": len(fetches(_page, short)),
        "page_fetches_long": len(fetched := fetches(_page, long)),
        "page_kb_long": sum(fetched) / 1024,
        "crowd_fetches": len(fetches(_crowd, crowded, scaled(1000, scale, 10))),
        "head_fetches": sum(len(fetches(_visit_head, number)) for number in rest[:_TRIES]),
        "head_woken": len(set(threads.awake())) - 1,
        # Chores add some now and then, so the least of several is taken.
        "round_trips_short": min(round_trips(_publish, number, SHORT) for number in rest[_TRIES:]),
    }
    figures["round_trips_long"] = round_trips(_publish, crowded, length)
    threads.sleep_after("1h")  # a new writer, whose memory has held no long thread
    _publish(stack, short, SHORT)
    with Bystander(stack) as bystander:
        resident, began = stack.resident_kb(), time.monotonic()
        _publish(stack, long, length)
        figures["seconds_long"] = time.monotonic() - began
        time.sleep(0.2)  # the bystander asks at least once
    figures["writer_growth_mb"] = (usage.peak_kb(stack.pids["server"]) - resident) / 1024
    return figures | {"live_ms": bystander.worst["live_ms"]}
