"""Edges that drain, die or hang, with no writer running."""

import asyncio

import pytest

from tests.support import Sse, WebSocket, eventually, unique
from tests.support.rooms import ROOM_RULES, Crowd, member
from tests.support.scraping import metered, reaches

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_a_drain_shows_nobody_leaving_but_those_who_stay_away(build_stack):
    stack, room = build_stack(config=ROOM_RULES, edges=2, writers=0), unique("lobby")
    staying, going = WebSocket(stack.edges[0]), stack.edges[1]
    async with Crowd() as crowd:
        ann = await crowd.add(staying, room, member("ann"))
        movers = [member("bob"), None, None]
        old = [await crowd.add(WebSocket(going), room, each) for each in (*movers, member("cy"))]
        await ann.shows(5, ["ann", "bob", "cy"])
        ann.seen.clear()
        stopped = asyncio.create_task(asyncio.to_thread(going.terminate))
        await eventually(lambda: old[0].events.socket.close_code, "the drain")
        await asyncio.gather(*(crowd.add(staying, room, each) for each in movers))
        await stopped
        await ann.shows(4, ["ann", "bob"])
        assert [name for event in ann.seen for name in event["left"]] == ["cy"]
        assert min(event["count"] for event in ann.seen) == 4


async def test_a_dead_or_hung_edge_loses_its_members_and_one_that_wakes_gets_them_back(build_stack):
    stack, room = build_stack(config=ROOM_RULES, edges=2, writers=0), unique("lobby")
    hung = metered(stack.add_edge)
    async with Crowd() as crowd:
        ann = await crowd.add(WebSocket(stack.edge), room, member("ann"))
        for credential in member("ann"), member("bob"), None:
            await crowd.add(Sse(stack.edges[1]), room, credential)
        cy = await crowd.add(Sse(hung), room, member("cy"))
        await ann.shows(4, ["ann", "bob", "cy"])
        stack.edges[1].kill()
        with hung.paused():
            await ann.shows(1, ["ann"])
        for view in ann, cy:
            await view.shows(2, ["ann", "cy"])
        for name in "presence_resyncs_total", "presence_rooms", "presence_subscribers":
            await reaches(hung, 1, name)
        await reaches(hung, len(cy.seen), "presence_events_total")
