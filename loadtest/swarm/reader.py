"""One subscription, carried from connection to connection by its last ID, with everything in it checked."""

import random
import time
import uuid
from contextlib import closing
from functools import partial
from typing import Any

import gevent

from loadtest.swarm.checker import Checker
from loadtest.swarm.run import Run
from loadtest.swarm.transports import FAILURES, Transport, address, call, connections


class Reader:
    def __init__(self, run: Run, transport: Transport) -> None:
        self.channel = run.settings.pick_channel()
        self._run = run
        self._transport = transport
        self._name = transport.__name__
        self._headers = run.settings.credentials(uuid.uuid4().hex)
        self._checker = Checker(partial(run.fault, self._name))
        self._connection: Any = None
        self._closed = False

    def load_history(self) -> bool:
        """Read the newest page and take its cursor, as a web page does before it subscribes."""
        started = time.time()
        url = address(self._run.settings.pick_edge(), "history", self.channel)
        try:
            with connections() as pool:
                page = call(pool, "GET", url, self._headers)
        except FAILURES as error:
            self._run.failure("history", "page", error)
            return False
        self._run.record("history", "page", time.time() - started)
        for message in page["messages"]:
            self._checker.take(message)
        self._checker.position = page["cursor"]
        return True

    def follow(self, seconds: float | None = None) -> None:
        """Read for this long, or until the run ends."""
        self._run.readers.add(self)
        leaving = gevent.spawn_later(seconds, self._leave) if seconds else None
        try:
            while not self._closed:
                self._connection = gevent.spawn(self._read)
                self._connection.get()
                storm = self._run.away_until - time.time()
                gevent.sleep(storm if storm > -0.1 or self._closed else random.uniform(0.2, 1))
        finally:
            self.close(None)
            if leaving is not None:
                leaving.kill(block=False)

    def reached(self, head: int) -> bool:
        return self._closed or self._checker.reached(head)

    def drop(self) -> None:
        if self._connection is not None:
            self._connection.kill(block=False)

    def close(self, head: int | None) -> None:
        """`head` is how far it should have come; None for a reader that leaves in mid-run."""
        if self._closed:
            return
        self._closed = True
        self._run.readers.discard(self)
        self.drop()
        if head is not None and self._checker.position is None:
            self._run.fault(self._name, "never subscribed", 1)
        self._checker.close(head or 0)

    def _leave(self) -> None:
        if not self._run.ending:
            self.close(None)

    def _read(self) -> None:
        run, after = self._run, self._checker.position
        kind, started, connected = "resume" if after else "connect", time.time(), False
        try:
            with closing(
                self._transport(run.settings.pick_edge(), self.channel, after, self._headers)
            ) as events:
                for event in events:
                    now = time.time()
                    if self._closed or event["type"] == "unsubscribed":
                        return
                    if not connected:
                        connected = True
                        run.record(kind, self._name, now - started)
                    data = event.get("data")
                    if self._checker.take(event) and isinstance(data, dict) and "sent" in data:
                        run.tally["delivered"] += 1
                        # Time spent away is not the cluster's latency, so it has rows of its own.
                        row = "catch up" if after and data["sent"] < started else "deliver"
                        run.record(row, self._name, now - data["sent"])
            if not connected:
                run.record(kind, self._name, None, "sent away: the edge is full, draining or without Redis")
        except FAILURES as error:
            run.failure("stream" if connected else kind, self._name, error)
