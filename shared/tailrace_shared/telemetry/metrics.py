"""Every metric. No label holds a channel's name, or anything else that a client chooses."""

from tailrace_shared.model.problems import STATUS

from .instruments import Histogram, Instrument

_TRANSPORTS = ("ws", "sse", "poll", "iframe")
_CLOSE_REASONS = ("client", "finished", "drain", "busy", "stalled", "evicted", "misbehaved", "token")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)

CONNECTIONS = Instrument(
    "gauge", "connections", "Open subscriber connections.", "transport", _TRANSPORTS, role="edge"
)
CONNECTION_LIMIT = Instrument("gauge", "connection_limit", "Subscriber connections allowed.", role="edge")
CONNECTS = Instrument(
    "counter", "connects", "Subscriber connections accepted.", "transport", _TRANSPORTS, role="edge"
)
CLOSES = Instrument(
    "counter", "closes", "Subscriber connections ended.", "reason", _CLOSE_REASONS, role="edge"
)
CHANNELS = Instrument("gauge", "channels", "Channels held, once for each worker.", role="edge")
DELIVERIES = Instrument("counter", "deliveries", "Messages written to subscribers.", role="edge")
DELIVERED_BYTES = Instrument(
    "counter", "delivered_bytes", "JSON written to subscribers, before framing.", role="edge"
)
DELIVERY_LATENCY = Histogram(
    "delivery_latency_seconds",
    "From a message's append to its last live subscriber's write.",
    _SECONDS,
    role="edge",
)
BEHIND = Instrument(
    "gauge", "subscribers_behind", "Connections that cannot take what waits for them.", role="edge"
)
GAPS = Instrument("counter", "gaps", "Gaps sent to subscribers.", "reason", ("trimmed", "reset"), role="edge")

PUBLISHES = Instrument(
    "counter", "publishes", "Appends, by outcome.", "result", ("stored", "repeated", "failed"), role="writer"
)

REFUSALS = Instrument("counter", "refusals", "Requests, commands and batch items refused.", "code", STATUS)
REDIS_UP = Instrument("gauge", "redis_up", "1 if every worker reaches every primary.", across_workers=min)
REDIS_ERRORS = Instrument("counter", "redis_errors", "Calls to Redis that failed.")
REDIS_MEMORY = Instrument(
    "gauge", "redis_memory_used_bytes", "Memory used by the fullest primary.", across_workers=max
)
REDIS_MEMORY_LIMIT = Instrument(
    "gauge", "redis_memory_limit_bytes", "That primary's maxmemory, or 0.", across_workers=max
)
LOOP_LAG = Histogram("event_loop_lag_seconds", "How late a timer fires.", _SECONDS)
OPEN_FILES = Instrument("gauge", "open_fds", "Files open in the worker that has most.", across_workers=max)
FILE_LIMIT = Instrument("gauge", "max_fds", "Files that one worker may open.", across_workers=max)
CPU = Instrument("gauge", "cpu_ratio", "Share of a core that the busiest worker uses.", across_workers=max)
MEMORY = Instrument("gauge", "resident_memory_bytes", "Resident memory of all workers.")
BUDGET_USED = Instrument(
    "gauge", "budget_used_bytes", "What clients make the fullest worker hold.", across_workers=max
)
BUDGET_LIMIT = Instrument("gauge", "budget_limit_bytes", "One worker's buffer_bytes.", across_workers=max)
EVICTIONS = Instrument("counter", "evictions", "Clients closed because a worker was short of memory.")
RESTARTS = Instrument("counter", "worker_restarts", "Workers that died and were replaced.")
