"""The events that a subscriber or a history page can hold, and reading them from their JSON."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from decimal import Decimal
from typing import Any, TypeVar

import msgspec


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """Something that happened on `channel`. `id` is a position to resume that channel from."""

    channel: str
    id: str
    json: str = field(default="", repr=False, compare=False)
    """The event as the server sent it, with every digit of every number."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Subscribed(Event):
    """Delivery starts after `id`; `head` is the channel's newest position. Comes again on each reconnect."""

    head: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Message(Event):
    """A published message. `data` is its JSON value, its text as `str`, or its bytes as `bytes`.

    If it has been edited, `data` is the newest body, and `edited` is the ID of that edit.
    """

    data: Any
    event: str | None = None
    sender: str | None = None
    info: Any = None
    content_type: str | None = None
    event_type: str | None = None
    event_id: str | None = None
    edited: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Edited(Event):
    """The message whose ID is `target` now has the body `data`. It is not a `Message`, as it adds none."""

    target: str
    data: Any


@dataclass(frozen=True, kw_only=True, slots=True)
class Gap(Event):
    """Messages are, or may be, missing here. `missed` is None where their number cannot be known.

    Only in the firehose, `channel` and `id` are None if any channel may have lost some.
    """

    channel: str | None  # type: ignore[assignment]
    id: str | None  # type: ignore[assignment]
    reason: str
    missed: int | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Retracted(Event):
    """The message whose ID is `target` was taken back."""

    target: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Deleted(Event):
    """The channel's history was erased. The subscription goes on."""


@dataclass(frozen=True, kw_only=True, slots=True)
class _Unplaced(Event):
    """It is not stored and has no position, so only a program that asks for it gets one."""

    id: None = field(default=None, repr=False)  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True, slots=True)
class Signal(_Unplaced):
    """A passing notice, such as "typing". It may be lost. `data` is as in a `Message`."""

    event: str
    data: Any = None
    sender: str | None = None
    info: Any = None


@dataclass(frozen=True, slots=True)
class Member:
    sender: str
    info: Any = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Presence(_Unplaced):
    """Who is subscribed now: the whole state, even where `json` is a difference.

    `members` are up to 100, earliest first, or None if the rule or the token allows only the count.
    """

    count: int
    members: tuple[Member, ...] | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Occupied(_Unplaced):
    """The channel has got its first subscriber. Only a webhook with `occupancy = true` is told."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Vacated(_Unplaced):
    """The channel's last subscriber has left. Only a webhook with `occupancy = true` is told."""


def _integer(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # Python refuses over 4,300 digits, and one such message must not end a subscription
        return Decimal(digits)


decode_json = json.JSONDecoder(parse_int=_integer).decode
_TYPES = {
    kind.__name__.lower(): (kind, {each.name for each in fields(kind)} - {"json"})
    for kind in (Subscribed, Message, Edited, Gap, Retracted, Deleted, Signal, Occupied, Vacated)
}


def read_event(text: str) -> Event | str:
    """The event in `text`, or only its type's name if it is not read here. ValueError if it is no event."""
    try:
        found = decode_json(text)
        if found["type"] not in _TYPES:
            return str(found["type"])
        kind, known = _TYPES[found["type"]]
        if "data" in known and found.get("encoding") == "base64":
            found["data"] = base64.b64decode(found["data"])
        return kind(json=text, **{name: value for name, value in found.items() if name in known})
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("not an event") from error


E = TypeVar("E", bound=Event)


def read_as(kind: type[E], raw: bytes | msgspec.Raw) -> E:
    event = read_event(bytes(raw).decode())
    if not isinstance(event, kind):
        raise ValueError(f"not a {kind.__name__}")
    return event


def read_known(raws: Iterable[msgspec.Raw]) -> list[Event]:
    """Leaves out the types that a later server may add."""
    return [event for raw in raws if isinstance(event := read_event(bytes(raw).decode()), Event)]
