"""Sending signals, on connections of their own so that no read or append waits behind one."""

import math
import time

from tailrace_shared.config.rules import Rate, Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.model.bans import barred
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.signals import Signal
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script
from tailrace_shared.telemetry import metrics

_SIGNAL, _RATE = load_script("signals/signal"), load_script("append/rate")
_WEIGHT_BYTES = 1024  # a signal counts once more for each of these
_REFUSED_KEPT = 10_000  # counters


def too_many(rate: Rate, seconds: float) -> Problem:
    detail = f"too many signals: the limit is {rate.count} in {rate.per / 1000:g} seconds"
    return Problem("rate_limited", detail, retry_after=math.ceil(seconds))


class SignalSender:
    def __init__(self, log: Log, in_force: InForce) -> None:
        self._log = log
        self._in_force = in_force
        self._primaries: dict[int, Primary] = {}
        self._rate_met_at = 0.0  # when the signals so far will have averaged out at the process's limit
        self._refused: dict[bytes, float] = {}  # counters that are over their rate, and until when

    async def send(self, signal: Signal, rule: Rule, client: str | None, counter: bytes = b"") -> None:
        """`client` is a client's sender or "", and None for a backend. `counter` is what its rate is kept by.

        A failed call is not repeated, since it may have been published.
        """
        log, channel, rate = self._log, signal.channel, rule.signal_rate if counter else None
        # Refused here, so that one client's flood takes nothing from Redis or from the process's limit.
        if rate and (wait := self._refused.get(counter, 0) - time.monotonic()) > 0:
            raise too_many(rate, wait)
        self._spend(1 + len(signal.json) // _WEIGHT_BYTES)
        try:
            log.require_open()
            if rate:
                await self._count(counter, rate)
            # Edges listen apart only where clients may signal, so that other channels cost nothing.
            topic = log.signal_topic_of(channel) if rule.signals else log.topic_of(channel)
            primary = self._primary(partition := log.keys.partition(channel))
            if client is None and not signal.key:
                await primary.call(b"SPUBLISH", topic, signal.parcel())
            else:
                keys = [log.keys.metas[partition], log.keys.bans(partition), log.keys.locks(partition)]
                keys += [log.keys.dedupe(partition, signal.key)] if signal.key else []
                arguments = channel, client or "", topic, signal.parcel(), int(client is not None)
                if bar := await primary.run(_SIGNAL, keys, arguments):
                    raise barred(channel, bar)
        except Unavailable as error:
            log.report(error)
            raise
        metrics.SIGNALS.add()

    def _spend(self, weight: int) -> None:
        now, most = time.monotonic(), self._in_force.settings.limits.signals_per_second
        if self._rate_met_at > now + 1:
            raise Problem("busy", f"this process is at its limit of {most} signals a second")
        self._rate_met_at = max(self._rate_met_at, now) + weight / most

    async def _count(self, counter: bytes, rate: Rate) -> None:
        key = self._log.keys.rate(partition := self._log.keys.partition(counter), counter)
        if wait := await self._primary(partition).run(_RATE, (key,), (rate.count, rate.per, 1)):
            if len(self._refused) >= _REFUSED_KEPT:
                self._refused.clear()
            self._refused[counter] = time.monotonic() + wait / 1000
            raise too_many(rate, wait / 1000)

    def _primary(self, partition: int) -> Primary:
        if (group := self._log.group(partition)) not in self._primaries:
            self._primaries[group] = Primary(self._log.topology, group)
        return self._primaries[group]
