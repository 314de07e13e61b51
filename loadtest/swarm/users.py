"""The kinds of user that locust spawns."""

import random
import time
import uuid
from collections import Counter
from typing import ClassVar

import gevent
from locust import User, task

from loadtest.swarm import conductor, transports
from loadtest.swarm.checker import number
from loadtest.swarm.reader import Reader
from loadtest.swarm.run import Run
from loadtest.swarm.transports import FAILURES, Refused, Transport, address, call, connections

_POST_SECONDS = 15  # longer than an edge waits for the writer and a filter


class _Visitor(User):
    abstract = True

    @task
    def act(self) -> None:
        run = conductor.current_run()
        if run.ending:
            gevent.sleep(1)
        else:
            self.visit(run)

    def visit(self, run: Run) -> None:
        raise NotImplementedError


class WebSocketReader(_Visitor):
    weight = 5

    def visit(self, run: Run) -> None:
        Reader(run, transports.ws).follow()


class SseReader(_Visitor):
    weight = 3

    def visit(self, run: Run) -> None:
        Reader(run, transports.sse).follow()


class PollReader(_Visitor):
    weight = 1

    def visit(self, run: Run) -> None:
        Reader(run, transports.poll).follow()


class PageLoad(_Visitor):
    """Loads a channel's history, subscribes from there, stays a while, and goes on to another page."""

    weight = 1
    _transports: ClassVar[list[Transport]] = [transports.ws, transports.sse, transports.poll]

    def visit(self, run: Run) -> None:
        reader = Reader(run, random.choices(self._transports, weights=[5, 3, 1])[0])
        if not reader.load_history():
            gevent.sleep(1)
        elif not run.ending:
            reader.follow(run.settings.visit * random.uniform(0.5, 1.5))


class Poster(_Visitor):
    """Publishes as a backend and, given a token secret, posts every other message through an edge."""

    fixed_count = 4

    def visit(self, run: Run) -> None:
        settings = run.settings
        name = uuid.uuid4().hex
        ways = [("writer", {"Authorization": f"Bearer {settings.api_key}"})]
        if settings.token_secret:
            ways.append(("edge", settings.credentials(name)))
        counts: Counter[str] = Counter()
        interval = 1 / settings.post_rate
        due = time.monotonic() + random.uniform(0, min(interval, 1))
        with connections(_POST_SECONDS) as self._pool:
            while True:
                for way, headers in ways:
                    gevent.sleep(max(0, due - time.monotonic()))
                    due = max(due + interval, time.monotonic())
                    if run.ending:
                        return
                    channel = settings.pick_channel()
                    counts[channel] += 1
                    body = {"poster": name, "count": counts[channel], "sent": time.time()}
                    if not self._post(run, way, channel, headers, body | {"text": settings.padding}):
                        gevent.sleep(1)
                        return  # to start again under a new name, as this one's count now has a hole

    def _post(self, run: Run, way: str, channel: str, headers: dict[str, str], body: object) -> bool:
        headers = headers | {"Idempotency-Key": uuid.uuid4().hex}
        run.posting += 1
        try:
            while True:
                server = run.settings.writer if way == "writer" else run.settings.pick_edge()
                started = time.time()
                try:
                    answer = call(self._pool, "POST", address(server, "publish", channel), headers, body)
                except FAILURES as error:
                    run.failure("publish", way, error)
                    if run.ending or (isinstance(error, Refused) and not error.passing):
                        return False
                    gevent.sleep(random.uniform(0.5, 1.5))
                else:
                    run.record("publish", way, time.time() - started)
                    run.tally["published"] += 1
                    run.heads[channel] = max(run.heads.get(channel, 0), number(answer["id"]))
                    return True
        finally:
            run.posting -= 1
