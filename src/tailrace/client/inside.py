"""Calls that look inside a running system: its channels, senders, processes and rules."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

import httpx
import msgspec

from tailrace.client.calls import Call, Query, Servers

T = TypeVar("T")

_ASKING = 8  # seconds for which a writer may wait for the edges


@dataclass(frozen=True, slots=True)
class ListedChannel:
    """`messages` and `last_id` are None if the channel's keys in Redis are damaged."""

    channel: str
    messages: int | None
    last_id: str | None


@dataclass(frozen=True, slots=True)
class ChannelsPage:
    channels: list[ListedChannel]
    cursor: str | None


@dataclass(frozen=True, slots=True)
class ListedSender:
    sender: str
    connections: int


@dataclass(frozen=True, slots=True)
class SendersPage:
    """`incomplete` says what is missing, as when an edge did not answer."""

    senders: list[ListedSender]
    cursor: str | None
    incomplete: str | None = None


@dataclass(frozen=True, slots=True)
class SenderInfo:
    sender: str
    connections: int
    channels: list[str]
    banned: bool
    incomplete: str | None = None


@dataclass(frozen=True, slots=True)
class Latency:
    """In seconds. `counts` has an item for each of `bounds`, and one for what took longer."""

    bounds: list[float]
    counts: list[int]
    sum: float


@dataclass(frozen=True, slots=True)
class ProcessStatus:
    """Under one `id`, `counters` only grow. `started` and `at` are in ms since 1970."""

    id: str
    name: str
    started: int
    at: int
    workers: int
    config: str | None  # None while its workers differ
    connections: int
    counters: dict[str, int]
    latency: Latency | None


@dataclass(frozen=True, slots=True)
class RedisStatus:
    name: str
    used_bytes: int | None  # None if it did not answer
    limit_bytes: int | None


@dataclass(frozen=True, slots=True)
class Status:
    edges: list[ProcessStatus]
    writers: list[ProcessStatus]
    redis: list[RedisStatus]
    incomplete: str | None = None


@dataclass(frozen=True, slots=True)
class NumberedRule:
    number: int
    match: str


@dataclass(frozen=True, slots=True)
class RuleValue:
    key: str
    value: str
    source: str  # "rule", "defaults" or "built-in"


@dataclass(frozen=True, slots=True)
class Explanation:
    """`skipped` has the earlier rules, none of which matches."""

    channel: str
    rule: NumberedRule | None
    skipped: list[NumberedRule]
    values: list[RuleValue]


@dataclass(frozen=True, slots=True)
class Hidden:
    match: str
    messages: int
    deletes_at: datetime


class _Hidden(msgspec.Struct):
    match: str
    messages: int
    deletes_at: int

    def public(self) -> Hidden:
        return Hidden(self.match, self.messages, datetime.fromtimestamp(self.deletes_at / 1000, UTC))


class _AllHidden(msgspec.Struct):
    hidden: list[_Hidden]
    counted_at: int | None

    def public(self) -> list[Hidden] | None:
        return None if self.counted_at is None else [each.public() for each in self.hidden]


def channels(
    servers: Servers, match: str | None = None, *, limit: int = 100, cursor: str | None = None
) -> Call[ChannelsPage]:
    """A page of the stored channels, in no order. It may be empty: only a `cursor` of None is the end."""
    return _get(servers, "channels", [("match", match), ("limit", limit), ("cursor", cursor)], ChannelsPage)


def senders(
    servers: Servers, match: str | None = None, *, limit: int = 100, cursor: str | None = None
) -> Call[SendersPage]:
    """A page of the connected senders, by name."""
    return _get(servers, "senders", [("match", match), ("limit", limit), ("cursor", cursor)], SendersPage)


def sender_info(servers: Servers, sender: str) -> Call[SenderInfo]:
    """A sender's connections and channels on all edges, and whether they are banned."""
    return _get(servers, "senders", [("sender", sender)], SenderInfo)


def status(servers: Servers) -> Call[Status]:
    """Every edge and writer, and the memory of each Redis primary."""
    return _get(servers, "status", [], Status)


def rule(servers: Servers, channel: str) -> Call[Explanation]:
    """A channel's rule on the writer, and where each of its values comes from."""
    return _get(servers, "rules", [("channel", channel)], Explanation)


def hidden(servers: Servers) -> Call[list[Hidden] | None]:
    """The messages that shortened rules will delete. None while they are counted after a change of rules."""
    request = _request(servers, "hidden", [])
    return Call(request, lambda answer: msgspec.json.decode(answer.body, type=_AllHidden).public())


def _get(servers: Servers, route: str, query: Query, kind: type[T]) -> Call[T]:
    return Call(_request(servers, route, query), lambda answer: msgspec.json.decode(answer.body, type=kind))


def _request(servers: Servers, route: str, query: Query) -> httpx.Request:
    request = servers.require_writer().request("GET", route, query)
    servers.allow_silence(request, _ASKING)
    return request
