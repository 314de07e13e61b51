"""What a large site would need, scaled up from the recorded figures. NaN stands for one that is missing."""

import math

from loadtest.bench.results import Results, Series

CONNECTIONS, VISITS, DELIVERIES = 1_000_000, 3200, 165_000
COLUMNS = ("edges' cores", "writers' cores", "Redis's cores", "all cores", "memory, GB")
SHAPES = {  # for each work: its channels, and the subscribers of each
    "steady": ("channels of 10,000", 10_000),
    "channels": ("channels of 10", 10),
    "sparse": ("channels of one", 1),
}
ARCHIVE_THREADS = 10_000_000
ARCHIVE_COLUMNS = ("a thread of 100 comments, bytes", "a billion comments in ten million threads, GB")
_ARCHIVE_ROWS = {
    "as published": "published_bytes",
    "in Redis, awake": "redis_bytes_awake",
    "in Redis, asleep": "redis_bytes_asleep",
    "in the store": "store_bytes",
    "in the store, as a file system's blocks": "block_bytes",
}


def archive(series: Series) -> dict[str, list[float | None]]:
    """What years of comments take, in `ARCHIVE_COLUMNS`."""
    sizes = {what: series.median(figure) for what, figure in _ARCHIVE_ROWS.items()}
    return {what: [size, size and size * ARCHIVE_THREADS / 1e9] for what, size in sizes.items()}


def costs(results: Results) -> dict[str, list[float | None]]:
    def figure(work: str, name: str) -> float:
        series = results.get(work, {}).get("fast")
        value = series.median(name) if series else None
        return math.nan if value is None else value

    def cores(work: str, unit: str, rate: float) -> list[float]:
        return [figure(work, f"{role}_us_per_{unit}") * rate / 1e6 for role in ("server", "writer", "redis")]

    def row(each: list[float], gigabytes: float) -> list[float]:
        return [*each, sum(each), gigabytes]

    def more_kb(work: str) -> float:
        """For each connection, beyond one that subscribes by URL to a large channel."""
        return max(figure(work, "kb_per_connection") - figure("steady", "kb_per_connection"), 0)

    times, kb_to_gb = CONNECTIONS / figure("hold", "clients"), CONNECTIONS / 2**20
    heartbeats = figure("hold", "idle_percent_of_a_core") / 100 * times
    kernel = figure("hold", "kernel_kb_per_connection") / 2  # loopback has both ends of each connection
    base = {
        f"{CONNECTIONS:,} idle connections, in the edges": row(
            [heartbeats, 0, 0], figure("hold", "resident_mb") / 1024 * times + more_kb("command") * kb_to_gb
        ),
        "their sockets, in the kernel": row([0, 0, 0], kernel * kb_to_gb),
        f"{VISITS:,} visits a second, and a writer's memory": row(
            cores("visit", "visit", VISITS), figure("visit", "writer_mb") / 1024
        ),
    }
    rows, totals = dict(base), {}
    for work, (channels, audience) in SHAPES.items():
        in_redis = figure("memory", "ten") / 1024 / audience
        own = row(cores(work, "delivery", DELIVERIES), (more_kb(work) + in_redis) * kb_to_gb)
        rows[f"{DELIVERIES:,} deliveries a second on {channels}"] = own
        totals[f"**the whole site, on {channels}**"] = [
            sum(column) for column in zip(own, *base.values(), strict=True)
        ]
    return {
        need: [None if math.isnan(value) else round(value, 2) for value in values]
        for need, values in (rows | totals).items()
    }
