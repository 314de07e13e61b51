"""Retracting a message, and looking at or erasing a channel, as calls to a writer."""

from dataclasses import dataclass

import msgspec

from tailrace.client.calls import Answer, Call, Servers, header_value, key_or_new


@dataclass(frozen=True, slots=True)
class ChannelInfo:
    """`messages` are those retained, `subscribers` those of all edges. `last_id` is None if never used."""

    channel: str
    messages: int
    last_id: str | None
    subscribers: int | None  # None while Redis is too full to ask the edges


def retract(servers: Servers, channel: str, id: str) -> Call[None]:
    """Take one message out of the history, and tell subscribers. Doing so twice is no error."""
    query = [("channel", channel), ("id", id)]
    return Call(servers.require_writer().request("DELETE", "history", query), _read_nothing)


def channel_info(servers: Servers, channel: str) -> Call[ChannelInfo]:
    """How many messages and subscribers a channel has, and its last ID."""
    request = servers.require_writer().request("GET", "channels", [("channel", channel)])
    return Call(request, lambda answer: msgspec.json.decode(answer.body, type=ChannelInfo))


def erase(servers: Servers, channel: str, *, key: str | None = None) -> Call[None]:
    """Remove a channel's whole history, and tell subscribers, who stay subscribed.

    A retry, or a later call with the same `key`, spares what was published after the first.
    """
    query, headers = [("channel", channel)], {b"Idempotency-Key": header_value("the key", key_or_new(key))}
    return Call(servers.require_writer().request("DELETE", "channels", query, headers), _read_nothing)


def _read_nothing(answer: Answer) -> None:
    if answer.body:  # some other server's 200 must not pass for a deletion
        raise ValueError("expected no body")
