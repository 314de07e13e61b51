"""The threads' checker can fail: records that are right pass, and each way of breaking them is named."""

import pytest
from msgspec.structs import replace

from .checker import check
from .records import (
    NOTHING,
    Ack,
    Ban,
    Calm,
    Channel,
    Entry,
    Fault,
    Inspection,
    Reader,
    Records,
    Threads,
    Told,
)
from .threads import exercised

# Two messages, two edits of the first, the second's retraction, and a third message: a second apart.
A, B, E1, E2, R, C = IDS = [(1000 * n, n) for n in range(1, 7)]
ENTRIES = [
    Entry(A, NOTHING, "a"),
    Entry(B, A, "b", blob="blob of b"),
    Entry(E1, B, "a1", "edited", A),
    Entry(E2, E1, "a2", "edited", A),
    Entry(R, E2, "retracts b", "retracted", B),
    Entry(C, R, "c", blob="blob of c"),
]
ERASURE, CALM = Entry((7000, 7), C, "erases", "deleted"), 10_000
FORK = Entry((8000, 5), E2, "d")  # what follows if Redis loses R and C
FAILOVER = Fault("Redis: failover", 6500, 7000, "newest")
DEPOSED = Fault("Redis: deposed", 4500, 7000, "newest", two_primaries=True)
GAP = Told(7500, 0, "gap", None, None)


def live(*ids):
    """Each event as it was stored, a moment later."""
    entries = {entry.id: entry for entry in [*ENTRIES, ERASURE, FORK]}
    return [
        Told(id[0] + 10, id[0] - 10, entry.type, "t", id, entry.target, text=entry.text)
        for id, entry in ((id, entries[id]) for id in ids)
    ]


def late(*ids, asked=9000):
    return [replace(event, at=9500, asked=asked) for event in live(*ids)]


EDITED_A = Told(9500, 9000, "message", "t", A, edited=E2, text="a2")


def thread(*events, kind="firehose", then=None, faults=(), keep=None, passed_over=(), whole=True, **more):
    channel = Channel(keep, entries=[*ENTRIES, *filter(None, [then])])
    readers = [Reader(kind, kind, whole=whole, events=list(events), passed_over=list(passed_over))]
    calms = [Calm(CALM, {"t": channel.entries[-1].id})]
    threads = Threads(
        {"t": channel}, {"a2": "ann", "c": "bo"}, readers=readers if events else [], calms=calms, **more
    )
    return Records(False, {}, faults=list(faults), threads=threads)


def found(place, *marks, **more):
    return thread(inspections=[Inspection(place, CALM, set(marks))], **more)


def banned(sender, at, promised=False, **more):
    return replace(thread(bans=[Ban(sender, at - 100, at)], **more), keeps_acknowledged=promised)


def acknowledged(ack):
    records = thread()
    records.threads.channels["t"].acks.append(ack)
    return records


EARLY_LOSS = Fault("Redis: failover", 5500, 5600, "newest")
RIGHT = {
    "a live reader": thread(*live(*IDS)),
    "a late reader": thread(EDITED_A, *late(E2, R, C)),
    "history": thread(EDITED_A, *late(C), kind="history"),
    "an erasure": thread(*live(A, ERASURE.id), then=ERASURE),
    "a gap for what was trimmed": thread(*live(A), replace(GAP, channel="t"), keep=1),
    "a gap for what was lost": thread(*live(*IDS), GAP, *live(FORK.id), then=FORK, faults=[FAILOVER]),
    "a webhook's late gap": thread(
        *live(*IDS, FORK.id), replace(GAP, at=11_000), kind="webhook", then=FORK, faults=[FAILOVER]
    ),
    "a lost retraction": thread(EDITED_A, *late(B, E2, FORK.id), then=FORK, faults=[FAILOVER]),
    "a deposed primary's text": thread(*late(B, asked=6000), whole=False, faults=[DEPOSED]),
    "a refused request": thread(*live(*IDS), kind="webhook", passed_over=live(A, B)),
    "a post before its ban": banned("bo", 6100),
    "another sender's ban": banned("cy", 100),
    "a ban that Redis may have lost": banned("bo", 5400, faults=[EARLY_LOSS]),
    "a clean export": found("export", "a2", "c"),
    "a clean snapshot": found("snapshot", "a2"),
    "clean blobs": found("blobs", "blob of c"),
    "an acknowledged edit": acknowledged(Ack(E1, "a1")),
}
WRONG = {
    "a skipped retraction": (thread(*live(A, B, E1, E2, C)), {"silent loss", "another thread"}),
    "a skipped edit": (thread(*live(A, B, E1, R, C)), {"silent loss", "another thread"}),
    "a late start": (thread(*live(C)), {"another thread"}),
    "a loss with no gap": (
        thread(*live(*IDS, FORK.id), then=FORK, faults=[FAILOVER]),
        {"silent loss", "another thread"},
    ),
    "a webhook with no gap": (
        thread(*live(*IDS, FORK.id), kind="webhook", then=FORK, faults=[FAILOVER]),
        {"silent loss", "another thread"},
    ),
    "a loss that was never told": (thread(*live(*IDS), then=FORK, faults=[FAILOVER]), {"stuck reader"}),
    "a reader that stops": (thread(*live(A, B), kind="webhook"), {"stuck reader"}),
    "a repeat": (thread(*live(*IDS, C)), {"duplicate"}),
    "another order": (thread(*live(B, A), whole=False), {"reordered"}),
    "a gap for nothing": (thread(*live(*IDS), GAP), {"needless gap"}),
    "a gap in the firehose for trimming": (thread(*live(*IDS), GAP, keep=1), {"needless gap"}),
    "a made-up text": (thread(replace(EDITED_A, text="z"), whole=False), {"never stored"}),
    "an edit of another message": (thread(replace(*live(E1), target=B), whole=False), {"never stored"}),
    "a first body": (thread(*late(A), whole=False), {"removed text served"}),
    "a superseded edit": (thread(*late(E1), whole=False), {"removed text served"}),
    "a superseded body": (
        thread(replace(EDITED_A, edited=E1, text="a1"), whole=False),
        {"removed text served"},
    ),
    "a retracted text": (thread(*late(B), kind="subscriber", whole=False), {"removed text served"}),
    "an erased text": (thread(*late(C), then=ERASURE, whole=False), {"removed text served"}),
    "a retry that was not made anew": (thread(*live(*IDS), passed_over=late(B)), {"removed text served"}),
    "history without an edit": (thread(*live(A, C), kind="history"), {"another thread"}),
    "history without a message": (thread(EDITED_A, kind="history"), {"another thread"}),
    "history out of order": (thread(*late(C), EDITED_A, kind="history"), {"reordered"}),
    "a post after a ban": (banned("bo", 5900), {"stored after a ban"}),
    "an edit after a ban": (banned("ann", 3900), {"stored after a ban"}),
    "a lost ban that was promised": (banned("bo", 5400, True, faults=[EARLY_LOSS]), {"stored after a ban"}),
    "a retracted text in an export": (found("export", "a2", "b", "c"), {"removed text kept"}),
    "a first body in a snapshot": (found("snapshot", "a", "a2"), {"removed text kept"}),
    "a superseded edit in a snapshot": (found("snapshot", "a1", "a2"), {"removed text kept"}),
    "an erased text in a snapshot": (found("snapshot", "a2", then=ERASURE), {"removed text kept"}),
    "a retracted blob": (found("blobs", "blob of b", "blob of c"), {"removed text kept"}),
    "a snapshot that hides every text": (found("snapshot"), {"text missing"}),
    "a blob deleted too soon": (found("blobs"), {"text missing"}),
    "an edit that was only acknowledged": (acknowledged(Ack((9000, 7), "a3")), {"false acknowledgement"}),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_records_pass(name):
    assert check(RIGHT[name]) == []


@pytest.mark.parametrize("name", WRONG)
def test_wrong_records_are_named(name):
    records, kinds = WRONG[name]
    assert {violation.kind for violation in check(records)} == kinds


def test_a_run_is_told_what_it_did_not_exercise():
    counts = exercised(RIGHT["a live reader"])
    assert counts["edited events to a firehose"] == counts["edits superseded or removed"] + 1 == 2
    never = {what for what, number in counts.items() if not number}
    assert {"bans", "edited events to a webhook", "searches of the snapshot"} <= never
