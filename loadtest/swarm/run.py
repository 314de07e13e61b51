"""What the users of one process share during one run: settings, statistics, storms and the last reckoning."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Protocol

import gevent
from locust.env import Environment

from loadtest.swarm.settings import Settings
from loadtest.swarm.transports import Refused

FAULTS = ("lost", "repeated", "reordered", "gap", "never subscribed")
_log = logging.getLogger("tailrace.load")


class Reading(Protocol):
    channel: str

    def reached(self, head: int) -> bool: ...
    def drop(self) -> None: ...
    def close(self, head: int | None) -> None: ...


def wait_for(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        gevent.sleep(0.05)


class Run:
    def __init__(self, environment: Environment) -> None:
        assert environment.parsed_options is not None
        self.settings = Settings(environment.parsed_options)
        self.tally: Counter[str] = Counter()
        self.heads: dict[str, int] = {}
        """The number of each channel's newest entry that was acknowledged to a poster here."""
        self.readers: set[Reading] = set()
        self.posting = 0
        self.ending = False
        self.away_until = 0.0
        self._explained: set[str] = set()
        self._fire: Callable[..., None] = environment.events.request.fire
        if self.settings.storm_every:
            gevent.spawn(self._storms)

    def record(self, kind: str, name: str, seconds: float | None, error: str | None = None) -> None:
        milliseconds = None if seconds is None else max(0.0, seconds * 1000)
        if error is not None and kind != "promise":
            self.tally["failed"] += 1
        self._fire(
            request_type=kind, name=name, response_time=milliseconds, response_length=0, exception=error
        )

    def failure(self, kind: str, name: str, error: Exception) -> None:
        # Other errors' texts hold addresses of objects, which would give each a row of its own.
        plain = type(error).__module__.startswith(("loadtest", "builtins"))
        self.record(kind, name, None, str(error) if plain else type(error).__name__)
        if isinstance(error, Refused) and error.detail:
            row = f"{kind} {name}: {error}"
            if row not in self._explained:
                self._explained.add(row)
                _log.warning("%s: %s", row, error.detail)

    def fault(self, transport: str, kind: str, count: int) -> None:
        self.tally[kind] += count
        self.record("promise", transport, None, kind)

    def hush(self) -> dict[str, int]:
        """Stop posts, storms and comings and goings, and say how far each channel is known to go."""
        self.ending = True
        wait_for(lambda: not self.posting, self.settings.settle)
        return self.heads

    def settle(self, heads: dict[str, int]) -> dict[str, int]:
        """Let the readers reach `heads`, count what they still lack, and return the tally."""
        readers = list(self.readers)
        wait_for(lambda: all(r.reached(heads.get(r.channel, 0)) for r in readers), self.settings.settle)
        for reader in readers:
            reader.close(heads.get(reader.channel, 0))
        return dict(self.tally)

    def _storms(self) -> None:
        every = self.settings.storm_every
        while True:
            gevent.sleep(every - time.time() % every)  # by the clock, so that all workers strike together
            if self.ending:
                return
            if time.time() > self.away_until + 0.1:  # a pause longer than the period must still end
                self.away_until = time.time() + self.settings.storm_pause
                for reader in list(self.readers):
                    reader.drop()
