"""Who is in a room: what subscribers are told on every transport, and who may know."""

import asyncio
import json
import time

import pytest

from tests.support import TRANSPORTS, Sse, WebSocket, eventually, unique
from tests.support.iframes import Iframe
from tests.support.moderating import fresh_token, revoke, someone
from tests.support.rooms import ROOM_RULES, Crowd, member, present
from tests.support.tokens import token
from tests.support.transports import route

pytestmark = pytest.mark.anyio


@pytest.fixture
def stack(watch, shared_stack):
    """An edge on each lane."""
    stack = shared_stack(config=ROOM_RULES)
    if len(stack.edges) == 1:
        stack.add_edge("--no-fast-lane")
    return watch(stack)


async def poll(edge, *channels, **query):
    response = await edge.request("GET", "/v1/poll", params={"channel": channels, **query})
    assert response.status_code == 200, response.text
    return response.json()


async def renew(view, credential):
    replies = len(view.others)
    await view.events.socket.send(json.dumps({"op": "token", "ref": 1, "token": credential}))
    await eventually(lambda: len(view.others) > replies, "the reply")


@pytest.mark.slow
async def test_every_transport_gets_the_whole_state_and_then_changes(stack):
    room, began = unique("club"), time.monotonic()
    async with Crowd() as crowd:
        kinds = [kind(edge) for edge in stack.edges for kind in TRANSPORTS]
        views = [await crowd.add(kind, room, member("ann", info={"name": "Ånn </script>"})) for kind in kinds]
        for view in views:
            await view.shows(1, ["ann"])  # eight tabs are one member
            ann = {"sender": "ann", "info": {"name": "Ånn </script>"}}
            assert view.seen[0] == {"type": "presence", "channel": room, "count": 1, "members": [ann]}
        bob = await crowd.add(WebSocket(stack.edge), room, member('b","info":b'))
        for view in views:
            await view.shows(2, ["ann", 'b","info":b'])
        [id] = await stack.publish(room, ["hi"])
        await bob.leave()
        for view in views:
            await view.shows(1, ["ann"])
            assert [event.id for event in view.others if event.type == "message"] == [id]
            assert len(view.seen) == 3 <= time.monotonic() - began + 1
        assert views[0].seen[-1] == {
            "type": "presence", "channel": room, "count": 1, "joined": [], "left": ['b","info":b'],
        }  # fmt: skip
        assert views[1].events.cursor == id


async def test_only_a_token_that_covers_the_channel_is_listed_and_sees_the_list(stack):
    room, tally, ws = unique("lobby"), unique("tally"), WebSocket(stack.edge)
    elsewhere = token(sub="eve", subscribe=["other:*"], info={"secret": 1})
    async with Crowd() as crowd:
        credentials = None, None, elsewhere, elsewhere, token(sub="fay", subscribe=["*"], key="x" * 32)
        outsiders = [await crowd.add(kind(stack.edges[1]), room, each) for kind, each in zip(
            [*TRANSPORTS, Sse], credentials, strict=True
        )]  # fmt: skip
        ann, counted = await crowd.add(ws, room, member("ann")), await crowd.add(ws, tally, member("ann"))
        await ann.shows(5, ["ann"])
        await counted.shows(1)
        for view in outsiders:
            await view.shows(5)
        assert {tuple(event) for view in (*outsiders, counted) for event in view.seen} == {
            ("type", "channel", "count")
        }
        listed = {"channel": room, "count": 5, "members": [{"sender": "ann"}]}
        assert await present(stack.writer, room) == await present(stack.edge, room, member("bob")) == listed
        for credential in None, elsewhere:
            assert await present(stack.edge, room, credential) == {"channel": room, "count": 5}
        assert await present(stack.writer, tally) == {"channel": tally, "count": 1}


async def test_the_route_refuses_as_history_does(stack):
    club = unique("club")
    for server, target, authorized, code in [
        (stack.edge, route("presence", club), True, "unauthorized"),
        (stack.edges[1], route("presence", club, token=token(subscribe=["x"])), True, "forbidden"),
        (stack.writer, route("presence", club), False, "unauthorized"),
        (stack.edge, route("presence", unique("open")), True, "not_found"),
        (stack.writer, route("presence", "unruled"), True, "no_rule"),
        (stack.edge, route("presence"), True, "bad_channel"),
    ]:
        assert (await server.request("GET", target, authorized=authorized)).json()["code"] == code
    assert await present(stack.writer, club) == {"channel": club, "count": 0, "members": []}


@pytest.mark.slow
async def test_the_list_follows_tokens_as_they_are_renewed_expire_and_are_revoked(stack):
    room, ws, banished = unique("lobby"), WebSocket(stack.edge), someone()
    async with Crowd() as crowd:
        ann, late = await crowd.add(ws, room, member("ann")), await crowd.add(ws, room, token(sub="bob"))
        brief = await crowd.add(ws, room, member("cy"))
        revoked = await crowd.add(Sse(stack.edges[1]), room, fresh_token(banished, subscribe=[room]))
        await ann.shows(4, sorted(["ann", "cy", banished]))
        await late.shows(4)
        await renew(late, member("bob", info=1))
        await late.shows(4, sorted(["ann", "bob", "cy", banished]))
        while "ok" not in [
            event.type for event in brief.others
        ]:  # on a busy machine it can expire on its way
            await renew(brief, member("cy", expires_in=3))
        await renew(late, member("bob", info=2))
        await revoke(stack, banished)
        await ann.shows(4, ["ann", "bob"])
        assert ann.members[-1] == {"sender": "bob", "info": 2}
        await brief.shows(4)
        await revoked.shows(4)


async def test_a_list_is_the_first_hundred(stack):
    room, ws = unique("club"), WebSocket(stack.edge)
    async with Crowd() as crowd:
        first = await crowd.add(ws, room, member("first"))
        await first.shows(1, ["first"])
        for number in range(104):
            await crowd.add(ws, room, member(f"m{number:03}"))
        await first.shows(105, ["first", *(f"m{number:03}" for number in range(99))])
        assert (await present(stack.writer, room))["members"] == first.members


async def test_a_poll_is_told_what_its_cursor_lacks_and_otherwise_waits(stack):
    rooms, plain = [unique("lobby"), unique("lobby")], unique("open")
    query, told = {"token": member("ann")}, []
    answer = await poll(stack.edge, *rooms, plain, **query)
    while len(told) < 2:
        answer = await poll(stack.edge, *rooms, plain, after=answer["cursor"], **query)
        told += answer["events"]
    assert sorted(event["channel"] for event in told) == sorted(rooms)
    for edge in stack.edges:
        answer = await poll(edge, *rooms, plain, after=answer["cursor"], timeout=1.5, **query)
        assert answer["events"] == []
    async with Crowd() as crowd:  # between two polls
        await (await crowd.add(WebSocket(stack.edge), rooms[1], member("bob"))).shows(2, ["ann", "bob"])
        [event] = (await poll(stack.edge, *rooms, plain, after=answer["cursor"], **query))["events"]
        assert (event["channel"], event["members"]) == (rooms[1], [{"sender": "ann"}, {"sender": "bob"}])
    assert "~" not in (await poll(stack.edge, plain))["cursor"]


async def test_a_marked_cursor_works_wherever_a_cursor_does(stack):
    room = unique("lobby")
    position, _, mark = (cursor := (await poll(stack.edge, room))["cursor"]).partition("~")
    ids = await stack.publish(room, [1])
    assert mark and [each["id"] for each in (await stack.history(room, after=cursor))["messages"]] == ids
    async with Sse(stack.edge).subscribe(room, headers={"Last-Event-ID": cursor}) as events:
        assert (await events.next()).id == ids[0]
    for after in position, f"{position}~junk", f"{position}~1.{'9' * 12}.{'9' * 12}":
        assert (await poll(stack.edge, room, after=after))["events"][-1]["type"] in ("message", "presence")
    [event] = (await poll(stack.edge, room, after=ids[0]))["events"]  # with no mark, it is told in the end
    assert event["type"] == "presence"


async def test_an_anonymous_poller_that_never_waits_is_counted_on_any_edge(stack):
    room = unique("tally")
    cursor, turn = (await poll(stack.edge, room))["cursor"], 0

    async def is_told():
        nonlocal cursor, turn
        answer = await poll(stack.edges[(turn := turn + 1) % 2], room, after=cursor, timeout=0)
        cursor = answer["cursor"]
        await asyncio.sleep(0.1)
        return answer["events"] == [{"type": "presence", "channel": room, "count": 1}]

    await eventually(is_told, "presence")


async def test_a_list_that_is_longer_than_a_document_does_not_reload_an_iframe(stack):
    room, senders = unique("lobby"), [f"u{n:02}" for n in range(20)]
    info = {"a": "<" * 5000}  # an iframe escapes each, so few members make a long list
    async with Crowd() as crowd:
        views = [await crowd.add(WebSocket(stack.edge), room, member(each, info=info)) for each in senders]
        await views[0].shows(20, senders)
        frame = await crowd.add(Iframe(stack.edge), room, member("u00", info=info))  # which changes nothing
        await frame.shows(20, senders)
        await crowd.add(WebSocket(stack.edge), room, member("w"))
        await frame.shows(21, [*senders, "w"])
        [size] = frame.events.sizes
        assert size > 512 * 1024
