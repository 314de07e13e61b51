"""The job outlasts a fault that meets it as it records a finished scan."""

import pytest

from tests.support.sleeping import KEYS

from .threads import Thread, all_asleep
from .traps import trapping

pytestmark = pytest.mark.anyio


async def test_a_lost_reply_at_the_end_of_a_scan_does_not_stop_the_job(gated):
    stack = gated(writers=1)
    finished = "\r\nscan\r\n$4\r\nscan\r\n"  # the chore that has ended, and the list of chores
    async with trapping(stack, finished, KEYS.hibernation().decode(), reply=True) as trap:
        await trap.sprung()
        trap.drop()
    await all_asleep([await Thread(stack, "due").fill()])
