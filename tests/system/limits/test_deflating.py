"""What compression may cost an edge, and how it is turned off."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import RULES
from tests.support.deflating import OFFER, Wire, flagged, packed, prose
from tests.support.scraping import Scrape, metered, reaches

pytestmark = pytest.mark.anyio


def with_rate(build_stack, rate):
    stack = build_stack(edges=0, config=f'{RULES}[limits]\ndeflate_bytes_per_second = "{rate}"')
    return stack, metered(stack.add_edge)


async def test_off_declines_the_offer(build_stack, channel):
    stack, edge = with_rate(build_stack, "off")
    with Wire(edge, channel) as wire:
        await stack.publish(channel, [prose(1000)])
        assert wire.answer is None and not wire.next().compressed
        wire.send(flagged(packed(b"{}")))
        assert wire.close_code() == 1002


async def test_over_the_rate_messages_go_plain_and_the_metrics_say_so(build_stack, channel):
    stack, edge = with_rate(build_stack, 100)
    with Wire(edge, channel) as one, Wire(edge, channel) as other:
        await stack.publish(channel, [prose(200_000)])
        first = one.next()
        assert first == other.next() and first.compressed
        await stack.publish(channel, [prose(1000)])
        assert (second := one.next()) == other.next() and json.loads(second.wire)["data"] == prose(1000)
        headers = 10 - (10 if len(first.wire) >= 2**16 else 4)
        saved = len(first.payload) - len(first.wire) + headers
        await reaches(edge, 2 * saved, "deflate_saved_bytes_total")
        assert Scrape(edge)("deflate_skipped_total") == 1
        await reaches(edge, 0, "budget_used_bytes")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_an_idle_connection_keeps_no_zlib_state(build_stack, channel):
    stack, crowd = build_stack(fresh=True), 300
    await stack.publish(channel, [prose(5000)])
    command = flagged(packed(prose(4000).encode()))

    def resident_after_more(connections):
        for _ in range(crowd):
            wire = connections.enter_context(Wire(stack.edge, channel, OFFER, last=1))
            wire.send(command)
            assert wire.next().compressed and b"bad_" in wire.next().wire
        status = Path(f"/proc/{stack.edge.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024

    with ExitStack() as connections:
        before = resident_after_more(connections)
        assert resident_after_more(connections) - before < crowd * 5000  # an inflater alone takes 11 KB
