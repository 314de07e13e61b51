"""Which channels a subscribing URL names, and where each starts."""

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.request import Request
from tailrace_shared.model import cursors
from tailrace_shared.model.positions import EVERYTHING, MARK, NOW, Last, Start, parse_after
from tailrace_shared.model.problems import Problem

# In lower case. A client that cannot set Last-Event-ID, as most polyfills cannot, adds it to the query.
_HEADER_SPELLINGS = frozenset({"lasteventid", "last-event-id", "last_event_id", "evs_last_event_id"})


def requested(request: Request, limits: Limits) -> dict[str, Start]:
    named, afters, unusual = request.channels(), [], b"last-event-id" in request.headers
    if len(request.target) > len(request.path):
        for key, value in request.query:
            if key == "after":
                afters.append(value)
            elif key != "channel" and key != "token":
                unusual = True
    if not unusual and len(afters) <= len(named) <= 1:  # as most are: at most a channel, and its cursor
        start = cursors.start_in(afters[0], named[0]) if afters and afters[0] else None
        return {named[0]: start or NOW} if named else {}
    header = request.header(b"last-event-id")
    header = header or _header_in_query(request)
    channels = list(dict.fromkeys(named))
    check_count(len(channels), limits)
    # An EventSource reconnects to its first URL, so the header is the newer of the two.
    found = {} if header is None else _from_one(header, channels)
    if header is None or len(found) < len(channels):
        found = _from_query(request, named, afters, channels) | found
    default = Last(request.number("last", 0, limits.last_messages) or 0)
    return {channel: found.get(channel, default) for channel in channels}


def mark_in(request: Request) -> str:
    """What a poll's cursor says of presence."""
    afters = [value for key, value in request.query if key == "after"]
    given = request.header(b"last-event-id") or _header_in_query(request) or "", *afters
    return next((cursor.partition(MARK)[2] for cursor in given if MARK in cursor), "")


def check_count(count: int, limits: Limits) -> None:
    if count > (most := limits.channels_per_connection):
        raise Problem("too_many_channels", f"a connection may have {most} channels, and this makes {count}")


def _header_in_query(request: Request) -> str | None:
    found = None
    for key, value in request.query:
        if value and key.lower() in _HEADER_SPELLINGS:
            found = value  # the last, as a client appends its newest to whatever URL it was given
    return found


def _from_query(
    request: Request, named: list[str], afters: list[str], channels: list[str]
) -> dict[str, Start]:
    if not any(afters):
        return {}
    if len(afters) == len(named):
        pairs = list(zip(named, afters, strict=True))
    elif len(afters) == 1 and (cursors.is_opaque(afters[0]) or not _after_precedes_a_channel(request)):
        return _from_one(afters[0], channels)
    else:
        pairs = _adjacent_pairs(request, named[0] if request.rest else None)
    starts = ((channel, cursors.start_in(after, channel)) for channel, after in pairs if after)
    return {channel: start for channel, start in starts if start is not None}


def _from_one(cursor: str, channels: list[str]) -> dict[str, Start]:
    """One cursor for all of the channels."""
    if cursors.is_opaque(cursor):
        positions = cursors.split(cursor)
        return {each: positions[tag] for each in channels if (tag := cursors.tag(each)) in positions}
    start = parse_after(cursor)
    if len(channels) != 1 and start != EVERYTHING:
        raise Problem(
            "bad_cursor",
            f"an ID is a position in one channel, and {len(channels)} are named; "
            "give channel=NAME&after=ID in pairs",
        )
    return dict.fromkeys(channels, start)


def _after_precedes_a_channel(request: Request) -> bool:
    """Whether the one `after` stands between two channels, and so belongs to the first."""
    keys = ["channel"] * bool(request.rest) + [key for key, _ in request.query if key in ("channel", "after")]
    return 0 < keys.index("after") < len(keys) - 1


def _adjacent_pairs(request: Request, channel: str | None) -> list[tuple[str, str]]:
    pairs = []
    for key, value in request.query:
        if key == "channel":
            channel = value
        elif key == "after":
            if channel is None:
                raise Problem("bad_cursor", "each after must follow its own channel=NAME")
            pairs.append((channel, value))
            channel = None
    return pairs


def with_value(start: Start) -> Start:
    """Where to start in a latest channel. A client with no cursor gets the value."""
    return Last(1) if isinstance(start, Last) and start != EVERYTHING else start
