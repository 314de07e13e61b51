"""A request at an edge's location, as the edge passes it to the writer's /v1/publish, in MessagePack."""

from typing import Literal

from msgspec import Struct

from tailrace_shared.config.limits import ENVELOPE_BYTES, Limits
from tailrace_shared.config.locations.location import Location
from tailrace_shared.model.names import NAME_BYTES
from tailrace_shared.model.verbatim import Verbatim

HEADER = b"tailrace-location"  # marks such a request


class Relayed(Struct):
    action: Literal["publish", "describe", "delete"]
    location: tuple[str, ...]
    channels: list[str]
    address: str  # the client's
    message: Verbatim | None = None


def envelope_bytes(limits: Limits) -> int:
    """The most that all but the message's body can take."""
    return limits.header_bytes + ENVELOPE_BYTES + limits.channels_per_connection * (NAME_BYTES + 3)


def name_of(location: Location) -> tuple[str, ...]:
    """It stays the same while servers restart with configs in which the location has moved."""
    conditions = [f"{each.source}.{each.name}={text}" for each, text in location.when]
    return location.protocol, location.path.pattern, *location.host, *conditions
