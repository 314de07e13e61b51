"""What a new config means for the clients of a location. Their requests are not kept, so only keys count."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import astuple

from .location import Location

# These keys shape what a client is sent, and not whether it is served. Any other key may keep clients out.
_FORM_ONLY = re.compile(
    r"(eventsource|ping_message|last)_.*|.*_(template|template_file|ttl|ping_interval|heartbeat|agent)"
    r"|subscriber_.*|(un)?subscribe_(url|headers)|longpoll_multipart_response|upstream_timeout"
    r"|default_type|channel_deleted_message_text|timeout_with_body|channel_info_on_publish"
    r"|client_max_body_size|max_channel_subscribers|max_subscribers_per_channel"  # for new requests only
).fullmatch
_OFF_IS_OPEN = (
    *("host", "when", "authorize_url", "authorize_headers", "publisher_upstream_url"),
    *("publisher_upstream_headers", "subscribe_existing_channels_only", "authorized_channels_only"),
)
_ON_IS_OPEN = ("admin", "websocket_allow_publish", "access_control_allow_credentials")
_LISTS = ("host", "transports", "publisher_transports", "access_control_allow_origin")
_MAXIMA = re.compile(r"max_.*|.*_max_.*").fullmatch
_LITERAL_START = re.compile(r"(?:\\A|\^)((?:[\w/-]|\\\W)*)(?![*?{])").match


def admits_all(new: Location, old: Location) -> bool:
    """Whether `new` serves every client that `old` does, with the same channels and rights."""
    return allows_all(new, old) and _takes_over(new, old)


def allows_all(new: Location, old: Location) -> bool:
    """Whether an edge's location lets in every address that it did before."""
    if new.allow is None or old.allow is None:
        return new.allow is None
    return all(_is_within(each, new.allow) for each in old.allow)


def _takes_over(new: Location, old: Location) -> bool:
    """Like `admits_all`, apart from `allow`, by which each client is judged alone."""
    return type(new) is type(old) and all(
        (was := getattr(old, key)) == (now := getattr(new, key)) or _is_looser(key, was, now)
        for key in old.__struct_fields__
        if key != "allow"
    )


def _is_looser(key: str, was: Any, now: Any) -> bool:
    if _FORM_ONLY(key) or (key in _OFF_IS_OPEN and not now) or (key in _ON_IS_OPEN and now):
        return True
    if key in _LISTS:
        return bool(was and now) and ("*" in now or set(was) <= set(now))
    if _MAXIMA(key):
        return not now or 0 < (was or 0) <= now
    return (key, was, now) == ("role", "subscriber", "pubsub")


def _is_within(network: Any, networks: Sequence[Any]) -> bool:
    return any(network.version == each.version and network.subnet_of(each) for each in networks)


class Lineage:
    """Each location, present or earlier, with its heir. Its clients may stay if the heir's `allow` agrees."""

    def __init__(self, locations: Sequence[Location]) -> None:
        self.heirs = {each: each for each in locations}
        self._locations = locations

    def follow(self, locations: Sequence[Location]) -> None:
        if locations != self._locations:
            heirs = dict(_successors(self._locations, locations))
            kept = {old: heirs[last] for old, last in self.heirs.items() if last in heirs}
            self.heirs, self._locations = kept | {each: each for each in locations}, locations


def _successors(before: Sequence[Location], after: Sequence[Location]) -> Iterator[tuple[Location, Location]]:
    matchers = list(map(_matcher, after))
    above: set[object] = set()  # of the locations that the old one's requests did not match
    for index, old in enumerate(before):
        above.update(map(_matcher, before[index - 1 : index]))
        for new, matcher in zip(after, matchers, strict=True):
            if new.path.pattern == old.path.pattern and _takes_over(new, old):
                yield old, new
                break
            if matcher not in above and _may_share_requests(new, old):
                break  # it is tried first, and may refuse them


def _matcher(location: Location) -> object:
    return location.path.pattern, location.host, location.when


def _may_share_requests(one: Location, other: Location) -> bool:
    ours, theirs = _start(one.path.pattern), _start(other.path.pattern)
    if not (ours.startswith(theirs) or theirs.startswith(ours)):
        return False
    hosts = one.host + other.host
    if one.host and other.host and len(set(hosts)) == len(hosts) and "*" not in "".join(hosts):
        return False
    wanted = dict(one.when)
    return all(wanted.get(variable, text) == text for variable, text in other.when)


@lru_cache(maxsize=4096)
def _start(pattern: str) -> str:
    """What every matching path begins with, as far as is plain to see. A line break ends an exact path."""
    if "|" in pattern or (found := _LITERAL_START(pattern)) is None:
        return ""
    return found[1].replace("\\", "") + "\n" * (pattern[found.end() :] in (r"\Z", "$"))


def reusing(before: Sequence[Location], after: Sequence[Location]) -> tuple[Location, ...]:
    """`after`, with the earlier object for each unchanged location, since formats are cached by identity.

    One that another location now covers is not reused, or its earlier clients would pass for new ones.
    """
    if list(map(astuple, before)) == list(map(astuple, after)):
        return tuple(before)
    same = {new: old for old, new in _successors(before, after) if astuple(old) == astuple(new)}
    return tuple(same.get(each, each) for each in after)
