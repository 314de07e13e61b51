"""Which channels a request at an Nchan location names."""

import re
from collections.abc import Sequence

from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.config.settings import Settings
from tailrace_shared.http.locations import Located
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import NAME_BYTES, matches
from tailrace_shared.model.problems import Problem, quoted

NO_CHANNEL = "No channel id provided."
_DIGESTED = re.compile(r"~~[\w-]{20}\Z").search


def channel_ids(located: Located[NchanLocation], publishing: bool) -> list[str]:
    """As the application knows them: without their group, in the request's order, and each once."""
    location = located.location
    templates = (publishing and location.publisher_channel_id) or location.channel
    for text in (ids := [located.fill(template) for template in templates]):
        if (size := len(text.encode())) > (most := location.max_channel_id_length):
            raise Problem("forbidden", f"the channel ID is {size} bytes long, and the limit is {most}")
    if (delimiter := location.channel_id_split_delimiter) and delimiter in "".join(ids):
        ids = located.channels(delimiter, templates)
    if not any(ids):
        raise Problem("not_found", NO_CHANNEL)
    return list(dict.fromkeys(filter(None, ids)))


def channels(located: Located[NchanLocation], settings: Settings, publishing: bool) -> list[str]:
    """Their names in the log, where a group is the prefix "GROUP/". `Rules.of` checks the rest of a name."""
    ids, group = channel_ids(located, publishing), located.fill(located.location.channel_group)
    if len(ids) > (most := settings.limits.channels_per_connection):
        raise Problem("forbidden", f"a request may name {most} channels, and this names {len(ids)}")
    if group == "m" or "/" in group:
        raise Problem("forbidden", f"{quoted(group)} cannot be a group")
    names = [f"{group}/{each}" if group else _outside_groups(each, settings.locations) for each in ids]
    return list(map(_storable, names))


def _storable(name: str) -> str:
    """Nchan takes longer IDs than the log does, and `*`. Such a name keeps its start and ends in a digest.

    So does a name that already looks like that, or it could be used to reach the other's channel.
    """
    data = name.encode()
    if len(data) <= NAME_BYTES and "*" not in name and not ("~~" in name and _DIGESTED(name)):
        return name
    end = "~~" + digest(data).decode()
    return data[: NAME_BYTES - len(end)].decode(errors="ignore").replace("*", "_") + end


def _outside_groups(name: str, locations: Sequence[object]) -> str:
    """An ID that would pass for a group's channel gets one more slash in front, which no group has."""
    first, slash, _ = name.lstrip("/").partition("/")
    if slash and any(
        isinstance(each, NchanLocation) and _fits(each.channel_group, first) for each in locations
    ):
        return "/" + name
    return name


def _fits(group: Template, text: str) -> bool:
    return matches("".join([part if isinstance(part, str) else "*" for part in group]), text)
