"""Which channels are asleep, and in which objects. No list has them, so this scans Redis."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable

from tailrace_shared.blobs.objects import Objects
from tailrace_shared.model.asleep import Asleep
from tailrace_shared.model.hibernation.header import Header
from tailrace_shared.model.positions import parse_position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .sweep import FIELDS_A_CALL, REST, scan_channels

_STATES = load_script("retention/states")


class Names:
    """A set of objects' names, at 4 bytes each.

    With ten million in it, about two strangers in a million pass for members; another process takes others.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, name: str) -> None:
        bucket, rest = self._place(name)
        bucket += rest

    def __contains__(self, name: str) -> bool:
        bucket, rest = self._place(name)
        return rest in bucket

    def _place(self, name: str) -> tuple[bytearray, bytes]:
        rest, bucket = divmod(hash(name) % 2**44, 4096)  # Python salts the hash in each process
        return self._buckets[bucket], rest.to_bytes(4)


async def states_of(log: Log, names: Iterable[bytes]) -> dict[bytes, bytes]:
    """A channel with no state has an empty one."""
    states: dict[bytes, bytes] = {}
    for group, some in log.grouped(names, bytes).items():
        keys = [log.keys.of(name).state for name in some]
        states.update(zip(some, await log.primary(group).run(_STATES, keys, ()), strict=True))
    return states


async def asleep_of(log: Log, names: Iterable[bytes]) -> dict[bytes, Asleep]:
    """Those of the channels that are asleep."""
    found = {}
    for name, state in (await states_of(log, names)).items():
        try:
            if asleep := Asleep.of(state):
                found[name] = asleep
        except ValueError:
            continue  # a damaged state, which the sweep reports
    return found


async def is_outlived(objects: Objects, state: bytes, header: Header) -> bool:
    """Whether a state names an object that is gone, and `header` is a later one's, as after a restore."""
    try:
        (head, born), (later, same) = (each.decode().split()[:2] for each in (state, header.state))
        if not (asleep := Asleep.of(state)) or born != same or parse_position(later) < parse_position(head):
            return False
    except (ValueError, Problem):
        return False  # a damaged state, which the sweep reports
    return await objects.get(header.channel, asleep.object, 0, 1) is None


async def sleepers(log: Log, rest: int = REST) -> AsyncIterator[dict[bytes, Asleep]]:
    """Every sleeping channel, some at a time. One may come twice."""
    async for names in scan_channels(log, FIELDS_A_CALL, rest):
        yield await asleep_of(log, names)
