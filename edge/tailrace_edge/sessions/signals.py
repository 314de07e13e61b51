"""Signals on an edge: passing clients' on, and giving those that arrive to subscribers."""

import secrets

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.hub.hub import Hub
from tailrace_shared.model.signals import opened
from tailrace_shared.streams.signals.sender import SignalSender
from tailrace_shared.telemetry import metrics

from .asides import Aside, Asides, aside
from .session import Session

# A signal is dropped while this much is waiting to be written. It would be stale by its turn.
CHANNEL_SIGNALS = 256
CHANNEL_WRITES = 32_768  # about half a second's worth
WORKER_SIGNALS = 2048


class Signals:
    def __init__(self, hub: Hub, asides: Asides, sender: SignalSender) -> None:
        self.sender = sender
        self._hub = hub
        self._asides = asides
        self._mark = secrets.token_hex(8).encode()

    def origin_of(self, session: Session) -> bytes:
        return b"%b %d" % (self._mark, id(session))

    def heard(self, parcel: bytes) -> None:
        signal, asides = opened(parcel), self._asides
        if signal is None or (feed := self._hub.feeds.get(signal.channel)) is None or not feed.subscribers:
            return
        waiting, audience = asides.waiting_in(feed), len(feed.subscribers)
        if (
            waiting >= CHANNEL_SIGNALS
            or waiting * audience >= CHANNEL_WRITES
            or asides.waiting >= WORKER_SIGNALS
        ):
            metrics.SIGNALS_DROPPED.add(audience, "flood")
            return
        mark, _, session = signal.origin.partition(b" ")
        but = int(session) if mark == self._mark else None
        asides.send(feed, Aside(aside(b"signal", signal.json), but=but, missed=_count_missed))


def _count_missed(subscribers: list[Subscriber]) -> None:
    metrics.SIGNALS_DROPPED.add(len(subscribers), "behind")
