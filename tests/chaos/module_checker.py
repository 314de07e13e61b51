"""The promise, for clients of Nchan and the push stream module. It shares no code with the server.

A message is known by its text, and a gap names neither its channel nor where it leads. A retry after a loss
stores a text twice, so a listener has a set of places in each channel, of which one must explain what comes.
"""

from .records import NOTHING

_ID_LEAD_MS = 2  # an ID may be this far ahead of the clock
_OVERLAP_MS = 40_000  # how far a time goes back when it meets other servers


class _Track:
    """One listener in one channel. A place is the furthest entry received, or None before the first."""

    def __init__(self, listener, log):
        self._listener, self._log = listener, log
        self._places = {(None, NOTHING)}  # each with the latest entry since a resume by time
        self._since = None  # the time that was last resumed from
        self._crossed = False  # whether that resume met other servers
        self._replayed = 0  # when one last did: even a poll may repeat what was stored until then
        self.told = False  # of a gap that can have been in this channel, since its last message
        self.counts = []  # what those gaps said was missed

    def resume(self, event):
        self._crossed = event.crossed and self._log.may_have_changed_servers(event.at)
        self._since = event.number - _OVERLAP_MS * self._crossed
        self._replayed = event.at if self._crossed else self._replayed
        self._places = {(at, NOTHING) for at, _ in self._places}

    def has_cause(self, by):
        """Whether a gap in this channel would be warranted by that time."""
        log, since = self._log, self._since
        if self._crossed:
            return True
        if since is not None and (log.reopened(since, by) or log.trimmed_from(since, by)):
            return True
        return any(self._has_cause(at, by) for at, _ in self._places)

    def _has_cause(self, at, by):
        log = self._log
        if at is None:
            return log.had_loss(by) or log.trimmed_after(NOTHING, by)
        return log.lost(at, by) or log.contested(at, by) or log.trimmed_after(at, by)

    def take(self, entries, by):
        """Go on to whichever of these copies fits. Returns what is wrong if none does."""
        steps = [(self._step(*place, entry, by), place[0]) for place in self._places for entry in entries]
        right = {place for (fault, place), _ in steps if not fault}
        moved = any(place[0] != before for (fault, place), before in steps if not (fault and right))
        self._places = right or {place for (_, place), _ in steps}
        if moved:
            self.told, self.counts = False, []
        return None if right else min(fault for (fault, _), _ in steps)

    def _step(self, at, latest, entry, by):
        id, log = entry.id, self._log
        if at is not None and log.leads_to(id, at):
            repeats = self._listener.repeats or id[0] <= self._replayed
            near = repeats and self._since is not None and id[0] >= self._since
            return None if near and id > latest else "duplicate", (at, id)
        if id <= latest:
            return "went back", (id, id)
        return self._judge(at, entry.prev, by), (id, id)

    def is_at(self, head, by):
        return any(not self._judge(at, head, by) for at, _ in self._places)

    def _judge(self, at, to, by):
        """What is wrong with being taken from `at` to `to` without a message."""
        listener, log = self._listener, self._log
        if at == to or (at is None and self._precedes_start(to, by)):
            return None
        forked = at is not None and not log.leads_to(at, to)
        if forked and not (log.lost(at, by) or log.contested(at, by)):
            return "silent loss"
        skips = to != NOTHING and not log.leads_to(to, at)
        if listener.by_time and not (skips or log.reopened(at[0], by)):
            return None  # it has had all that Redis still holds, and a time cannot show that it has had more
        # After a reset, nothing can come from the millisecond of the position, or before it.
        barred = (forked and to[0] <= at[0] + 1) or log.contested(to, by)
        if listener.hears_gaps and not self.told:
            return "silent loss"
        if skips and not (barred or log.trimmed(to, by, log.channel.burst)):
            return "gap too wide" if listener.hears_gaps else "silent loss"
        if at and self.counts and None not in self.counts and not log.had_loss(by, after=at[0]):
            # A gap that carries no position is told again after a reconnect.
            return None if max(self.counts) <= to[1] - at[1] <= sum(self.counts) else "wrong count"
        return None

    def _precedes_start(self, id, by):
        """Whether the entry was gone, or not among the newest `last`, when the listener got a position."""
        log, last = self._log, self._listener.last
        by = min(by, self._listener.placed or by) + _ID_LEAD_MS
        return id == NOTHING or log.trimmed(id, by) or (last is not None and log.followed(id, last, by))


def check_listener(listener, logs, calms):
    """Yields the kind and the detail of each violation."""
    tracks = {name: _Track(listener, logs[name]) for name in listener.channels}
    due = [calm for calm in calms if listener.joined <= calm.at <= (listener.left or calm.at)]
    gap, last, warranted = None, -1, False
    for index, event in enumerate(listener.events):
        while due and due[0].at < event.at:
            yield from _check_caught_up(tracks, due.pop(0))
        if event.type == "resumed":
            for track in tracks.values():
                track.resume(event)
            continue
        if event.type == "gap":
            gap, last, warranted = event, index + event.among, False
        elif kind := _take_message(event, tracks, logs):
            yield kind, str(event)
        if index <= last:  # a poll's gap may be before, among or after the messages of its answer
            warranted |= _tell(gap, tracks)
            if index == last and not warranted:
                yield "needless gap", str(gap)
    for calm in due:
        yield from _check_caught_up(tracks, calm)


def _take_message(event, tracks, logs):
    for name in tracks.keys() & {event.channel} if event.channel else tracks:
        entries = [
            entry
            for entry in logs[name].copies.get(event.text, ())
            if event.number in (None, entry.id[1]) and entry.id[0] <= event.at + _ID_LEAD_MS
        ]
        if entries:
            return tracks[name].take(entries, event.at)
    return "never stored"


def _tell(gap, tracks):
    """Returns whether the gap is warranted here."""
    caused = [track for track in tracks.values() if track.has_cause(gap.at)]
    for track in caused:
        track.told = True
        track.counts.append(gap.number if len(tracks) == 1 and not gap.among else None)
    return bool(caused)


def _check_caught_up(tracks, calm):
    for name, track in tracks.items():
        if not track.is_at(calm.heads[name], calm.at):
            yield "stuck subscriber", f"short of {calm.heads[name]} in {name}, at {calm.at:.0f}"
