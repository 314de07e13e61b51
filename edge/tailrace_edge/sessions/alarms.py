"""A location's own pings and timeouts, to a tenth of a second. A session that sets none costs nothing."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from .expiries import Expiries

S = TypeVar("S")
Action = Callable[[Any], None]


class Alarms:
    def __init__(self) -> None:
        self._due: Expiries[tuple[object, Action]] = Expiries()
        self._times: dict[object, dict[Action, float]] = {}

    def set(self, session: S, seconds: float, action: Callable[[S], None]) -> None:
        """Call `action(session)` once, unless the session closes first. This replaces an earlier time."""
        times = self._times.setdefault(session, {})
        if action in times:
            self._due.remove((session, action), times[action])
        times[action] = time.monotonic() + seconds
        self._due.add((session, action), times[action])

    def cancel(self, session: object) -> None:
        if session in self._times:
            for action, when in self._times.pop(session).items():
                self._due.remove((session, action), when)

    def ring(self, now: float) -> None:
        for session, action in self._due.due(now):
            # An earlier action may have closed the session, or set this alarm anew.
            if (times := self._times.get(session)) and times.get(action, now) < now:
                del times[action]
                action(session)
