"""What presence and latest channels promise, as a pure function of a run's records."""

from collections import defaultdict
from itertools import pairwise

from .records import LATEST, LISTED, is_stand_in

MENDED_MS = 30_000


def check_rooms(records):
    """Yields the kind, the place and the detail of each violation."""
    rooms, copies = records.rooms, defaultdict(list)
    entries = rooms.channels[LATEST].entries if rooms.channels else []
    for id, text in sorted({(entry.id, entry.text) for entry in entries}):
        copies[text].append(id)
    yield from _check_stored_once(copies, records.faults)
    for member in rooms.members:
        for kind, detail in [*_check_presence(member), *_check_values(member, copies, records.faults)]:
            yield kind, member.name, detail
    for call in rooms.roll_calls:
        yield from check_roll_call(rooms.members, call)
        if call.at > call.calm_from + MENDED_MS:
            yield "slow roll call", "the rooms", f"{call.at - call.calm_from:.0f} ms of calm"


def check_roll_call(members, call):
    here = [
        each
        for each in members
        if each.connects and each.connects[0] <= call.at and (each.left is None or each.left > call.at)
    ]
    for member in here:
        for room in member.rooms:
            count, entries = _truth([each for each in here if room in each.rooms])
            told, listed = _view(member, room, call.at)
            if told != count:
                yield "wrong count", member.name, f"{room} has {count}, not {told}, at {call.at:.0f}"
            if _sees_list(member, room) and sorted(listed or [], key=_sender) != entries:
                yield "wrong list", member.name, f"{room} has {entries}, not {listed}, at {call.at:.0f}"
        if LATEST in member.channels:
            last = next((each for each in reversed(member.values) if each.at <= call.at), None)
            held = last.text if last and last.type == "message" else None
            if held != call.newest:
                yield "stale value", member.name, f"it holds {held}, not {call.newest}, at {call.at:.0f}"


def _sender(entry):
    return entry["sender"]


def _sees_list(member, room):
    return room == LISTED and member.sender is not None


def _truth(members):
    named = {each.sender: {"sender": each.sender, "info": each.info} for each in members if each.sender}
    return len(named) + sum(not each.sender for each in members), sorted(named.values(), key=_sender)


def _applied(listed, event):
    if "joined" not in event:
        return event.get("members")
    return [each for each in listed or [] if each["sender"] not in event["left"]] + event["joined"]


def _view(member, room, by):
    count = listed = None
    for each in member.presence:
        if each.room == room and each.at <= by:
            count, listed = each.event.get("count"), _applied(listed, each.event)
    return count, listed


def _check_presence(member):
    lists = {}
    for each in member.presence:
        event, listed = each.event, lists.get(each.room)
        if event.keys() & {"members", "joined", "left"} and not _sees_list(member, each.room):
            yield "list disclosed", str(event)
        if "joined" in event:
            before, left = set(map(_sender, listed or [])), set(event["left"])
            if listed is None or left - before or (before - left) & set(map(_sender, event["joined"])):
                yield "difference does not fit", f"{event} after {listed}"
        lists[each.room] = _applied(listed, event)


def _check_stored_once(copies, faults):
    """A writer that has not answered yet stores a value again if Redis has lost the first copy."""
    losses = [fault for fault in faults if fault.loses != "nothing"]
    for text, ids in copies.items():
        for first, second in pairwise(ids):
            if not any(fault.start <= second[0] and first[0] <= fault.end for fault in losses):
                yield "stored twice", LATEST, f"{text} as {first} and {second}"


def _check_values(member, copies, faults):
    position = held = (0, 0)  # a stand-in rises although its value may be older, so the two are kept apart
    for seen in member.values:
        if seen.id <= position:
            yield "position went back", f"{seen} after {position}"
        position = seen.id
        if seen.type == "gap":
            held = (0, 0)
            lost = any(fault.loses != "nothing" and fault.start <= seen.at for fault in faults)
            if seen.text != "reset" or not lost:
                yield "needless gap", str(seen)
        elif not (ids := [id for id in copies.get(seen.text, ()) if id == seen.id or is_stand_in(seen.id)]):
            yield "value never stored", str(seen)
        else:
            if ids[-1] <= held:
                yield "value went back", f"{seen} after {held}"
            held = next((id for id in ids if id > held), ids[-1])
