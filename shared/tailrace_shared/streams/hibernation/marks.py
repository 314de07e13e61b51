"""When a channel is due to sleep, and the marks by which edges keep a subscribed one awake.

A channel sleeps at most three slacks late: two because marks lag, and one until the next scan.
"""

from collections.abc import Mapping

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.sweep import FIELDS_A_CALL
from tailrace_shared.streams.scripts import load_script

_MARK = load_script("hibernation/mark")


def slack_of(hibernate_after: int) -> int:
    """In ms. An edge notices a subscriber within this time, and renews its mark as often."""
    return max(1000, hibernate_after // 40)


def waits_of(hibernate_after: int) -> tuple[int, int]:
    """For how many ms a channel must have been without an entry, and without a mark."""
    slack = slack_of(hibernate_after)
    return hibernate_after + slack, hibernate_after + 2 * slack


async def mark_subscribed(log: Log, group: int, channels: Mapping[bytes, int]) -> None:
    """Each of the group's channels comes with its `hibernate_after`."""
    names = list(channels)
    for at in range(0, len(names), FIELDS_A_CALL):
        some = names[at : at + FIELDS_A_CALL]
        keys = [key for name in some for key in (log.keys.of(name).stream, log.keys.mark(name))]
        await log.primary(group).run(_MARK, keys, [waits_of(channels[name])[1] for name in some])
