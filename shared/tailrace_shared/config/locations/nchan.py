"""The keys of a location that speaks Nchan's protocol."""

from typing import ClassVar

from tailrace_shared.config.tables import Readers

from .location import Location


class NchanLocation(Location, frozen=True, kw_only=True, eq=False):
    protocol = "nchan"
    READERS: ClassVar[Readers] = {**Location.READERS}
