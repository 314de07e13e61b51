"""A channel as plain Python, which gives the I/O-free core its input and knows the right answers.

tests/unit/test_redis_model.py holds it to the real scripts.
"""

from copy import copy

from msgspec.structs import replace

from tailrace_shared.model import records, verbatim
from tailrace_shared.model.chain import HEAD_GRACE_MS, Entry, Stretch
from tailrace_shared.model.positions import AfterEventId, Oldest, Position, Since

ORIGIN = Position(0, 0)


def is_message(entry):
    return entry.record[:1] == records.JSON


def is_edit(entry):
    return entry.record[:1] == records.EDITS[records.JSON]


class Channel:
    """One primary's copy. `now` is that primary's clock."""

    def __init__(self, rule, now):
        self.rule = rule
        self.now = self.since = now
        self.entries = []  # what Redis holds, with tombstones
        self.head = self.born = None
        self.floor = 0  # entries below this number stay hidden, though a retraction made room
        self.promoted = False  # whether another primary wrote the head
        self.slept_at = None  # the head with which it went to sleep; any later entry has woken it
        self.parity = 0  # of the milliseconds in this primary's IDs
        self.past = []  # every entry that this primary has had, over all the channel's lives
        self.edits = {}  # by a message's ID, its newest edit
        # All primaries share these four.
        self.published = []  # the ID of every message and edit ever. Its body is its index here.
        self.withdrawn = set()  # retracted or erased, or a superseded edit, so owed to nobody
        self.removers = {}  # by such an ID, the entry that first took its body out of service
        self.places = {}  # each ID's `past`, and its index there

    def replica(self):
        """A copy that hears of nothing from now on."""
        other = copy(self)
        other.entries, other.past, other.promoted = list(self.entries), list(self.past), True
        other.parity, other.edits = 1 - self.parity, dict(self.edits)
        return other

    def is_asleep(self):
        return self.head is not None and self.head == self.slept_at

    def append(self, record):
        head = self.head or ORIGIN
        odd = (self.now + self.parity) % 2
        ms = self.now + odd if self.head is None else max(self.now - odd, head.ms + self.promoted)
        at = Position(ms + (ms + self.parity) % 2, head.n + 1)
        while at in self.places:  # a primary is kept apart from the one before the last by chance
            at = Position(at.ms + 2, at.n)
        if self.head is None:
            self.born, self.floor = at.ms, 0
        self.head, self.promoted = at, False
        self.entries.append(entry := Entry(at, head, record))
        self.places[at] = self.past, len(self.past)
        self.past.append(entry)
        return at

    def publish(self, *paddings, event_id=None):
        """One message for each padding, in one call."""
        for padding in paddings or [0]:
            self.published.append(self.append(self.next_record(padding, event_id)))
        self.trim()

    def next_record(self, padding, event_id=None):
        body = b"%d%b" % (len(self.published), b" " * padding)
        return records.pack(records.JSON, body, verbatim.labels(None, None, event_id))

    def edit(self, target, padding=0):
        """Returns the edit's ID, or None if the rule shows no such message. The caller trims."""
        if target not in [entry.id for entry in self.messages()]:
            return None
        self.published.append(at := self.append(records.as_edit(self.next_record(padding), target)))
        self.removers.setdefault(target, at)
        if target in self.edits:
            self._bury(self.edits[target].id, at)
        self.edits[target] = self.entries[-1]
        return at

    def newest(self, target):
        """The ID of the entry that holds a message's body."""
        return self.edits[target].id if target in self.edits else target

    def messages(self):
        """Those that the rule shows."""
        return [entry for entry in self._retained() if is_message(entry)]

    def labelled(self, event_id):
        """The ID of the oldest message with this event ID that a subscriber may be given."""
        offered = filter(is_message, self._retained(burst=True))
        return next((e.id for e in offered if verbatim.from_record(e.record).event_id == event_id), None)

    def retract(self, target):
        """Returns whether the message was there, or its edit, which outlasts it."""
        stored = [each for each in self.entries if each.record]
        if not (found := [each.id for each in stored if each.id in (target, self.newest(target))]):
            return False
        if (fitting := self._fitting()) and fitting[0] != stored[0]:
            self.floor = fitting[0].id.n
        at = self.append(records.pack(records.RETRACTION, bytes(target)))
        self.edits.pop(target, None)
        for each in found:
            self._bury(each, at)
        return True

    def _bury(self, at, remover):
        self.withdrawn.add(at)
        self.removers.setdefault(at, remover)
        self.entries = [Entry(at, each.prev) if each.id == at else each for each in self.entries]

    def erase(self):
        if self.head is not None and not self._is_erased():
            erased = [entry.id for entry in self.past[-self.head.n :]]
            self.entries, self.floor = [], 0
            at = self.append(records.pack(records.ERASURE, b""))
            self.withdrawn.update(erased)
            for each in erased:
                self.removers.setdefault(each, at)

    def trim(self):
        if self.rule.keep_messages or self.rule.keep_for or self.rule.keep_bytes:
            self.entries = self._from(self._retained(burst=True)[0])

    def wait(self, ms):
        self.now += ms
        keep_for = self.rule.keep_for
        if self.head and self._is_erased() and self.now > self.head.ms + HEAD_GRACE_MS:
            self.head, self.entries = None, []
        elif self.head and keep_for and self.now > self.head.ms + keep_for:
            self.entries = []
            if self.now > self.head.ms + keep_for + HEAD_GRACE_MS:
                self.head = None

    def flush(self):
        self.now += 2  # a first entry's time may be rounded up
        self.head, self.entries, self.since = None, [], self.now

    def read(self, start, count, ready=None, burst=True):
        """With `ready`, the entry after that many waits for its blob, as `Fetcher.complete` reports it."""
        stretch = self._read(start, count, burst)
        if ready is not None and any(map(is_message, stretch.entries[ready:][:1])):
            stretch.entries, stretch.cut = stretch.entries[:ready], True
        return stretch

    def read_back(self, before, count):
        """A history page: the newest `count` messages before a position."""
        retained = self._retained()
        earlier = [entry for entry in retained if before is None or entry.id < before]
        if any(map(is_message, earlier)):
            return self._newest(earlier, count, len(earlier))
        return self._stretch([], _before(retained[0]) if retained and before is not None else None)

    def notice(self):
        """The newest entry, whatever its age."""
        return bool(self.entries) and self._stretch(self.entries[-1:])

    def _read(self, start, count, burst):
        if isinstance(start, Since):
            later = [entry for entry in self._retained(burst) if entry.id.ms >= start.ms][:count]
            return self._stretch(later and _between(self._from(later[0]), 0, later))
        if isinstance(start, AfterEventId):
            if (found := self.labelled(start.event_id)) is None:
                return self._stretch([])
            return replace(self._read(found, count, burst), start=found)
        if isinstance(start, Oldest):
            return self._newest(self._retained(), max(1, len(self.messages()) - start.nth + 1), count)
        if not isinstance(start, Position):
            return self._newest(self._retained(), start.count, count)
        after = start.in_log()
        if not (after.n or self.head is None or after.ms > self.born):
            after = ORIGIN
        later = [entry for entry in self._retained(burst) if entry.id > after]
        if not later:
            return self._stretch([])
        # What only its age hides is still stored, and a read brings the tombstones among it too.
        young = next(
            each for each in self.entries if each.record and each.id > after and self._is_young(each)
        )
        stored = self.entries if young == later[0] else self._from(later[0])
        return self._stretch(_between(stored, min(after.n, later[0].id.n - 1), later[:count]))

    def _newest(self, entries, wanted, count):
        messages = [entry for entry in entries if is_message(entry)]
        if not (wanted and messages):
            return self._stretch([])
        first = messages[-wanted:][0]
        chosen = _between(self.entries, first.id.n, entries[entries.index(first) :][:count])
        return self._stretch(chosen, _before(first), wanted < len(messages))

    def _stretch(self, entries, start=None, older=False):
        if self.head is None:
            return Stretch(self.now, Position(self.now, 0), self.now, self.since, [])
        entries = [self._as_edited(entry) for entry in entries]
        return Stretch(self.now, self.head, self.born, self.since, entries, start, older)

    def _as_edited(self, entry):
        if not (edit := self.edits.get(entry.id)):
            return entry
        labels = records.unpack(entry.record)[2] + b',"edited":"%b"' % bytes(edit.id)
        return Entry(entry.id, entry.prev, records.pack(records.JSON, records.unpack(edit.record)[1], labels))

    def _from(self, entry):
        """The entries from this one on, and the unbroken run of tombstones that leads up to it."""
        index = self.entries.index(entry)
        while index and not self.entries[index - 1].record:
            index -= 1
        return self.entries[index:]

    def _is_erased(self):
        return self.past[-1].record[:1] == records.ERASURE

    def _is_young(self, entry):
        return entry.id.ms >= self.now - (self.rule.keep_for or self.now)

    def _retained(self, burst=False):
        fitting = {entry.id for entry in self._fitting()}
        since = self.now - self.rule.burst if burst and self.rule.burst else float("inf")
        stored = (entry for entry in self.entries if entry.record and self._is_young(entry))
        return [entry for entry in stored if entry.id in fitting or entry.id.ms >= since]

    def _fitting(self):
        """The entries within keep_messages and keep_bytes. The newest message fits whatever its size."""
        rule, fitting, messages, size = self.rule, [], 0, 0
        for entry in reversed(self.entries):
            size += len(self.past[entry.id.n - self.head.n - 1].record)  # a retracted one's bytes still count
            too_large = rule.keep_bytes and size > rule.keep_bytes and messages
            messages += is_message(entry)
            if too_large or messages > (rule.keep_messages or messages) or entry.id.n < self.floor:
                break
            fitting.append(entry)
        return [entry for entry in reversed(fitting) if entry.record]


def _before(entry):
    return entry.prev if entry.prev.n else Position(entry.id.ms, 0)


def _between(stored, after, entries):
    """`entries`, with the tombstones from number `after` up to the last of them."""
    tombstones = [each for each in stored if not each.record and after < each.id.n < entries[-1].id.n]
    return sorted(entries + tombstones, key=lambda entry: entry.id)
