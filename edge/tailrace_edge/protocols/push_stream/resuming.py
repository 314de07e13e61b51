"""Where a request asks to start in its channels."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct
from werkzeug.http import parse_date

from tailrace_edge.follow.watermarks import OVERLAP_MS, Mark
from tailrace_edge.protocols.services import Services
from tailrace_edge.sessions.session import Want
from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.config.locations.templates import Variable
from tailrace_shared.http.locations import Located
from tailrace_shared.model import events
from tailrace_shared.model.names import check_label
from tailrace_shared.model.positions import NOW, AfterEventId, Last, Position, Since, Start
from tailrace_shared.telemetry import metrics

from . import tags

_TIME_HEADER = (Variable("header", "if-modified-since"),)
_LAST_SECOND = 10**11 - 2  # any later date is as good, and might not be spelled
_CLIENT_ARGUMENTS = re.compile(rb"[?&]tag=[^&]*&time=[^&]*&eventid=")
_CACHE_BUSTER = re.compile(rb"[?&]_=[0-9]")
_CROSSING = events.gap(b'""', Position(0, 0), Position(0, 0), b"reset")  # in no channel, at no place


class Asked(Struct, frozen=True, gc=False):
    """What a request says of its position."""

    place: tags.Place | None  # one that we handed out
    second: int | None
    tag: str
    event_id: str
    servers: int  # `Watermarks.servers` when the request came

    def is_outdated(self, services: Services) -> bool:
        """Whether the servers have changed since `starts` judged the mark, so the client must ask again."""
        return isinstance(self.place, Mark) and self.servers != services.watermarks.servers()

    def count_gaps(self) -> tuple[events.Event, ...]:
        """The gap that is owed for a mark of other servers. The caller tells it."""
        if not isinstance(self.place, Mark) or self.place.servers == self.servers:
            return ()
        metrics.GAPS.add(1, "reset")
        return (_CROSSING,)

    def first_mark(self, ms: int, services: Services) -> Mark:
        """A client's clock may be fast, and a position in the future would lose what comes before then."""
        hub = services.registry.hub
        now = int(hub.clock() * 1000 + hub.fan_out.skew)
        return Mark(min(ms, now), self.servers or services.watermarks.servers())

    def starts(self, backtracks: Mapping[str, int]) -> dict[str, Start]:
        """Our own position outranks `.bN`, which a client may keep in its URL for ever."""
        if isinstance(place := self.place, Mark):
            back = 0 if place.servers == self.servers else OVERLAP_MS
            return dict.fromkeys(backtracks, Since(max(0, place.ms - back)))
        if place is not None:
            one_of_several = isinstance(place, Position) and len(backtracks) > 1  # the client added a channel
            return dict.fromkeys(backtracks, Since(place.ms) if one_of_several else place)
        start: Start = NOW
        if self.second is not None:
            start = Since(self.second * 1000)
        elif self.event_id:
            start = AfterEventId(check_label(self.event_id, "event ID"))
        return {name: Last(count) if count else start for name, count in backtracks.items()}


def asked(located: Located[PushStreamLocation], servers: int) -> Asked:
    location = located.location
    time = located.fill(location.last_received_message_time)
    tag = located.fill(location.last_received_message_tag)
    event_id = located.fill(location.last_event_id)
    # An EventSource that reconnects by itself repeats its first URL, so its header is the newer.
    place = tags.place_of_event_id(located.request.header(b"last-event-id") or event_id)
    if (second := _second(time) if time else None) is not None:
        place = place or tags.place(second, tag)
        if not tag and _has_arguments(location) and _hides_tags(location):
            second += 1  # as the module does, since this client would get the same second for ever
    return Asked(place, second, tag, event_id, servers)


def earliest(wants: Sequence[Want]) -> int:
    """A time, in ms, before which the client wants nothing in any channel."""
    return min([start.ms if isinstance(start, Since) else 0 for _, _, start in wants])


def is_pushstream_js(located: Located[PushStreamLocation]) -> bool:
    target = located.request.target
    return b"eventid=" in target and bool(_CLIENT_ARGUMENTS.search(target) and _CACHE_BUSTER.search(target))


def takes_bookmarks(located: Located[PushStreamLocation]) -> bool:
    """Whether the client is pushstream.js, and will echo the time and tag of a message that it ignores."""
    location = located.location
    return (
        is_pushstream_js(located)
        and b"if-modified-since" not in located.request.headers
        and _has_arguments(location)
        and _shows_position(location.message_template)
    )


def _shows_position(template: str) -> bool:
    has_keys = "<script" in template.lower() or ('"time"' in template and '"tag"' in template)
    return has_keys and all(token in template for token in ("~id~", "~time~", "~tag~"))


def _has_arguments(location: PushStreamLocation) -> bool:
    return location.last_received_message_time != _TIME_HEADER


def _hides_tags(location: PushStreamLocation) -> bool:
    return "~time~" in location.message_template and "~tag~" not in location.message_template


def _second(text: str) -> int | None:
    """Whatever is not a date is no position: pushstream.js begins with "null"."""
    try:
        date = parse_date(text) or parse_date(text.replace("+", " "))
    except OverflowError:
        return None
    return None if date is None else min(max(0, int(date.timestamp())), _LAST_SECOND)
