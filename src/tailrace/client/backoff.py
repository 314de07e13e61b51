"""How long to wait before trying again, and when to give up."""

import logging
import math
import random
import time

import httpx

from tailrace.client.errors import Unavailable, origin

_FIRST_DELAY = 0.2  # seconds: a restarted process is back about this soon
_LONGEST_DELAY = 10.0  # seconds: how late a subscriber may be once a long outage ends
_LONGEST_HINT = 60.0  # seconds: a stray Retry-After must not park a subscriber for hours

_log = logging.getLogger("tailrace.client")


class Backoff:
    """Doubling delays, jittered so that the clients of a lost edge do not all return at once."""

    def __init__(self, give_up_after: float = math.inf) -> None:
        self.sent = False  # whether an attempt that failed may have reached the server
        self._give_up_after = give_up_after
        self._deadline: float | None = None
        self._ceiling = _FIRST_DELAY

    def delay_after(self, fault: Unavailable | httpx.RequestError) -> float:
        """Seconds to wait before the next attempt. Raises `Unavailable` when time is up."""
        self.sent |= not isinstance(fault, httpx.ConnectError | httpx.ConnectTimeout)
        if isinstance(fault, httpx.RequestError):
            cause, why = fault, str(fault) or type(fault).__name__
            fault = Unavailable(f"no answer from {origin(cause.request.url)}: {why}")
            fault.__cause__ = cause
        now = time.monotonic()
        if self._deadline is None:  # counted from the first fault, so that a timed-out request is retried
            self._deadline = now + self._give_up_after
        hint = min(fault.retry_after, _LONGEST_HINT)
        if now + hint >= self._deadline:
            raise fault
        delay = min(hint + random.uniform(self._ceiling / 4, self._ceiling), self._deadline - now)
        self._ceiling = min(self._ceiling * 2, _LONGEST_DELAY)
        _log.info("%s; trying again in %.1f s", fault, delay)
        return delay
