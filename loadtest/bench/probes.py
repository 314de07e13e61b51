"""Timing an edge's pauses from outside, by pinging one WebSocket on each worker over and over."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from loadtest.bench import usage
from loadtest.bench.servers import RunError, Stack

INTERVAL = 0.005
PING, PONG = b"\x89\x80\0\0\0\0", b"\x8a\0"


class Probes:
    def __init__(self, stack: Stack, workers: int) -> None:
        self.interval = INTERVAL
        self._waits: list[float] = []
        self._broken = False
        self._stop = threading.Event()
        for connection in one_to_each(stack, workers):
            thread = threading.Thread(target=self._probe, args=(connection,))
            thread.start()
            stack.callback(thread.join)
        stack.callback(self._stop.set)

    def longest_ms(self) -> float:
        """The longest wait for an answer since the last call."""
        if self._broken:
            raise RunError("a worker dropped its probe")
        waits, self._waits = self._waits, []
        return max(waits, default=0) * 1000

    def _probe(self, connection: socket.socket) -> None:
        try:
            while not self._stop.wait(self.interval):
                start = time.monotonic()
                _ask(connection, PING, PONG)
                self._waits.append(time.monotonic() - start)
        except OSError:
            self._broken = True
        finally:
            connection.close()


def _ask(connection: socket.socket, question: bytes, answer: bytes) -> None:
    connection.sendall(question)
    heard = b""
    while answer not in heard:
        if not (more := connection.recv(4096)):
            raise ConnectionError("the edge closed a probe")
        heard += more


def one_to_each(stack: Stack, workers: int) -> list[socket.socket]:
    found: dict[int, socket.socket] = {}
    deadline = time.monotonic() + 25
    while len(found) < workers:
        if time.monotonic() > deadline:
            raise RunError(f"only {len(found)} of {workers} workers answered")
        connection = socket.create_connection(("127.0.0.1", stack.sub_port), timeout=30)
        _ask(connection, stack.request("probe").encode(), b"subscribed")
        if found.setdefault(_owner(stack, connection.getsockname()[1]), connection) is not connection:
            connection.close()
    return list(found.values())


def _owner(stack: Stack, client_port: int) -> int:
    ends = [f"0100007F:{port:04X}" for port in (stack.sub_port, client_port)]
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[1:3] == ends}
    stack.pids["server"] = usage.family(stack.pids["server"][0])  # one worker is ready before the rest start
    for pid in stack.pids["server"]:
        for file in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(file) in sockets:
                    return pid
    raise RunError("no worker holds the probe's connection")
