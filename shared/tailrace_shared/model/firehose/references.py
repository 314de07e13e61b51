"""One partition's references, checked against a reader's position.

A position in a firehose counts entries, not references, so a reader can stop inside a batch. References are
chained as a channel's entries are, and `chain.follow` judges the links.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tailrace_shared.model import chain
from tailrace_shared.model.positions import Position


class Run(Struct, gc=False):
    """Entries that follow each other in one channel, all from one millisecond."""

    # Where it is in the firehose: its entries have the numbers after `before`. Pages are sorted by these.
    ms: int
    partition: int
    before: int
    channel: bytes
    start: Position  # in the channel: the entries have its time, and the numbers after its own
    count: int
    entry_bytes: int  # on average


class Reference(Struct, gc=False):
    id: Position
    prev: Position
    runs: bytes  # see lua/firehose.lua


class Listing(Struct, gc=False):
    """One atomic read of a partition's firehose."""

    now: int  # Redis's clock, in ms
    head: Position
    references: Sequence[Reference]  # in order, as far as the read's budget went


class Ahead(Struct, gc=False):
    """What a reader has before it in one partition."""

    start: Position  # its own position, or the one after a gap
    end: Position  # after `runs`, and after the runs that it does not want
    runs: list[Run]
    more: bool = False  # whether anything follows `end`
    gap: bytes = b""  # the reason, if there is one before `start`


def look_ahead(
    partition: int,
    at: Position,
    listing: Listing,
    wanted: Callable[[bytes], bool],
    kept_ms: int,
    until: Position | None = None,
) -> Ahead:
    """The wanted runs from `at` up to `until`, or up to the first broken link after them."""
    ahead = Ahead(at, at, [])
    if at in (listing.head, until):
        return ahead
    references = {each.id: each for each in listing.references}
    entries = [chain.Entry(each.id, at if _holds(each, at) else each.prev) for each in listing.references]
    for step in chain.follow(
        b"null", at, chain.Stretch(listing.now, listing.head, 0, 0, entries), None
    ).events:
        if step.type == b"gap":
            if ahead.end != at:
                ahead.more = True
                return ahead
            to = step.id if until is None else min(step.id, until)
            fell_off = at.ms and at < to and at.number < to.number and to.ms < listing.now - kept_ms
            ahead.start, ahead.end, ahead.gap = to, to, b"trimmed" if fell_off else b"reset"
        elif (end := step.id if until is None else min(step.id, until)).ms == step.id.ms and end > ahead.end:
            done = ahead.end.n if ahead.end.ms == end.ms else 0
            ahead.runs += _runs(partition, references[step.id], done, end.n, wanted)
            ahead.end = end
        else:
            break
        if ahead.end == until:
            return ahead
    else:
        ahead.more = ahead.end < listing.head
    if until is not None and not ahead.more:  # the firehose no longer leads there
        ahead.end, ahead.gap = until, ahead.gap or b"reset"
    return ahead


def _holds(reference: Reference, at: Position) -> bool:
    """Whether `at` is between two of the entries that `reference` refers to."""
    return reference.id.ms == at.ms and reference.prev.n < at.n < reference.id.n


def _runs(
    partition: int, reference: Reference, after: int, up_to: int, wanted: Callable[[bytes], bool]
) -> list[Run]:
    """The parts of a reference's runs that have these numbers in the firehose."""
    runs, end = [], reference.prev.n
    for line in reference.runs.split(b"\n"):
        last, entries, size, channel = line.split(b" ", 3)
        count = int(entries)
        before, end = max(end, after), end + count
        if (taken := min(end, up_to) - before) > 0 and wanted(channel):
            ms, n = last.split(b"-")
            start = Position(int(ms), int(n) - (end - before))
            runs.append(Run(reference.id.ms, partition, before, channel, start, taken, int(size) // count))
    return runs
