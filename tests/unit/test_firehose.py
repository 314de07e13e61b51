"""The firehose's pure part: its cursor, and pages made from a model of Redis that trims, loses and forks."""

import copy
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tailrace_shared.config.file import parse_config
from tailrace_shared.config.limits import Limits
from tailrace_shared.model import records
from tailrace_shared.model.chain import Entry, Stretch
from tailrace_shared.model.firehose import cursors
from tailrace_shared.model.firehose.pages import Draft, Found, choose
from tailrace_shared.model.firehose.references import Listing, Reference, look_ahead
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem, SetupError
from tests.support.seeded import seeded

CHANNELS = [b"a", b"b", b"c", b"unwanted"]
ORIGIN = Position(1000, 1)


class Model:
    """One Redis. A message's data is the time of the step that stored it, and its place in that step."""

    def __init__(self):
        self.heads, self.references = [ORIGIN, ORIGIN], [[], []]
        self.entries = {channel: [] for channel in CHANNELS}
        self.partition = {b"a": 0, b"b": 1, b"c": 1, b"unwanted": 1}
        self.kept_from = dict.fromkeys(CHANNELS, 0)

    def publish(self, ms, counts):
        lines = {}
        for channel, count in counts.items():
            entries = self.entries[channel]
            for n in range(count):
                prev = entries[-1].id if entries else Position(0, 0)
                record = records.pack(records.TEXT, b"%b %d %d" % (channel, ms, n))
                entries.append(Entry(Position(ms, prev.n + 1), prev, record))
            line = b"%b %d %d %b" % (bytes(entries[-1].id), count, 10 * count, channel)
            lines.setdefault(self.partition[channel], []).append((line, count))
        for partition, runs in lines.items():
            prev = self.heads[partition]
            self.heads[partition] = head = Position(ms, prev.n + sum(count for _, count in runs))
            self.references[partition].append(Reference(head, prev, b"\n".join(line for line, _ in runs)))

    def retract(self, channel, index):
        for entry in self.entries[channel][:-1][index : index + 1]:
            entry.record = b""

    def listing(self, partition, at, now, most):
        later = [each for each in self.references[partition] if each.id > at.in_log()]
        return Listing(now, self.heads[partition], later[:most])

    def found(self, channel, span, now, most):
        entries = self.entries[channel]
        later = [each for each in entries[self.kept_from[channel] :] if each.id > span.start]
        stretch = Stretch(now, entries[-1].id, entries[0].id.ms, 0, later[: min(most, span.count)])
        return Found.of(b'"%b"' % channel, span, stretch, None)

    def page(self, positions, now, limit, size, most, until=None):
        """As the reader fills one, with reads that give at most `most` references or entries."""
        draft, pending = Draft(list(positions), limit, size), {0, 1}
        while pending and not draft.full:
            aheads = {
                p: look_ahead(
                    p, at, self.listing(p, at, now, most), b"unwanted".__ne__, 0, until and until[p]
                )
                for p, at in enumerate(draft.positions)
                if p in pending
            }
            draft.pass_gaps(aheads)
            runs, spans = choose(aheads.values(), most, draft.bytes_left)
            found = {channel: self.found(channel, span, now, most) for channel, span in spans.items()}
            pending = draft.take(aheads, runs, found)
        return [json.loads(event.json) for event in draft.events()], draft.positions


_CHANNEL = st.sampled_from(CHANNELS)
_PUBLISH = st.tuples(st.just("publish"), st.dictionaries(_CHANNEL, st.integers(1, 6), min_size=1))
_READ = st.tuples(st.just("read"), st.integers(1, 8), st.sampled_from([1, 200, 10**6]), st.integers(1, 5))
_HARMLESS = (
    _PUBLISH | _READ | st.tuples(st.sampled_from(["retract", "trim", "reshard"]), _CHANNEL, st.integers(0, 9))
)
_LOSSES = st.tuples(st.sampled_from(["fall off", "fork", "switch"]))


def play(steps):
    """The events that a reader got, the Redis that it ended at, and whether it was told of a loss."""
    model, other, positions, heard = Model(), Model(), [ORIGIN, ORIGIN], []
    for now, (what, *details) in enumerate([*steps, ("read", 10**6, 10**6, 3)]):
        now = 2000 + 10 * now
        if what == "publish":
            model.publish(now, *details)
        elif what == "retract":
            model.retract(*details)
        elif what == "trim":
            model.kept_from[details[0]] = max(model.kept_from[details[0]], details[1])
        elif what == "reshard":
            model.partition[details[0]] ^= 1
        elif what == "fall off":
            model.references = [each[1:] for each in model.references]
        elif what == "fork":
            other = copy.deepcopy(model)
        elif what == "switch":
            model, other = other, model
        else:
            limit, size, most = details
            events, after = model.page(positions, now, limit, size, most)
            assert len(events) <= limit
            assert all(new >= old for new, old in zip(after, positions, strict=True))
            again = model.page(positions, now, 10**6, 10**6, 6 - most, until=after)
            assert again == (events, after), "the same span gives other events"
            heard, positions = heard + events, after
    assert model.page(positions, now, 1, 1, 1) == ([], positions), "it never comes to rest"
    return heard, model


def check(heard, model):
    lost = any(event["channel"] is None for event in heard)
    for channel in CHANNELS[:-1]:
        events = [event for event in heard if event["channel"] == channel.decode()]
        ids = [Position(*map(int, event["id"].split("-"))) for event in events]
        assert ids == sorted(set(ids)), "repeated, or out of order"
        if lost:
            continue
        for entry in model.entries[channel]:
            event = next((event for event, id in zip(events, ids, strict=True) if id >= entry.id), None)
            if entry.record and (event is None or event["type"] != "gap"):
                assert event and event["data"].encode() == entry.record[3:], "a silent loss"
            elif entry.record:
                assert entry.id.n <= model.kept_from[channel], "a gap in place of a kept message"
    assert not any(event["channel"] == "unwanted" for event in heard)
    return lost


_MOVED_BEHIND_A_BACKLOG = [
    ("publish", {b"unwanted": 1}),
    ("publish", {b"b": 1}),
    ("reshard", b"b", 0),
    ("publish", {b"b": 1}),
    ("read", 1, 200, 1),
]


@seeded(200)
@example(_MOVED_BEHIND_A_BACKLOG)
@given(st.lists(_HARMLESS, min_size=5, max_size=25))
def test_each_entry_comes_once_and_in_order_or_its_channel_has_a_gap(steps):
    assert not check(*play(steps)), "a needless gap"


@seeded(300)
@given(st.lists(st.one_of(_PUBLISH, _READ, _HARMLESS, _LOSSES), min_size=8, max_size=30))
def test_a_loss_or_a_fork_is_told_and_repeats_nothing(steps):
    check(*play(steps))


_POSITIONS = st.lists(st.builds(Position, st.integers(0, 2**50), st.integers(1, 2 * 10**18)), min_size=1)


@seeded(100)
@given(_POSITIONS, st.integers(0))
def test_a_cursor_comes_back_whole_or_is_refused(positions, place):
    cursor = cursors.encode(positions)
    assert cursors.decode(cursor, len(positions)) == positions
    at = place % (len(cursor) - 1)
    for damaged in (cursor[:at], cursor[:at] + ("A" if cursor[at] != "A" else "B") + cursor[at + 1 :]):
        with pytest.raises(Problem, match="cursor"):
            cursors.decode(damaged, len(positions))


def test_the_longest_cursor_fits_a_url():
    ten_years = 10 * 365 * 86_400_000
    positions = [Position(2 * 10**12 - ten_years * (n % 2), 2 * 10**18 - 1) for n in range(1024)]
    assert cursors.decode(cursor := cursors.encode(positions), 1024) == positions
    assert len(cursor) < Limits().url_bytes - 2000


def test_keep_for_is_a_day_unless_the_config_gives_a_time():
    rule = '[[channels]]\nmatch = "*"\n'
    assert parse_config(rule).firehose_keep_for == 86_400_000
    assert parse_config(rule + '[firehose]\nkeep_for = "2h"').firehose_keep_for == 7_200_000
    with pytest.raises(SetupError, match=r"\[firehose\] has the bad value keep_for"):
        parse_config(rule + '[firehose]\nkeep_for = "forever"')
