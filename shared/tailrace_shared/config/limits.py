"""Every size, depth and rate that bounds a client. The `[limits]` table of the config sets them."""

from msgspec import Struct

KIB, MIB = 1024, 1024 * 1024
MOST_MESSAGE_BYTES = 16 * MIB
MOST_INLINE_BYTES = MIB  # a larger body would hold Redis up, so it needs a blob store
ENVELOPE_BYTES = 64 * KIB


class Limits(Struct, frozen=True):
    connections: int | None = None  # subscribers in each process; by default what the file limit leaves
    channels_per_connection: int = 100  # the cursor for this many fits a proxy's usual 4 KiB line
    url_bytes: int = 32 * KIB
    header_bytes: int = 32 * KIB
    message_bytes: int = MIB
    frame_bytes: int = MIB + ENVELOPE_BYTES  # one WebSocket command: a message and its envelope
    batch_bytes: int = 16 * MIB
    batch_messages: int = 10_000
    json_depth: int = 128
    commands_per_second: int = 500  # on one WebSocket; twice as many may come at once
    signals_per_second: int = 2000  # that one process passes to Redis; each counts once more for each KiB
    retractions_per_minute: int = 600  # by one author or moderator, through all edges
    request_seconds: int = 30  # to send a whole request, and to leave a kept-alive connection idle
    stall_seconds: int = 60  # for which a client may take nothing that is waiting for it
    burst_seconds: int = 5  # for which a subscriber with a cursor can read what a burst has trimmed
    undo_seconds: int = 86_400  # from shortening a rule to deleting what the rule no longer keeps
    history_messages: int = 1000
    history_bytes: int = 4 * MIB
    last_messages: int = 10_000
    buffer_bytes: int = 192 * MIB  # the budget: all that clients make a worker hold
    tail_bytes: int = 64 * MIB  # recent messages that an edge keeps, over all channels
    page_cache_bytes: int = 32 * MIB  # newest pages of history that an edge keeps
    deflate_bytes_per_second: int | None = 8 * MIB  # about a quarter of a core; None declines every offer
    deflate_cache_bytes: int = 8 * MIB  # compressed messages that an edge keeps for replays
    blob_bytes: int = 256 * MIB  # bodies fetched from the blob store, in all their wire formats
