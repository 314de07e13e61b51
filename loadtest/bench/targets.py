"""The targets, and whether results meet them."""

from dataclasses import dataclass
from functools import partial

from loadtest.bench.protocols import PROTOCOLS, TRANSPORTS
from loadtest.bench.results import Results, Series

DELIVERY, CONNECT = "server_us_per_delivery", "server_us_per_connect"
IN_ALL = "all_us_per_delivery"


@dataclass(frozen=True)
class Target:
    title: str
    work: str
    figure: str
    bound: float | None  # None for a row that is only shown
    at_least: bool = False
    peer_work: str | None = None  # for results that hold no such work for Nchan
    absolute: bool = False
    enough: float | None = None  # a value that meets the target, whatever the ratio

    def value(self, results: Results, server: str) -> float | None:
        series = self._series(results, server)
        return series.median(self.figure) if series else None

    def ratio(self, results: Results) -> float | None:
        """The fast lane against Nchan, if both carried the same load in the same run."""
        ours, peer = self.value(results, "fast"), self.value(results, "nchan")
        if ours is None or self.absolute:
            return ours
        both = [self._series(results, server) for server in ("fast", "nchan")]
        conditions = {(series.scale, series.run) for series in both if series}
        return ours / peer if peer and len(conditions) == 1 else None

    def verdict(self, results: Results) -> str:
        ours, ratio = results.get(self.work, {}).get("fast"), self.ratio(results)
        if ours and ours.failures:
            return "failed"
        if ratio is None:
            peer = self._series(results, "nchan")
            apart = ours and peer and ours.run != peer.run and not self.absolute
            return "from different runs" if apart else "not measured"
        if self.bound is None:
            return "-"
        if self.enough and (self.value(results, "fast") or 0) >= self.enough:
            return "met"
        return "met" if (ratio >= self.bound if self.at_least else ratio <= self.bound) else "missed"

    def _series(self, results: Results, server: str) -> Series | None:
        series = results.get(self.work, {}).get(server)
        if series is None and self.peer_work and server == "nchan":
            return results.get(self.peer_work, {}).get(server)
        return series


_ours = partial(Target, bound=None, absolute=True)
TARGETS = [
    Target("10,000 WebSockets, one channel: µs a delivery", "steady", DELIVERY, 0.75),
    Target("10,000 WebSockets, one channel: p99, ms", "steady", "p99_ms", 0.75),
    Target("The same with SSE: µs a delivery", "sse", DELIVERY, 1.1),
    Target("The same with 4 KB messages: µs a delivery", "large", DELIVERY, 1.1),
    Target("5,000 subscribers, bursts: µs a delivery", "burst", DELIVERY, 0.1),
    Target(
        "Most subscribers of a channel with p99 within 15 ms", "audience", "audience", 1.25, at_least=True
    ),
    Target("1,000 channels of 10: µs a delivery", "channels", DELIVERY, 0.8),
    Target("1,000 channels of 10: p99, ms", "channels", "p99_ms", 1.5),
    Target("1,000 channels of 10: µs a delivery, in all", "channels", IN_ALL, 1.15),
    Target("10,000 channels of one: µs a delivery, in all", "sparse", IN_ALL, 1.4),
    _ours("The same on four workers against one: ratio", "spread", "delivery_ratio", bound=1.25),
    Target("Idle: KB a connection", "steady", "kb_per_connection", 0.1),
    Target("Idle, with compression negotiated: KB a connection", "command", "kb_per_connection", 0.1),
    Target("Connecting by URL: µs", "steady", CONNECT, 1),
    Target("Connecting by command: µs", "command", CONNECT, 1.25),
    Target("Connecting with a token: µs", "token", CONNECT, 3),
    Target("Connecting, a channel each: µs", "own", CONNECT, 2),
    Target("Single publishes: messages a second", "publish", "publishes_per_s", 2.5, at_least=True),
    Target("The same over 100 channels, in varied sizes", "varied", "publishes_per_s", 1.5, at_least=True),
    Target(
        "Batches of 100: messages a second", "batch", "publishes_per_s", 8, at_least=True, peer_work="publish"
    ),
    Target("10,000 resume: Redis commands a client", "resume", "commands_per_client", 0.01, absolute=True),
    Target("Newest page of 50: pages a second", "pages", "pages_per_s", 0.5, at_least=True, enough=10_000),
    Target("Newest page of 50: µs", "pages", "server_us_per_page", None),
    Target("Newest page of 50, in gzip: µs", "pages", "server_us_per_gzip_page", None),
    _ours("Newest page of 50: bytes", "pages", "page_bytes"),
    _ours("Newest page of 50, in gzip: bytes", "pages", "gzip_page_bytes"),
    _ours("A rush on an unfollowed channel: pages a second", "rush", "pages_per_s"),
    _ours("A rush on an unfollowed channel: Redis commands a page", "rush", "commands_per_page"),
    Target("A whole visit: µs, in all", "visit", "all_us_per_visit", None),
    Target("A client's post with a token: µs, in all", "post", "all_us_per_post", None),
    _ours("A comment on a WebSocket: bytes", "deflate", "bytes_plain"),
    _ours("A comment on a WebSocket, compressed: bytes", "deflate", "bytes_deflated"),
    _ours("Compressed against plain, 10 subscribers: ratio of a delivery's CPU", "deflate", "few_ratio"),
    _ours("Compressed against plain, 1,000 subscribers: ratio of a delivery's CPU", "deflate", "many_ratio"),
    _ours(
        "`io_submit` against `send`, 10,000 WebSockets: ratio of a delivery's CPU",
        "io-submit",
        "delivery_ratio",
    ),
    Target("One client, on Nchan's protocol: µs a delivery", "same-client", DELIVERY, None),
    Target("One client, on Nchan's protocol: KB a connection", "same-client", "kb_per_connection", None),
    Target("One client, on Nchan's protocol: µs to connect", "same-client", CONNECT, None),
]

_PRESENCE: dict[str, list[tuple[str, str, float | None]]] = {
    "room-joins": [
        ("10,000 join a room in 10 s: most presence events to a client in a second", "most_events_many", 1),
        ("The same: Redis's commands", "commands_many", None),
        ("The same, against 1,000 who join: ratio of Redis's commands", "commands_ratio", 1.5),
    ],
    "room-idle": [
        ("An idle room of 10,000: % of a core, for the whole edge and Redis", "percent_room", None),
        ("The same, beyond as many subscribers without presence: % of a core", "percent_of_a_core", 1),
        ("A member, beyond a subscriber: bytes in the edge", "bytes_per_member", 300),
        ("A member: bytes in Redis", "redis_bytes_room", None),
    ],
    "rooms": [
        ("100,000 idle rooms of one: Redis's commands a second", "commands_per_s_many", None),
        ("The same, against one room: ratio of Redis's commands", "commands_ratio", 1.25),
    ],
    "signals": [
        ("A message to 1,000 WebSockets: p99, ms", "p99_ms_quiet", None),
        ("The same in a flood of signals to them: p99, ms", "p99_ms_flooded", None),
    ],
    "latest": [
        ("A latest channel, 1,000 updates a second: a slow subscriber's backlog, KB", "backlog_kb", None),
        ("The same: KB for that subscriber in the edge and its kernel", "edge_kb", None),
        ("The same: values in Redis", "redis_values", 1),
        ("The same: bytes of its stream in Redis", "redis_bytes", None),
    ],
}

_HIBERNATION: dict[str, list[tuple[str, str, float | None]]] = {
    "sleeping": [
        ("100,000 sleeping threads of 100 comments: bytes each in Redis", "redis_bytes_asleep", 400),
        ("The same: their bytes in the store, against those in Redis while awake", "store_ratio", 0.333),
        ("The same, in the file system's blocks", "blocks_ratio", None),
        ("The same in bytes, for comments of 200 bytes of text and no sender", "bare_store_ratio", 0.333),
        ("Putting threads to sleep: % of Redis's core", "redis_percent_of_a_core", 10),
        ("Putting threads to sleep: another channel's slowest message, ms", "live_ms", None),
    ],
    "waking": [
        ("The newest page of a sleeping thread of 100: fetches", "page_fetches_short", 1),
        ("The same of a thread of 100,000: fetches", "page_fetches_long", 1),
        ("The same: KB fetched", "page_kb_long", None),
        ("The same for 1,000 readers at once: fetches", "crowd_fetches", 1),
        ("A subscriber at a sleeping thread's head, and its count: fetches", "head_fetches", 0),
        ("The same: threads woken", "head_woken", 0),
        ("A publish to a sleeping thread of 100: round trips to Redis and the store", "round_trips_short", 5),
        ("A publish to a sleeping thread of 100,000: seconds", "seconds_long", None),
        ("The same: round trips to Redis and the store, with the writer's chores", "round_trips_long", None),
        ("The same: another channel's slowest message, ms", "live_ms", 100),
        ("The same: the writer's growth, MB", "writer_growth_mb", 32),
    ],
}

# Shown below the targets, once they have been measured.
LONGER_WORKS = [
    Target("3,200 connects a second: % of a core", "churn", "server_percent_of_a_core", None),
    _ours("100,000 WebSockets on 8 workers: resident MB", "hold", "resident_mb"),
    _ours("100,000 WebSockets on 8 workers: µs a delivery", "hold", DELIVERY),
    _ours("15,000 channels against 1,500: ratio of a delivery's CPU", "flat-channels", "delivery_ratio"),
    _ours("A million stored channels against 1,000: ratio of a publish's CPU", "million", "publish_ratio"),
    _ours("Metrics on against off: ratio of a delivery's CPU", "metrics", "one_channel_ratio"),
    *(
        _ours(f"{name} {kind} against /v1: ratio of {what}", f"{protocol}-{transport}", figure, bound=1.1)
        for protocol, name in PROTOCOLS.items()
        for transport, kind in TRANSPORTS.items()
        for what, figure in (("a delivery's CPU", "delivery_ratio"), ("idle memory", "memory_ratio"))
    ),
    *(
        _ours(
            f"Firehose on against off: ratio of single publishes{where}",
            "firehose",
            figure,
            bound=0.85,
            at_least=True,
        )
        for where, figure in (("", "one_channel_ratio"), (" over 100 channels", "varied_ratio"))
    ),
    _ours("One webhook: events a second", "webhook", "events_per_s", bound=10_000, at_least=True),
    _ours(
        "An idle firehose reader, 100,000 channels against 100: ratio of Redis's commands",
        "firehose-idle",
        "commands_ratio",
        bound=1.1,
    ),
    _ours("Counts for 100 channels: round trips to Redis", "counts", "round_trips", bound=1),
    _ours(
        "A revocation, 15,000 connections against 1,500: ratio of the edge's CPU",
        "revocation",
        "revocation_ratio",
        bound=1.25,
    ),
    *(
        _ours(title, work, figure, bound=bound)
        for work, rows in (_PRESENCE | _HIBERNATION).items()
        for title, figure, bound in rows
    ),
    *(
        _ours(title, "sleeping", figure, bound=500, at_least=True)
        for title, figure in (
            ("Threads put to sleep in a folder, a second", "threads_per_s"),
            ("The same, for comments of 200 bytes of text and no sender", "bare_threads_per_s"),
        )
    ),
]

# For the README.
HEADLINES = [
    Target("CPU per delivery, 10,000 WebSockets on one channel, µs", "steady", IN_ALL, None),
    Target("CPU per delivery, bursts to 5,000 subscribers, µs", "burst", IN_ALL, None),
    Target("CPU per delivery, 1,000 channels of 10 subscribers, µs", "channels", IN_ALL, None),
    Target("CPU per delivery, 10,000 channels of one subscriber, µs", "sparse", IN_ALL, None),
    Target("CPU per connect, µs", "steady", "all_us_per_connect", None),
    Target("memory per idle connection, without the kernel's, KB", "steady", "kb_per_connection", None),
    Target("single publishes a second, to one channel", "publish", "publishes_per_s", None),
    Target("single publishes a second, over 100 channels", "varied", "publishes_per_s", None),
    Target("pages of 50 comments a second (nginx: a static file)", "pages", "pages_per_s", None),
]
