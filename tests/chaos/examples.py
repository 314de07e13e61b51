"""Small made-up records for the checker's own tests."""

from .checker import SETTLED_MS
from .records import NOTHING, Ack, Calm, Channel, Entry, Fault, Records, Seen, Subscription

EMPTY = (500, 0)
# Five entries, a second apart. After a fault at 5.5 s, the log may go on from A3 or from nothing.
A1, A2, A3, A4, A5 = A = [(1000 * n, n) for n in range(1, 6)]
B4, B5, B6 = B = [(3000 + 1000 * n, n) for n in range(4, 7)]
C1, C2 = C = [(7000, 1), (8000, 2)]
FAILOVER = Fault("Redis: failover", 5500, 6000, "newest")
DEPOSED = Fault(
    "Redis: deposed", 3500, 7500, "newest", two_primaries=True
)  # A4, A5 and B4 are from meanwhile
# What a reset from A5 hands out for A3, and then another, on the old primary, for A5.
AT_A3, AT_A5 = (5000, 1_000000000003_003000), (5000, 1_000000000005_005000)
FLUSH = Fault("flush", 5500, 6000, "all")
REOPENED = 5800  # when the partition's record is made again after FLUSH
LATE = 10_000


def chain(ids, prev=NOTHING):
    return [Entry(id, before, str(id)) for before, id in zip([prev, *ids], ids, strict=False)]


def subscribed(id):
    return Seen(LATE, "subscribed", id)


def messages(*ids):
    return [Seen(LATE, "message", id, str(id)) for id in ids]


def trimmed(id, missed, at=LATE):
    return Seen(at, "gap", id, "trimmed", missed)


def reset(id, at=LATE, missed=None):
    return Seen(at, "gap", id, "reset", missed)


def steady(*events, **retention):
    channel = Channel(entries=chain(A), acks=[Ack(id, str(id)) for id in A], **retention)
    subscriptions = [Subscription("reader", "news", events=list(events))] if events else []
    return Records(False, {"news": channel}, subscriptions, calms=[Calm(LATE, {"news": A5})])


def after(fault, ids, prev, *events, **retention):
    records = steady(*events, **retention)
    records.channels["news"].entries += chain(ids, prev)
    records.channels["news"].openings = [100, REOPENED] if fault is FLUSH else [100]
    records.faults, records.calms = [fault], [Calm(LATE, {"news": ids[-1] if ids else prev})]
    return records


def failed_over(*events, **retention):
    return after(FAILOVER, B, A3, *events, **retention)


def deposed(*events):
    return after(DEPOSED, B, A3, *events)


def flushed(*events):
    return after(FLUSH, C, NOTHING, *events)


def and_then(records, fault):
    records.faults.append(fault)
    return records


def asking(last, *events, greeted=True, **retention):
    """A subscription that begins after a calm at which the head was A5."""
    records = steady(*events, **retention)
    records.calms.insert(0, Calm(LATE - SETTLED_MS, {"news": A5}))
    [subscription] = records.subscriptions
    subscription.last, subscription.greeted, subscription.joined = last, greeted, LATE
    return records


def polling(*events, **retention):
    return asking(None, *events, greeted=False, **retention)


def cursor(id):
    return Seen(LATE, "cursor", id)
