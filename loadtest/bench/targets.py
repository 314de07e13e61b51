"""The targets, and whether results meet them."""

from dataclasses import dataclass

from loadtest.bench.results import Results

DELIVERY, CONNECT = "server_us_per_delivery", "server_us_per_connect"


@dataclass(frozen=True)
class Target:
    title: str
    work: str
    figure: str
    bound: float | None  # None for a row that is only shown
    at_least: bool = False
    peer_work: str | None = None  # where Nchan has no such work
    absolute: bool = False

    def value(self, results: Results, server: str) -> float | None:
        series = results.get(self._work(server), {}).get(server)
        return series.median(self.figure) if series else None

    def ratio(self, results: Results) -> float | None:
        """The fast lane against Nchan, if both carried the same load."""
        ours, peer = self.value(results, "fast"), self.value(results, "nchan")
        if ours is None or self.absolute:
            return ours
        if not peer or results[self.work]["fast"].scale != results[self._work("nchan")]["nchan"].scale:
            return None
        return ours / peer

    def verdict(self, results: Results) -> str:
        ours, ratio = results.get(self.work, {}).get("fast"), self.ratio(results)
        if ours and ours.failures:
            return "failed"
        if ratio is None:
            return "not measured"
        if self.bound is None:
            return "-"
        return "met" if (ratio >= self.bound if self.at_least else ratio <= self.bound) else "missed"

    def _work(self, server: str) -> str:
        return self.peer_work if self.peer_work and server == "nchan" else self.work


TARGETS = [
    Target("10,000 WebSockets, one channel: µs a delivery", "steady", DELIVERY, 1),
    Target("10,000 WebSockets, one channel: p99, ms", "steady", "p99_ms", 1),
    Target("The same with SSE: µs a delivery", "sse", DELIVERY, 1.1),
    Target("The same with 4 KB messages: µs a delivery", "large", DELIVERY, 1.1),
    Target("5,000 subscribers, bursts: µs a delivery", "burst", DELIVERY, 0.1),
    Target("1,000 channels of 10: µs a delivery", "channels", DELIVERY, 1.25),
    Target("1,000 channels of 10: p99, ms", "channels", "p99_ms", 2),
    Target("Idle: KB a connection", "steady", "kb_per_connection", 0.15),
    Target("Connecting: µs", "steady", CONNECT, 1.5),
    Target("Connecting with a token: µs", "token", CONNECT, 3),
    Target("Connecting, a channel each: µs", "own", CONNECT, 2),
    Target("Single publishes: messages a second", "publish", "publishes_per_s", 1.5, at_least=True),
    Target("The same over 100 channels, in varied sizes", "varied", "publishes_per_s", None, at_least=True),
    Target(
        "Batches of 100: messages a second", "batch", "publishes_per_s", 8, at_least=True, peer_work="publish"
    ),
    Target("10,000 resume: Redis commands a client", "resume", "commands_per_client", 0.01, absolute=True),
]
