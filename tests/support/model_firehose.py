"""A reader of the real firehose, which checks each event against the model's channel."""

import json

from tailrace_shared.config.settings import FIREHOSE_KEEP_FOR
from tailrace_shared.model import records
from tailrace_shared.model.chain import follow
from tailrace_shared.model.positions import EVERYTHING, Position, parse_position


class FirehoseReader:
    """It gets each entry as a subscriber would now, or a gap, unless the entry is owed to nobody."""

    def __init__(self, model, firehose):
        self._model, self._firehose = model, firehose
        self.cursor = None
        self.types = set()
        self._next = 0  # its place in the model's `past`
        self._lost = None  # the place up to which Redis was flushed, until the reader has been told

    async def begin(self):
        self.cursor = await self._firehose.now()

    def lose_all(self):
        self._lost = len(self._model.past)

    async def read(self, limit):
        """Returns whether there were events."""
        batch = await self._firehose.read(self.cursor, limit=limit)
        self.cursor = batch.cursor
        assert len(batch.events) <= limit
        stretch = self._model.read(Position(0, 0), 10**6)
        stretch.start = stretch.entries[0].prev if stretch.entries else None
        offered = {e.id: e.json for e in follow(b'"c"', EVERYTHING, stretch, None).events if e.record}
        for text in (event.json for event in batch.events):
            event = json.loads(text)
            self.types.add(event["type"] if event["channel"] else "a gap in the firehose")
            if event["channel"] is None:
                self._fall_off()
                continue
            assert self._lost is None, "it was not told of a flush"
            at = parse_position(event["id"])
            passed = self._go_to(self._model.places[at][1] + 1)
            if event["type"] == "gap":
                assert not offered.keys() & passed, "a gap covers what is kept"
                assert at in passed, "a needless gap"
            else:
                assert text == offered.get(at), "it is not what a subscriber gets"
                assert not passed - {at}, "a silent loss"
        if not (batch.events or batch.more):
            assert self._lost is None and not self._go_to(len(self._model.past), or_stay=True), "it is stuck"
        return bool(batch.events or batch.more)

    def _fall_off(self):
        model = self._model
        old = sum(entry.id.ms < model.now - FIREHOSE_KEEP_FOR for entry in model.past)
        assert self._lost is not None or old > self._next, "a needless gap"
        self._next, self._lost = max(self._next, old, self._lost or 0), None

    def _go_to(self, place, or_stay=False):
        """Returns the entries on the way that were owed. An erasure accounts for everything before it."""
        assert place > self._next or or_stay, "repeated, or out of order"
        passed, self._next, owed = self._model.past[self._next : place], place, set()
        for entry in passed:
            owed = set() if entry.record[:1] == records.ERASURE else owed
            owed.add(entry.id)
        # Once an erasure has expired, the entries that it accounted for get a gap.
        return {
            at
            for at in owed
            if at not in self._model.withdrawn or (passed and at == passed[-1].id and not or_stay)
        }
