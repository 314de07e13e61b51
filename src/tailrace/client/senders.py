"""Calls to a writer about one sender: bans, revoking tokens, and listing or removing their messages."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx
import msgspec

from tailrace.client.calls import (
    JSON,
    Answer,
    Call,
    Duration,
    Servers,
    duration_text,
    encode_json,
    read_nothing,
)
from tailrace.client.errors import Problem
from tailrace.client.events import Gap, Message, read_event
from tailrace.client.history import LARGEST_PAGE
from tailrace.client.lines import Lines

_LONGEST_SILENCE = 10  # seconds: after so long, a writer that has found nothing sends an empty line
_REVOKING = 1  # second: a writer answers a revocation once the next has begun


@dataclass(frozen=True, slots=True)
class Ban:
    """`sender` may not post or edit in the channels that `match`. `until` is None for a ban without end."""

    sender: str
    match: str
    reason: str | None
    since: datetime
    until: datetime | None


class _Ban(msgspec.Struct):
    sender: str
    match: str
    reason: str | None
    since: int
    until: int | None

    def public(self) -> Ban:
        until = None if self.until is None else datetime.fromtimestamp(self.until / 1000, UTC)
        return Ban(
            self.sender, self.match, self.reason, datetime.fromtimestamp(self.since / 1000, UTC), until
        )


class _Bans(msgspec.Struct):
    bans: list[_Ban]
    cursor: str | None


class _Progress(msgspec.Struct):
    retracted: int


def ban(
    servers: Servers,
    sender: str,
    *,
    match: str | None = None,
    duration: Duration | None = None,
    reason: str | None = None,
) -> Call[None]:
    """Refuse a sender's posts and edits, everywhere or where `match` says, in place of any earlier ban.

    `duration` is seconds, a timedelta or text such as "7d"; without it the ban has no end. The sender is told
    `reason`.
    """
    terms = {"match": match, "for": duration_text("duration", duration), "reason": reason}
    body = encode_json({name: value for name, value in terms.items() if value is not None})
    return Call(servers.require_writer().request("PUT", "bans", _about(sender), JSON, body), read_nothing)


def unban(servers: Servers, sender: str) -> Call[None]:
    """Lift a sender's ban. It is no error if there is none."""
    return Call(servers.require_writer().request("DELETE", "bans", _about(sender)), read_nothing)


def ban_info(servers: Servers, sender: str) -> Call[Ban | None]:
    """A sender's ban, or None."""

    def read(answer: Answer) -> Ban | None:
        if answer.status != httpx.codes.NOT_FOUND:
            return msgspec.json.decode(answer.body, type=_Ban).public()
        problem = msgspec.json.decode(answer.body, type=Problem)
        if problem.detail.startswith("there is no route"):  # an edge, which cannot say who is banned
            raise problem.error()
        return None

    return Call(servers.require_writer().request("GET", "bans", _about(sender)), read, expected="not_found")


def bans(servers: Servers) -> Call[list[Ban]]:
    """Every ban in force, newest first."""
    found: list[Ban] = []

    def page_at(cursor: str | None) -> Call[list[Ban]]:
        query = [("limit", str(LARGEST_PAGE)), ("cursor", cursor)]
        return Call(servers.require_writer().request("GET", "bans", query), read)

    def read(answer: Answer) -> list[Ban] | Call[list[Ban]]:
        page = msgspec.json.decode(answer.body, type=_Bans)
        found.extend(each.public() for each in page.bans)
        return found if page.cursor is None else page_at(page.cursor)

    return page_at(None)


def revoke(servers: Servers, sender: str) -> Call[None]:
    """End a sender's tokens, and the subscriptions that need them. One signed after this returns is good."""
    request = servers.require_writer().request("POST", "revocations", _about(sender))
    servers.allow_silence(request, _REVOKING)
    return Call(request, read_nothing)


def iter_messages(
    servers: Servers, sender: str, *, match: str | None = None, since: Duration | None = None
) -> Lines[Message | Gap]:
    """A sender's messages in the channels that `match`, no older than `since`, such as "1d".

    A `Gap` stands for one whose body is lost. If the list breaks off, `Unavailable` is raised.
    """

    def read(line: bytes) -> Message | Gap | None:
        event = read_event(line.decode())
        return event if isinstance(event, Message | Gap) else None

    return Lines(_search(servers, "GET", "messages", sender, match, since), read)


def retract_all(
    servers: Servers,
    sender: str,
    *,
    match: str | None = None,
    since: Duration | None = None,
    progress: Callable[[int], object] | None = None,
) -> Lines[int]:
    """Retract what `iter_messages` would give, and return how many. `progress` gets the count each second.

    If the work breaks off, `Unavailable` is raised, and another call finishes it.
    """
    return Lines(
        _search(servers, "DELETE", "senders", sender, match, since),
        lambda line: msgspec.json.decode(line, type=_Progress).retracted,
        until_done=True,
        on_result=progress,
    )


def _search(
    servers: Servers, method: str, route: str, sender: str, match: str | None, since: Duration | None
) -> httpx.Request:
    if "" in (match, since):  # left out, they mean everything, which an unset variable must not ask for
        raise ValueError("match and since must not be empty")
    query = [*_about(sender), ("match", match), ("since", duration_text("since", since))]
    request = servers.require_writer().request(method, route, query)
    servers.allow_silence(request, _LONGEST_SILENCE)
    return request


def _about(sender: str) -> list[tuple[str, str]]:
    if sender == "":
        raise ValueError("the sender must not be empty")
    if not isinstance(sender, str):  # as a message's `sender` may be None
        raise ValueError("the sender must be text, and not empty: for a numeric ID, pass str(id)")
    return [("sender", sender)]
