"""Every metric. No label holds a channel's name, or anything else that a client chooses."""

from collections.abc import Iterable
from functools import partial

from tailrace_shared.model.problems import STATUS

from .instruments import Histogram, Instrument

_TRANSPORTS = ("ws", "sse", "poll", "iframe", "stream")
_CLOSE_REASONS = ("client", "finished", "drain", "busy", "stalled", "evicted", "misbehaved", "token")
_RESULTS = ("stored", "repeated", "failed")
_ACTIONS = ("ban", "unban", "lock", "unlock", "revoke")
_SLEEPS = ("asleep", "changed", "too_large", "failed")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)

_on_edge = partial(Instrument, role="edge")
_on_writer = partial(Instrument, role="writer")
_highest = partial(Instrument, "gauge", across_workers=max)

CONNECTIONS = _on_edge("gauge", "connections", "Open sessions.", "transport", _TRANSPORTS)
CONNECTION_LIMIT = _on_edge("gauge", "connection_limit", "Sessions that may be open at once.")
CONNECTS = _on_edge("counter", "connects", "Sessions opened. Each poll is one.", "transport", _TRANSPORTS)
CLOSES = _on_edge("counter", "closes", "Sessions ended.", "reason", _CLOSE_REASONS)
CHANNELS = _on_edge("gauge", "channels", "Feeds: a channel has one on each worker that serves it.")
DELIVERIES = _on_edge("counter", "deliveries", "Messages written to subscribers.")
DELIVERED_BYTES = _on_edge("counter", "delivered_bytes", "Events' JSON written to subscribers, unframed.")
DEFLATE_SAVED_BYTES = _on_edge("counter", "deflate_saved_bytes", "Bytes that WebSocket compression saved.")
DEFLATE_SKIPPED = _on_edge("counter", "deflate_skipped", "Messages left uncompressed to spare CPU or memory.")
DELIVERY_LATENCY = Histogram(
    "delivery_latency_seconds", "From storing a message to its last live delivery.", _SECONDS, role="edge"
)
BEHIND = _on_edge("gauge", "subscribers_behind", "Sessions whose sink is full.")
REVOKED = _highest("revoked_senders", "Senders with a revocation that a worker knows.", role="edge")
GAPS = _on_edge("counter", "gaps", "Gaps written to subscribers.", "reason", ("trimmed", "reset"))
SIGNALS = Instrument("counter", "signals", "Signals passed to Redis.")
SIGNALS_DROPPED = _on_edge(
    "counter", "signals_dropped", "Signals not written to a subscriber.", "reason", ("behind", "flood")
)
PRESENCE_ROOMS = _on_edge("gauge", "presence_rooms", "Rooms, counted on each worker that holds one.")
PRESENCE_SUBSCRIBERS = _on_edge("gauge", "presence_subscribers", "Subscribers of channels with presence.")
PRESENCE_EVENTS = _on_edge("counter", "presence_events", "Presence events written to subscribers.")
PRESENCE_RESYNCS = _on_edge("counter", "presence_resyncs", "Times that a worker sent all its members again.")
PRESENCE_UNSTORED = _on_edge("gauge", "presence_unstored", "Changes of members that Redis has not taken.")

PUBLISHES = Instrument(
    "counter", "publishes", "Messages and edits published or posted.", "result", _RESULTS, role="writer"
)
EDITS = _on_writer("counter", "edits", "Edits stored.", "by", ("backend", "author"))
RETRACTIONS = _on_writer(
    "counter", "retractions", "Retractions, repeats included.", "by", ("backend", "author", "moderator")
)
MODERATIONS = _on_writer("counter", "moderations", "Changes of bans, locks and tokens.", "action", _ACTIONS)
HELD = _on_writer("counter", "held", "Posts and edits that a filter held.")
SLEEPS = _on_writer("counter", "sleeps", "Attempts to put a channel to sleep.", "result", _SLEEPS)
SLEPT_BYTES = _on_writer("counter", "slept_bytes", "Bytes in the objects of channels that went to sleep.")
WAKES = _on_writer(
    "counter", "wakes", "Attempts to wake a channel.", "result", ("whole", "damaged", "failed")
)
WAKING = _on_writer("gauge", "waking", "Wakes that are under way, or wait for a turn.")
WAKE_LATENCY = Histogram("wake_seconds", "How long a wake took.", _SECONDS, role="writer")
FIREHOSE_EVENTS = _on_writer("counter", "firehose_events", "Events read from the firehose, by webhooks too.")
FIREHOSE_GAPS = _on_writer("counter", "firehose_gaps", "Gaps among them.", "scope", ("channel", "firehose"))
FIREHOSE_WAITING = _on_writer("gauge", "firehose_waiting", "Readers that wait for the firehose to grow.")

WEBHOOK_SLOTS = 200  # for the names in the config, and as many that a reload puts in their place
_by_webhook = partial(Instrument, label="webhook", values=(), role="writer", spare=WEBHOOK_SLOTS)
WEBHOOK_EVENTS = _by_webhook("counter", "webhook_events", "Events that a webhook's receiver accepted.")
WEBHOOK_FAILURES = _by_webhook("counter", "webhook_failures", "Requests to a webhook that got no 2xx.")
WEBHOOK_LAG = _by_webhook(
    "gauge", "webhook_lag_seconds", "Age of the oldest entry that a webhook has to pass.", across_workers=max
)

PAGES = Instrument("counter", "history_pages", "Pages answered.", "source", ("memory", "redis", "shared"))
OBJECT_FETCHES = Instrument(
    "counter", "object_fetches", "Reads of sleeping channels' objects from the store."
)
OBJECT_DAMAGE = Instrument("counter", "object_damage", "Objects or parts that were found missing or corrupt.")
REFUSALS = Instrument("counter", "refusals", "Requests, commands and batch items refused.", "code", STATUS)
REDIS_UP = Instrument("gauge", "redis_up", "1 if every worker reaches every primary.", across_workers=min)
REDIS_ERRORS = Instrument("counter", "redis_errors", "Calls to Redis that failed.")
REDIS_MEMORY = _highest("redis_memory_used_bytes", "Memory used by the fullest primary.")
REDIS_MEMORY_LIMIT = _highest("redis_memory_limit_bytes", "The fullest primary's maxmemory, or 0.")
LOOP_LAG = Histogram("event_loop_lag_seconds", "How late a worker's timer fires.", _SECONDS)
OPEN_FILES = _highest("open_fds", "Files open in the worker that has most.")
FILE_LIMIT = _highest("max_fds", "Files that one worker may open.")
CPU = _highest("cpu_ratio", "Share of a core that the busiest worker uses.")
MEMORY = Instrument("gauge", "resident_memory_bytes", "Resident memory of all workers.")
BUDGET_USED = _highest("budget_used_bytes", "Budget in use in the fullest worker.")
BUDGET_LIMIT = _highest("budget_limit_bytes", "One worker's budget: buffer_bytes.")
EVICTIONS = Instrument("counter", "evictions", "Clients closed because a worker's budget ran out.")
RESTARTS = Instrument("counter", "worker_restarts", "Workers that died and were replaced.")


def _agreed(values: Iterable[float]) -> float:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else 0


CONFIG_DIGEST = Instrument(
    "gauge",
    "config_digest",
    "The config's digest as a number; 0 while workers differ.",
    across_workers=_agreed,
)
RELOADS = Instrument(
    "counter", "config_reloads", "Attempts to reload.", "result", ("applied", "failed"), across_workers=min
)
RELOAD_FAILING = _highest("config_reload_failing", "1 if the last reload refused a file.")
