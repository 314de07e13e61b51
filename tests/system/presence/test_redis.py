"""A Redis that loses the rooms, or has no space for them."""

import asyncio

import pytest

from tests.support import WebSocket, eventually, unique
from tests.support.receivers import HOOK_ENV, Receiver, state_when, webhook
from tests.support.rooms import ROOM_RULES, Crowd, member, present
from tests.support.scraping import metered, reaches
from tests.support.topologies import RedisCluster, SentinelGroup

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def hooked(receiver):
    config = ROOM_RULES + webhook("site", receiver.url, "lobby:*") + "occupancy = true\n"
    return {"config": config, "env": HOOK_ENV}


async def hears(receiver, channel, *types):
    def heard():
        return tuple(event["type"] for event in receiver.events() if event["channel"] == channel)

    await eventually(lambda: len(heard()) >= len(types), f"{types} for {channel}")
    assert heard() == types


async def test_rooms_and_webhooks_mend_after_a_flush_and_an_eviction(build_stack, receiver):
    stack = build_stack(edges=2, **hooked(receiver))
    room, emptied, unhooked = unique("lobby"), unique("lobby"), unique("tally")
    here, there = map(WebSocket, stack.edges)
    async with Crowd() as crowd:
        ann, _ = await crowd.add(here, room, member("ann")), await crowd.add(there, room)
        await crowd.add(there, unhooked)
        leaver = await crowd.add(there, emptied)
        await hears(receiver, emptied, "occupied")
        await ann.shows(2, ["ann"])
        await leaver.leave()
        stack.redis.call("FLUSHALL")
        await hears(receiver, emptied, "occupied", "vacated")
        stack.redis.call("DEL", "tailrace:{0}:presence-lists")
        await crowd.add(there, room, member("bob"))
        await ann.shows(3, ["ann", "bob"])
        await crowd.add(here, emptied)
        await hears(receiver, emptied, "occupied", "vacated", "occupied")
        await hears(receiver, room, "occupied")
        await hears(receiver, unhooked)


async def test_another_writer_repeats_the_request_and_tells_of_a_visit_meanwhile(build_stack, receiver):
    stack, first, second = build_stack(**hooked(receiver)), unique("lobby"), unique("lobby")
    receiver.reply = (500, b"")
    await eventually(
        lambda: stack.redis.call("EXISTS", "tailrace:{0}:w:site:occupied"), "the webhook to start"
    )
    async with Crowd() as crowd:
        await crowd.add(WebSocket(stack.edge), first)
        failed = await receiver.next_call(0)
        assert (await receiver.next_call(1)).headers["webhook-id"] == failed.headers["webhook-id"]
        await state_when(stack.writer, lambda found: found["last_error"] == "occupancy: status 500", "why")
        stack.writer.kill()
        visitor = await crowd.add(WebSocket(stack.edge), second, member("ann"))
        await visitor.shows(1, ["ann"])
        await visitor.leave()

        async def is_empty():
            return (await present(stack.edge, second))["count"] == 0

        await eventually(is_empty, "the visitor to go")
        receiver.reply = (204, b"")
        writer = stack.add_writer()
        await hears(receiver, second, "occupied", "vacated")
        await hears(receiver, first, "occupied")
        await state_when(writer, lambda found: found["last_error"] is None, "the error to go")


@pytest.mark.redis_server
async def test_a_failover_to_a_replica_that_is_behind(tmp_path, build_stack, receiver):
    with SentinelGroup(tmp_path, replicas=1, password="shared", sentinel_password="shared") as group:
        options = hooked(receiver) | {"env": HOOK_ENV | {"TAILRACE_REDIS_PASSWORD": "shared"}}
        stack, [replica] = build_stack(redis=group, **options), group.replicas
        ws, room, later = WebSocket(stack.edge), unique("lobby"), unique("lobby")
        async with Crowd() as crowd:
            ann, bob = await crowd.add(ws, room, member("ann")), await crowd.add(ws, room, member("bob"))
            await eventually(lambda: replica.call("HLEN", "tailrace:{0}:presence-members") == 3, "a copy")
            replica.call("CONFIG", "SET", "masterauth", "wrong")
            replica.call("CLIENT", "KILL", "TYPE", "master")
            await bob.leave()
            await crowd.add(ws, room, member("cy"))
            await crowd.add(ws, later)
            await ann.shows(2, ["ann", "cy"])
            await hears(receiver, later, "occupied")
            await asyncio.to_thread(lambda: group.failover(kill=False))
            await eventually(
                lambda: replica.call("HEXISTS", "tailrace:{0}:presence-rooms", later), "a resync"
            )
            await crowd.add(ws, room, member("di"))
            await ann.shows(3, ["ann", "cy", "di"])
            await crowd.add(ws, last := unique("lobby"))
            for channel in last, later, room:
                await hears(receiver, channel, "occupied")


@pytest.mark.redis_server
async def test_a_cluster(tmp_path, build_stack, receiver):
    with RedisCluster(tmp_path) as cluster:
        stack, rooms = build_stack(redis=cluster, **hooked(receiver)), [f"lobby:{n}" for n in range(4)]
        async with Crowd() as crowd:
            views = [await crowd.add(WebSocket(stack.edge), room, member("ann")) for room in rooms]
            for room, view in zip(rooms, views, strict=True):
                await view.shows(1, ["ann"])
                assert (await present(stack.writer, room))["count"] == 1
                await hears(receiver, room, "occupied")


async def test_a_full_redis_takes_no_members_and_subscribing_goes_on(build_stack):
    stack, room, other = build_stack(config=ROOM_RULES, edges=0), unique("lobby"), unique("lobby")
    ws, redis = WebSocket(edge := metered(stack.add_edge)), stack.redis
    async with Crowd() as crowd:
        ann, bob = await crowd.add(ws, room, member("ann")), await crowd.add(ws, room, member("bob"))
        await ann.shows(2, ["ann", "bob"])
        await bob.leave()
        redis.call("SETRANGE", "ballast", 40_000_000, "x")
        redis.call("CONFIG", "SET", "maxmemory", int(redis.call("INFO", "memory")["used_memory"] / 0.85))
        visitor = await crowd.add(ws, other)
        await reaches(edge, 1, "presence_unstored")
        assert not redis.call("HEXISTS", "tailrace:{0}:presence-rooms", other)
        redis.call("CONFIG", "SET", "maxmemory", 30_000_000)
        cy = await crowd.add(ws, room, member("cy"))
        for view in ann, cy:
            await view.shows(1, ["ann"])
        redis.call("CONFIG", "SET", "maxmemory", 0)
        await ann.shows(2, ["ann", "cy"])
        await visitor.shows(1)
