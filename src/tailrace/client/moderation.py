"""Retracting a message, and looking at, erasing or locking a channel, as calls."""

from dataclasses import dataclass

import msgspec

from tailrace.client.calls import Call, Servers, header_value, key_or_new, read_nothing


@dataclass(frozen=True, slots=True)
class ChannelInfo:
    """`messages` are those retained, `subscribers` those of all edges. `last_id` is None if never used."""

    channel: str
    messages: int
    last_id: str | None
    subscribers: int | None  # None while Redis is too full to ask the edges


class _Lock(msgspec.Struct):
    locked: bool


def retract(servers: Servers, channel: str, id: str) -> Call[None]:
    """Take one message out of the history, and tell subscribers. Doing so twice is no error.

    Through an edge, the token must be the author's or a moderator's.
    """
    query = [("channel", channel), ("id", id)]
    return Call(servers.either.request("DELETE", "history", query), read_nothing)


def channel_info(servers: Servers, channel: str) -> Call[ChannelInfo]:
    """How many messages and subscribers a channel has, and its last ID."""
    request = servers.require_writer().request("GET", "channels", [("channel", channel)])
    return Call(request, lambda answer: msgspec.json.decode(answer.body, type=ChannelInfo))


def erase(servers: Servers, channel: str, *, key: str | None = None) -> Call[None]:
    """Remove a channel's whole history, and tell subscribers, who stay subscribed.

    A retry, or a later call with the same `key`, spares what was published after the first.
    """
    query, headers = [("channel", channel)], {b"Idempotency-Key": header_value("the key", key_or_new(key))}
    return Call(servers.require_writer().request("DELETE", "channels", query, headers), read_nothing)


def lock(servers: Servers, channel: str) -> Call[None]:
    """Refuse clients' posts and edits in a channel. Reading goes on, and so do a backend's publishes."""
    return Call(servers.require_writer().request("PUT", "locks", [("channel", channel)]), read_nothing)


def is_locked(servers: Servers, channel: str) -> Call[bool]:
    """Whether clients' posts and edits are refused."""
    request = servers.require_writer().request("GET", "locks", [("channel", channel)])
    return Call(request, lambda answer: msgspec.json.decode(answer.body, type=_Lock).locked)


def unlock(servers: Servers, channel: str) -> Call[None]:
    """Take clients' posts and edits again."""
    return Call(servers.require_writer().request("DELETE", "locks", [("channel", channel)]), read_nothing)
