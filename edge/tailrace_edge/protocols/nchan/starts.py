"""Where a subscriber starts: at the ID that its request gives, or else at the location's first message."""

from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.model import nchan_ids
from tailrace_shared.model.positions import EVERYTHING, NOW, Last, Oldest, Since, Start
from tailrace_shared.model.problems import Problem

_LATEST_SECONDS = 9_999_999_999


def starts(located: Located[NchanLocation], channels: int) -> tuple[list[Start], str]:
    """Each channel's start, and the ID that they come from, if any."""
    location = located.location
    for text in _ids(located):
        if isinstance(found := nchan_ids.parse(text, channels), list):
            return [*found], text
        if found is not None:
            # Nchan's own ID has a tag for each mention of a channel.
            if "," in text and text.count(",") >= len(located.channels(location.channel_id_split_delimiter)):
                raise Problem("bad_cursor", "the ID has more tags than the request has channels")
            return [Since(found * 1000) if found else EVERYTHING] * channels, text
    return [_first_message(location)] * channels, ""


def _ids(located: Located[NchanLocation]) -> Iterator[str]:
    """In the order in which Nchan tries them."""
    location, headers = located.location, located.request.headers
    tag = _unquoted(headers[b"if-none-match"]) if b"if-none-match" in headers else ""
    if ":" in tag:
        yield tag
    dated = b"if-modified-since" in headers and not location.subscriber_compound_etag_message_id
    if dated and (seconds := _seconds(headers[b"if-modified-since"][:64])) > 0:
        yield f"{seconds}:{tag}"
    for template in location.subscriber_last_message_id:
        if text := located.fill(template):
            yield text
    if b"etag" in headers:  # how NchanSubscriber.js sends a saved ID
        yield _unquoted(headers[b"etag"])


def _unquoted(etag: bytes) -> str:
    """A proxy may quote a tag, and weaken it."""
    return etag.removeprefix(b"W/").strip(b'"').decode("latin-1")


@lru_cache(maxsize=64)
def _seconds(date: bytes) -> int:
    try:
        parsed = parsedate_tz(date.decode("latin-1"))
        return min(mktime_tz(parsed), _LATEST_SECONDS) if parsed else 0
    except (ValueError, OverflowError):
        return 0


def _first_message(location: NchanLocation) -> Start:
    nth = location.subscriber_first_message
    if nth > 0:
        return EVERYTHING if nth == 1 else Oldest(nth)
    return Last(-nth) if nth else NOW
