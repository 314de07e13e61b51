"""How many frames a WebSocket's client may send."""

import time
from typing import Protocol

from tailrace_shared.http.websocket.frames import Closing

# In seconds' worth of `commands_per_second`: how much may come at once, and how much ends the connection.
_BURST, _FLOOD = 2, 6


class Rated(Protocol):
    rate_met_at: float  # when the frames so far will have averaged out at the allowed rate

    def dismiss(self, code: Closing, reason: str) -> None: ...


def count_frame(session: Rated, rate: int) -> bool:
    """Whether the frame is within the rate. A client that goes on long after being told is closed."""
    now = time.monotonic()
    session.rate_met_at = max(session.rate_met_at, now) + 1 / rate
    if session.rate_met_at > now + _FLOOD:
        session.dismiss(Closing.MISBEHAVED, f"far more than {rate} commands a second")
    return session.rate_met_at <= now + _BURST
