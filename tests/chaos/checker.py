"""The promise, as a pure function of a run's records. It shares no code with the server."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from .lineage import Lineage
from .module_checker import check_listener
from .records import NOTHING, is_stand_in, same_place
from .room_checker import check_rooms
from .thread_checker import check_threads

# An edge starts a subscription from its feed, which may lag behind Redis. After a calm, a feed with
# subscribers is up to date, and a feed with none is dropped within two seconds.
SETTLED_MS = 3000


class Violation(NamedTuple):
    kind: str
    where: str
    detail: str


def check(records):
    """Every way in which the records break the promise."""
    found = [Violation("surprise", "the run", surprise) for surprise in records.surprises]
    found += [
        Violation("stuck publisher", "the run", f"{calm.unanswered} had no answer at {calm.at:.0f}")
        for calm in records.calms
        if calm.unanswered
    ]
    logs = {}
    for name, channel in records.channels.items():
        log = logs[name] = Lineage(channel, records.faults, records.calms[-1].heads[name])
        problems = [*_check_acks(log, records.keeps_acknowledged), *_check_stored_once(log)]
        found += [Violation(kind, name, detail) for kind, detail in problems]
    for each in records.subscriptions:
        log, calms = logs[each.channel], records.calms
        problems = [*_check_events(each, log, calms), *_check_caught_up(each, calms)]
        found += [Violation(kind, f"{each.subscriber} on {each.channel}", text) for kind, text in problems]
    for each in records.listeners:
        problems = check_listener(each, logs, records.calms)
        found += [Violation(kind, f"{each.subscriber} on {each.channels}", text) for kind, text in problems]
    threads = records.threads
    for name, channel in threads.channels.items():
        log = Lineage(channel, records.faults, threads.calms[-1].heads[name])
        problems = [*_check_acks(log, records.keeps_acknowledged), *_check_stored_once(log)]
        found += [Violation(kind, name, detail) for kind, detail in problems]
    return found + [Violation(*each) for each in [*check_threads(records), *check_rooms(records)]]


def _check_acks(log, keeps_acknowledged):
    for ack in log.channel.acks:
        entry = log.entries.get(id := log.acknowledged(ack))
        if entry is None or entry.text != ack.text:
            yield "false acknowledgement", f"{ack}, but Redis stored {entry}"
        elif not log.survived(id) and (keeps_acknowledged or not log.lost(id)):
            yield "acknowledged and lost", str(ack)


def _check_stored_once(log):
    """A retry may store a message again only if Redis has lost the first copy."""
    copies, firsts = defaultdict(list), {}
    for entry in log.channel.entries:
        if firsts.setdefault(entry.id, entry) != entry:
            yield "ID reused", f"{firsts[entry.id]} and {entry}"
    for id in sorted(log.entries):
        text = log.entries[id].text
        for earlier in copies[text]:
            if log.leads_to(earlier, id) or not (log.lost(earlier) or log.lost(id)):
                yield "stored twice", f"{text} as {earlier} and {id}"
        copies[text].append(id)


def _check_events(subscription, log, calms):
    """Each event must take the subscriber from where it was, along Redis's own links.

    Since all subscribers are held to the same links, they all see one order.
    """
    at, furthest, received = None, NOTHING, set()
    for event in subscription.events:
        if event.id < furthest:
            yield "went back", f"from {furthest} to {event}"
        furthest = max(furthest, event.id)
        if at is None:
            kind = _judge_start(event, subscription, log, calms)
        elif event.type == "subscribed":
            kind = None if at == event.id or at[1] == event.id[1] == 0 else "resumed elsewhere"
        elif event.type == "message":
            kind = "duplicate" if event.id in received else _judge_message(log.place(at) or at, event, log)
        elif event.type == "gap":
            kind = _judge_gap(at, event, log)
        else:
            kind = "surprise"
        if kind:
            yield kind, f"at {at}, received {event}"
        if event.type == "message":
            received.add(event.id)
        # A reconnect does not excuse what happened to an empty channel since the subscriber first saw it.
        if not (at and event.type == "subscribed" and same_place(at, event.id)):
            at = event.id


def _judge_start(event, subscription, log, calms):
    start, last = event.id, subscription.last
    if event.type not in (["subscribed"] if subscription.greeted else ["cursor", "message"]):
        return "bad start"
    if start[1] and start not in log.entries:
        return "bad start"
    if event.type == "message":
        if log.entries[start].text != event.text:
            return "never stored"
        start = log.entries[start].prev
    # Every entry before the start must be gone, or not among the newest `last`.
    passed_over = last is not None and log.followed(start, last, event.at)
    if start[1] and not (passed_over or log.trimmed(start, event.at)):
        return "silent loss"
    settled = [calm for calm in calms if calm.at + SETTLED_MS <= subscription.joined]
    head = settled[-1].heads[subscription.channel] if settled else NOTHING
    limits = [count for count in (last, log.channel.keep_messages) if count is not None]
    if limits and head[1] - start[1] > min(limits) and not log.lost(head, event.at):
        return "early start"
    return None


def _judge_message(at, event, log):
    entry = log.entries.get(event.id)
    if entry is None or entry.text != event.text:
        return "never stored"
    if at[1] == 0 and entry.prev == NOTHING:
        return "silent loss" if log.wiped_between(at[0], event.id[0]) else None
    if entry.prev == at:
        return None
    return "reordered" if log.leads_to(event.id, at) else "silent loss"


def _judge_gap(position, event, log):
    """`at` and `to` are the places that the two positions stand for."""
    at, to = log.place(position) or position, log.place(event.id)
    if to is None or (to[1] and to not in log.entries):
        return "never stored"
    gone = to[1] and log.trimmed(to, event.at, log.channel.burst)
    # The primary that answered may lack what the other had stored, whichever of the two lasts.
    other_branch = log.contested(at, event.at) and not log.leads_to(at, to)
    if event.text == "trimmed":
        # Once a subscriber's position is lost, nobody can tell whether that position was on this branch.
        if not (at[1] == 0 or log.leads_to(at, to) or log.lost(at, event.at) or other_branch):
            return "needless gap"
        if to[1] <= at[1] or not gone or to != event.id:
            return "needless gap"
        return None if event.missed == to[1] - at[1] else "wrong count"
    if event.text != "reset":
        return "unknown reason"
    # No entry can come from the millisecond of a position, or before it. A stand-in may take one more.
    barred = to[0] <= position[0] + is_stand_in(position)
    skips = is_stand_in(position) and barred and log.leads_to(at, to)
    # An edge renews an empty position in silence, perhaps on a primary that lacked the first entry.
    unseen = at[1] == 0 and to[1] and log.contested(log.first_before(to), event.at)
    if to == at or not (log.lost(at, event.at) or other_branch or skips or unseen):
        return "needless gap"
    if is_stand_in(event.id):
        if not (unseen or (to <= position and event.id[0] <= position[0] + 1)):
            return "gap too wide"
    elif to[1] and not (gone or barred or unseen):
        return "gap too wide"
    return None if event.missed is None else "wrong count"


def _check_caught_up(subscription, calms):
    events = subscription.events
    for calm in calms:
        if subscription.joined <= calm.at <= (subscription.left or calm.at):
            count = bisect_right(events, calm.at, key=lambda event: event.at)
            at, head = events[count - 1].id if count else None, calm.heads[subscription.channel]
            if at is None or not same_place(at, head):
                yield "stuck subscriber", f"at {at} when the head was {head}, at {calm.at:.0f}"
