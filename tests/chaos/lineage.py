"""What became of one channel's entries: which follows which, and when each was lost or trimmed.

Entries form a forest. A Redis that loses its newest writes starts a branch, and one that loses all, a tree.
"""

from bisect import bisect_right
from collections import defaultdict

from .records import NOTHING, is_stand_in, same_place

# An edge applies keep_for by its estimate of Redis's clock, and IDs are rounded down.
CLOCK_SLACK_MS = 50


class Lineage:
    def __init__(self, channel, faults, head):
        self.channel, self.head = channel, head
        self.entries = {entry.id: entry for entry in channel.entries}
        self._ids = sorted(self.entries)
        self._numbered, children = defaultdict(list), defaultdict(list)
        self.copies = defaultdict(list)  # the entries that hold each text
        for id in self._ids:
            self.copies[self.entries[id].text].append(self.entries[id])
            self._numbered[id[1]].append(id)
            children[self.entries[id].prev].append(id)
        # In a depth-first order an entry's descendants come right after it, so ancestry is a range check.
        order, stack = [], [id for id in self._ids if self.entries[id].prev not in self.entries]
        while stack:
            order.append(stack.pop())
            stack += children[order[-1]]
        sizes = {}
        for id in reversed(order):
            sizes[id] = 1 + sum(sizes[child] for child in children[id])
        self._spans = {id: range(place, place + sizes[id]) for place, id in enumerate(order)}
        self._redis_faults = [fault.start for fault in faults if fault.kind.startswith("Redis")]
        self._losses = [(fault, self._first_after(fault.end)) for fault in faults if fault.loses != "nothing"]

    def acknowledged(self, ack):
        """The ID that an answer stands for."""
        ids = [ack.id] if ack.id else [entry.id for entry in self.copies.get(ack.text, ())]
        return max(ids, key=self.survived, default=None)

    def place(self, position):
        """The entry that a stand-in stands for, or None if there is none. Any other position is itself."""
        if not is_stand_in(position):
            return position
        candidates = self._numbered.get(position[1] // 10**6 % 10**12, ())
        return next((id for id in candidates if same_place(position, id)), None)

    def contested(self, position, by):
        """Whether the position dates from a time with two primaries, so that one of them never knew it."""
        return any(
            fault.two_primaries and fault.start <= min(position[0], by) and position[0] <= fault.end
            for fault, _ in self._losses
        )

    def _first_after(self, moment):
        index = bisect_right(self._ids, (moment, float("inf")))
        return self._ids[index] if index < len(self._ids) else self.head

    def leads_to(self, earlier, later):
        """Whether `earlier` is the entry `later`, or one of those before it."""
        spans = self._spans
        return earlier in spans and later in spans and spans[later].start in spans[earlier]

    def first_before(self, id):
        """The first entry of the channel's life that `id` belongs to."""
        return next((first for first in self._numbered[1] if self.leads_to(first, id)), id)

    def survived(self, id):
        return self.leads_to(id, self.head)

    def lost(self, position, by=float("inf")):
        """Whether a fault that had begun by that time took this very position from Redis."""
        if position[1] == 0 and not any(position[0] < opened <= by for opened in self.channel.openings):
            return False  # an empty position is good for as long as its partition's record lasts
        return any(
            fault.start <= by and position[0] <= fault.end and not self.leads_to(position, successor)
            for fault, successor in self._losses
        )

    def had_loss(self, by, after=0):
        return any(fault.start <= by and after <= fault.end for fault, _ in self._losses)

    def may_have_changed_servers(self, by):
        return any(start <= by for start in self._redis_faults)

    def reopened(self, after, by):
        """Whether the partition was lost, and begun anew, between these times."""
        return self.had_loss(by) and any(after < opened <= by for opened in self.channel.openings)

    def trimmed_after(self, id, by):
        """Whether a subscriber could no longer read the entry that follows this one."""
        following = [each for each in self._numbered.get(id[1] + 1, ()) if self.entries[each].prev == id]
        return any(each[0] <= by and self.trimmed(each, by, self.channel.burst) for each in following)

    def trimmed_from(self, ms, by):
        """Likewise for the first entry from that time on."""
        first = self._first_after(ms - 1)
        return ms <= first[0] <= by and self.trimmed(first, by, self.channel.burst)

    def wiped_between(self, start, end):
        """Whether an entry was stored after `start`, and wiped with everything else before `end`."""
        first = self._first_after(start)
        return first != NOTHING and any(
            fault.loses == "all" and start < first[0] < fault.start and fault.end < end
            for fault, _ in self._losses
        )

    def followed(self, id, count, by):
        """Whether `count` entries had been stored after this one by that time."""
        candidates = self._numbered.get(id[1] + count, ())
        return any(later[0] <= by and self.leads_to(id, later) for later in candidates)

    def trimmed(self, id, by, burst=0):
        """Whether retention, or a trim from outside, had removed this entry by that time."""
        channel, (ms, n) = self.channel, id
        if channel.keep_for is not None and ms + channel.keep_for <= by + CLOCK_SLACK_MS:
            return True
        in_burst = burst and by + CLOCK_SLACK_MS < ms + burst
        if (
            channel.keep_messages is not None
            and not in_burst
            and self.followed(id, channel.keep_messages, by)
        ):
            return True
        return any(trim.start <= by and ms <= trim.end and n <= trim.n for trim in channel.trims)
