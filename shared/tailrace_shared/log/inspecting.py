"""What the primaries say about themselves."""

from .line import Line, parse_info
from .store import Store


def primaries(store: Store) -> list[Line]:
    """A line to each primary that holds a partition."""
    store.require_open()
    return list({store.topology.primary(group): store.line(group) for group in store.groups()}.values())


async def memory_of_primaries(store: Store) -> list[tuple[int, int]]:
    """Each one's bytes used, and its `maxmemory` or 0."""
    reports = [parse_info(await line.call(b"INFO", b"memory")) for line in primaries(store)]
    return [(int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))) for info in reports]
