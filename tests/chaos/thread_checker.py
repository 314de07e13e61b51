"""The promise for threads: edits, removals, bans and the firehose. It shares no code with the server."""

from collections import defaultdict

from .lineage import CLOCK_SLACK_MS, Lineage
from .records import NOTHING

ID_SLACK_MS = 2  # an ID's time is within a millisecond of when its entry was stored


class Thread(Lineage):
    """A lineage that knows which entries took which texts out of service."""

    def __init__(self, channel, faults, head):
        super().__init__(channel, faults, head)
        self.removers = defaultdict(list)  # by an entry's ID
        self._erasures = [entry for entry in self.entries.values() if entry.type == "deleted"]
        for entry in self.entries.values():
            if entry.type != "message":
                for earlier in self.path(entry.prev):
                    is_edit = earlier.type == "edited"
                    if entry.type == "deleted" or entry.target == (earlier.target if is_edit else earlier.id):
                        self.removers[earlier.id].append(entry)
                    if earlier.id == entry.target or earlier.type == "deleted":
                        break

    def path(self, id):
        """The entry `id` and all before it, newest first."""
        while entry := self.entries.get(id):
            yield entry
            id = entry.prev

    def at(self, head):
        """By each message's ID, in order, the entry that holds its text."""
        thread = {}
        for entry in reversed(list(self.path(head))):
            _apply(thread, entry, entry)
        return thread

    def removed(self, id, asked, by):
        """Whether this entry's text was removed before `asked`, on every primary that could have answered."""
        return any(
            each.id[0] + ID_SLACK_MS < asked
            and not self.lost(each.id, by)
            and not self._rivalled(each, asked)
            for each in self.removers[id]
        )

    def _rivalled(self, entry, asked):
        return any(
            fault.two_primaries and fault.start <= entry.id[0] and asked <= fault.end
            for fault, _ in self._losses
        )

    def may_skip(self, entry, by):
        """An edited message keeps its place. Any other entry is owed to nobody once its text is removed."""
        return any(
            each.id[0] <= by + ID_SLACK_MS and not (each.type == "edited" and entry.type == "message")
            for each in self.removers[entry.id]
        )

    def had_lost_change(self, message, head):
        """A reader may have seen the effect of a change that Redis lost before it got that far."""
        changes = self.removers[message] + [
            each for each in self._erasures if self.leads_to(message, each.id)
        ]
        return any(
            not self.leads_to(each.id, head) and (each.id < head or self.lost(each.id)) for each in changes
        )


def _apply(thread, event, text):
    if event.type in ("message", "edited"):
        thread[event.target or event.id] = text
    elif event.type == "retracted":
        thread.pop(event.target, None)
    else:  # after a gap, a reader knows as little as after an erasure
        thread.clear()


def lineages(records):
    heads = records.threads.calms[-1].heads if records.threads.channels else {}
    return {
        name: Thread(each, records.faults, heads[name]) for name, each in records.threads.channels.items()
    }


def check_threads(records):
    """Yields each violation's kind, place and detail."""
    threads, logs = records.threads, lineages(records)
    for calm in threads.calms:
        if calm.unanswered:
            yield "stuck publisher", "the threads", f"{calm.unanswered} had no answer at {calm.at:.0f}"
    for name, log in logs.items():
        truths = [(calm, log.at(calm.heads[name])) for calm in threads.calms]
        for reader in (each for each in threads.readers if each.reads(name)):
            events = events_of(reader, name)
            problems = [*_check_texts(events, log), *_check_texts(_of(reader.passed_over, name), log)]
            if reader.kind != "history":
                problems += _check_order(reader, events, log)
            for calm, truth in truths:
                if reader.whole and reader.joined <= calm.at <= (reader.left or calm.at):
                    problems += _check_thread(reader, events, log, calm.at, calm.heads[name], truth)
            yield from ((kind, f"{reader.name} on {name}", detail) for kind, detail in problems)
        yield from ((kind, name, detail) for kind, detail in _check_bans(records, log))
        for inspection in threads.inspections:
            [head] = [calm.heads[name] for calm in threads.calms if calm.at == inspection.at]
            yield from ((kind, name, detail) for kind, detail in check_inspection(inspection, log, head))


def events_of(reader, channel):
    return _of(reader.events, channel)


def _of(events, channel):
    return [event for event in events if event.channel in (channel, None)]


def _check_texts(events, log):
    for event in events:
        if event.type == "gap":
            trims = event.channel is not None and log.channel.keep_messages is not None
            if not (trims or log.had_loss(event.at)):
                yield "needless gap", str(event)
            continue
        entry, source = log.entries.get(event.id), log.entries.get(event.edited or event.id)
        if entry is None or source is None or (entry.type, entry.target) != (event.type, event.target):
            yield "never stored", str(event)
        elif event.type in ("message", "edited"):
            if source.text != event.text or (event.edited and source.target != event.id):
                yield "never stored", f"{event}, but Redis stored {source}"
            elif log.removed(source.id, event.asked, event.at):
                yield "removed text served", f"{event}, after {log.removers[source.id][0]}"


def _check_order(reader, events, log):
    """Between gaps, each event must follow the one before along Redis's own links."""
    at, received = None, set()
    for event in events:
        if event.type == "gap":
            at = None
            continue
        if event.id in received:
            yield "duplicate", str(event)
        elif at is not None and event.id in log.entries:
            if log.leads_to(event.id, at):
                yield "reordered", f"at {at}, received {event}"
            elif not log.leads_to(at, event.id):
                # An erasure accounts for everything before it, even what Redis has lost.
                if event.type != "deleted" and not (
                    reader.kind == "webhook" and _gap_after(events, event.at)
                ):
                    yield "silent loss", f"at {at}, which Redis lost, received {event}"
            elif skipped := _skipped(log, at, event):
                yield "silent loss", f"{skipped} is between {at} and {event}"
        at = event.id
        received.add(at)


def _gap_after(events, moment):
    """A webhook's gap may come late, from a writer that kept the lost cursor while another had the lease."""
    return any(event.type == "gap" and event.at >= moment for event in events)


def _skipped(log, at, event):
    for entry in log.path(log.entries[event.id].prev):
        if entry.id == at:
            return None
        if not log.may_skip(entry, event.at):
            return entry
    return None


def is_caught_up(events, head):
    """Whether a reader's last word on a thread is its head, or a gap that may cover the head."""
    if not events:
        return head == NOTHING
    last = events[-1]
    return last.at + CLOCK_SLACK_MS >= head[0] if last.type == "gap" else last.id == head


def _check_thread(reader, events, log, moment, head, truth):
    """At a calm, what the reader has made of its events must be the thread. A gap excuses the past."""
    if reader.kind == "webhook" and log.had_loss(moment) and _gap_after(events, moment):
        return
    events = [event for event in events if event.at <= moment]
    if reader.kind != "history" and not is_caught_up(events, head):
        yield "stuck reader", f"at {events[-1:]} when the head was {head}, at {moment:.0f}"
        return
    shown, excused = {}, 0
    for event in events:
        _apply(shown, event, event.text)
        excused = event.at + CLOCK_SLACK_MS if event.type == "gap" else excused
    if reader.kind == "history" and list(shown) != sorted(shown):
        yield "reordered", f"{list(shown)}"
    for message in sorted(shown.keys() | truth.keys()):
        text, entry = shown.get(message), truth.get(message)
        if text == (entry and entry.text) or log.had_lost_change(message, head):
            continue
        if text is None and (entry.id[0] <= excused or _was_trimmed(log, message, reader, events)):
            continue
        yield "another thread", f"at {moment:.0f}, {message} was {text!r} and not {entry and entry.text!r}"


def _was_trimmed(log, message, reader, events):
    """A reader that starts at the oldest entry is told of none that went before."""
    return log.trimmed(message, events[0].at if events else reader.joined)


def _check_bans(records, log):
    bans = {ban.sender: ban for ban in records.threads.bans}
    for entry in log.entries.values():
        ban, stored = bans.get(records.threads.senders.get(entry.text)), entry.id[0]
        if ban and ban.answered + ID_SLACK_MS < stored:
            # Redis may lose a ban like any write. A replaced primary may lack it, and then loses this too.
            may_be_lost = log.had_loss(stored, after=ban.sent)
            if not may_be_lost or (records.keeps_acknowledged and log.survived(entry.id)):
                yield "stored after a ban", f"{entry}, after {ban}"


def check_inspection(inspection, log, head):
    """No removed text may be found. The others must be, or the search proves nothing."""
    place, live = inspection.place, {entry.id: message for message, entry in log.at(head).items()}
    for entry in log.path(head):
        mark = entry.blob if place == "blobs" else entry.text
        if entry.type not in ("message", "edited") or not mark or (place == "snapshot" and entry.blob):
            continue
        if any(log.leads_to(each.id, head) for each in log.removers[entry.id]):
            # A blob that an object refers to stays for that object's grace, which is longer than a run.
            if mark in inspection.found and not (place == "blobs" and log.channel.sleeps):
                yield "removed text kept", f"{entry} is in the {place} at {inspection.at:.0f}"
        elif entry.id in live and mark not in inspection.found:
            message = live[entry.id]
            if not (log.trimmed(message, inspection.at) or log.had_lost_change(message, head)):
                yield "text missing", f"{entry} is not in the {place} at {inspection.at:.0f}"
