"""Timing an edge's pauses from outside, by asking each worker for /healthz over and over."""

import os
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from loadtest.bench.servers import RunError, Stack

INTERVAL = 0.005


class Probes:
    def __init__(self, stack: Stack, workers: int) -> None:
        self.interval = INTERVAL
        self._waits: list[float] = []
        self._broken = False
        self._stop = threading.Event()
        for connection in _one_to_each(stack, workers):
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

    def _probe(self, connection: HTTPConnection) -> None:
        try:
            while not self._stop.wait(self.interval):
                start = time.monotonic()
                _ask(connection)
                self._waits.append(time.monotonic() - start)
        except (OSError, HTTPException):
            self._broken = True
        finally:
            connection.close()


def _ask(connection: HTTPConnection) -> None:
    connection.request("GET", "/healthz")
    connection.getresponse().read()


def _one_to_each(stack: Stack, workers: int) -> list[HTTPConnection]:
    found: dict[int, HTTPConnection] = {}
    deadline = time.monotonic() + 25  # an idle connection is closed after 30 s
    while len(found) < workers:
        if time.monotonic() > deadline:
            raise RunError(f"only {len(found)} of {workers} workers answered")
        connection = HTTPConnection("127.0.0.1", stack.sub_port, timeout=30)
        _ask(connection)
        if found.setdefault(_owner(stack, connection.sock.getsockname()[1]), connection) is not connection:
            connection.close()
    return list(found.values())


def _owner(stack: Stack, client_port: int) -> int:
    ends = [f"0100007F:{port:04X}" for port in (stack.sub_port, client_port)]
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[1:3] == ends}
    for pid in stack.pids["server"]:
        for file in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(file) in sockets:
                    return pid
    raise RunError("no worker holds the probe's connection")
