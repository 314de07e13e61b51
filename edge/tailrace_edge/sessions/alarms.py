"""A location's own pings and timeouts, to a tenth of a second. A session that sets none costs nothing."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from .expiries import Expiries, rounded

S = TypeVar("S")
Action = Callable[[Any], None]


class Alarms:
    """Kept by action, of which there are few, so that an alarm adds no object to an idle connection."""

    def __init__(self) -> None:
        self._by_action: dict[Action, tuple[Expiries[object], dict[object, float]]] = {}

    def set(self, session: S, seconds: float, action: Callable[[S], None]) -> None:
        """Call `action(session)` once, unless the session closes first. This replaces an earlier time.

        `action` is a class's function, and never one made for the session.
        """
        if action not in self._by_action:
            self._by_action[action] = Expiries(), {}
        due, times = self._by_action[action]
        if session in times:
            due.remove(session, times[session])
        times[session] = rounded(time.monotonic() + seconds)
        due.add(session, times[session])

    def cancel(self, session: object) -> None:
        for due, times in self._by_action.values():
            if session in times:
                due.remove(session, times.pop(session))

    def ring(self, now: float) -> None:
        for action, (due, times) in list(self._by_action.items()):
            for session in due.due(now):
                # An earlier action may have closed the session, or set this alarm anew.
                if times.get(session, now) < now:
                    del times[session]
                    action(session)
