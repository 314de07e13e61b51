"""The keys of a location that speaks the push stream module's protocol."""

from typing import ClassVar

from tailrace_shared.config import values
from tailrace_shared.config.tables import Readers

from .location import Location


class PushStreamLocation(Location, frozen=True, kw_only=True, eq=False):
    protocol = "push-stream"
    READERS: ClassVar[Readers] = {
        **Location.READERS,
        "role": values.one_of("subscriber", "publisher", "pubsub", "statistics"),
    }
