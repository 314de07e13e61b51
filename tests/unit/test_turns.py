"""Small work does not wait for large: checked by the order in which things are done, never by a clock."""

import asyncio
import select
from contextlib import ExitStack

import pytest

from tailrace_edge.follow.schedule import ReadQueue
from tailrace_edge.hub.feed import Feed
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.admission import AdmissionQueue
from tailrace_shared.http.response import Response
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.read.turns import Turns
from tests.support import RawHttp, eventually, route, unique

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("where", ["another channel", "the same channel"])
async def test_a_small_page_overtakes_large_ones(stack, channel, where):
    *_, last_large = await stack.publish(channel, ["x" * 1_000_000] * 4)
    small = channel if where == "the same channel" else unique()
    await stack.publish(small, range(5))
    with ExitStack() as connections:
        crowd = [connections.enter_context(RawHttp(stack.edge)) for _ in range(101)]
        bystander = crowd.pop()
        for limit, http in enumerate(crowd, 10):  # requests that are alike would share a read
            http.send(http.request("GET", route("history", channel, before=last_large, limit=limit)))
        crowd[0].read_until(b"200")
        bystander.send(bystander.request("GET", route("history", small, limit=5)))
        assert [message["data"] for message in bystander.response().json()["messages"]] == [*range(5)]
        answered, _, _ = select.select([http.socket for http in crowd], [], [], 0)
        assert len(answered) < 80


async def test_turns_go_round_the_channels():
    turns, order = Turns(1, 60), []

    async def take(channel):
        async with turns.take(channel):
            order.append(channel)
            await asyncio.sleep(0)

    await asyncio.gather(*map(take, [b"crowded"] * 10 + [b"quiet"]))
    assert order.index(b"quiet") == 1


def test_new_messages_are_read_first_and_starve_nobody():
    due, feeds = ReadQueue(), [Feed(str(n), b"%d" % n, b'"%d"' % n, Rule("*")) for n in range(1000)]
    for feed in feeds[500:]:
        feed.position, feed.stale = Position(1, 1), True
    for feed in feeds:
        due.add(feed)
    assert due.take(200, only_live=False) == feeds[500:700] + feeds[:20]
    assert due.take(200, only_live=True) == feeds[700:900]


async def test_the_admission_queue_lets_in_a_few_at_a_time_and_nobody_who_left():
    entered, seen = [], set()
    admission = AdmissionQueue(lambda: seen.add(len(entered)))
    waiting = [admission.enter(lambda n=n: entered.append(n) or Response(200), 100) for n in range(7)]
    waiting[2].abandon()
    running = asyncio.create_task(admission.run())
    await eventually(lambda: 6 in seen, "all to be let in")
    running.cancel()
    assert (entered, seen) == ([0, 1, 3, 4, 5, 6], {2, 4, 6})
