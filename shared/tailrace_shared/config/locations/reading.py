"""Reading and checking the `[[locations]]` tables."""

from collections.abc import Iterator

from msgspec.structs import astuple

from tailrace_shared.config import values
from tailrace_shared.config.tables import read_table
from tailrace_shared.model.problems import SetupError

from .location import CHANNEL, Location
from .nchan import NchanLocation
from .push_stream import PushStreamLocation
from .templates import Variable

MOST_LOCATIONS = 1000  # a request is tried against each in turn
_KINDS = {kind.protocol: kind for kind in (NchanLocation, PushStreamLocation)}
_PROTOCOL = {"protocol": values.one_of(*_KINDS)}


def read_locations(tables: object) -> tuple[Location, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise SetupError("each location must start with the line [[locations]]")
    if len(tables) > MOST_LOCATIONS:
        raise SetupError(f"it has {len(tables)} locations, and the limit is {MOST_LOCATIONS}")
    return tuple(_location(table, f"location {number}") for number, table in enumerate(tables, 1))


def _location(table: dict[str, object], where: str) -> Location:
    named = {key: value for key, value in table.items() if key.lower() == "protocol"}
    if not named:
        raise SetupError(f'{where} has no protocol; add protocol = "nchan" or protocol = "push-stream"')
    kind = _KINDS[read_table(named, _PROTOCOL, where)["protocol"]]
    fields = read_table(table, {**kind.READERS, **_PROTOCOL}, where)
    del fields["protocol"]
    if ("path" in fields) == ("path_regex" in fields):
        raise SetupError(f'{where} needs either path or path_regex, such as path = "/sub/{{channel}}"')
    if "role" not in fields:
        raise SetupError(f'{where} has no role; add a line such as role = "subscriber"')
    fields.setdefault("path", fields.pop("path_regex", None))
    try:
        location = kind(**fields)
    except ValueError as error:  # keys that do not go together
        raise SetupError(f"{where}: {error}") from None
    _check_groups(location, where)
    return location


def _check_groups(location: Location, where: str) -> None:
    groups = {*location.path.groupindex, *map(str, range(location.path.groups + 1))}
    for variable in _variables(astuple(location)):
        if variable.source == "path" and variable.name not in groups:
            raise SetupError(f"{where} uses {{path.{variable.name}}}, and its path_regex has no such group")
    names_channels = location.role != "statistics"  # which may also be asked for all channels
    if names_channels and CHANNEL in _variables(location.channel) and "channel" not in groups:
        raise SetupError(
            f'{where} names no channel; end its path in {{channel}}, or add a key like channel = "{{arg.id}}"'
        )


def _variables(value: object) -> Iterator[Variable]:
    if isinstance(value, Variable):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _variables(each)
