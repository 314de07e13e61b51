"""A failover takes a channel back to some moment of going to sleep or of waking. Nothing older is lost."""

import asyncio
from copy import copy

import pytest

from tests.support import RedisServer, eventually
from tests.support.sleeping import KEYS, asleep
from tests.system.hibernation.upkeep.stores import slept

from .conftest import GRACE
from .threads import Thread, all_asleep, check_the_end, keep_awake
from .traps import trapping

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

AN_HOUR = 3600  # a grace must be longer than a failover takes


async def detached_replica(stack, folder):
    """A replica that has all that the primary has now, and hears no more."""
    await eventually(lambda: stack.redis.call("EXISTS", KEYS.objects(0)), "the mark of the objects")
    stack.redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    replica = stack.own(RedisServer(folder, flags=["--replicaof", "127.0.0.1", stack.redis.port])).start()
    stack.redis.call("SET", "replicated", folder.name)
    await eventually(lambda: replica.call("INFO", "replication")["master_link_status"] == "up", "the replica")
    await eventually(lambda: replica.call("GET", "replicated") == folder.name.encode(), "the last write")
    replica.call("REPLICAOF", "NO", "ONE")
    return replica


def fail_over(stack, replica):
    stack.redis.kill()
    stack.redis = replica
    for gate in stack.redis_gates:
        gate.target = replica
        gate.cut()


def as_it_is(thread):
    kept = copy(thread)
    kept.shown, kept.removed = dict(thread.shown), set(thread.removed)
    return kept


async def after_the_grace(stack, threads):
    stack.writer.kill()
    stack.writer.command[stack.writer.command.index("--blob-grace") + 1] = str(GRACE)
    stack.writer.start()
    await check_the_end(threads)


async def test_a_failover_while_going_to_sleep(gated, tmp_path):
    """The new primary lacks the listing and the commit, or the commit, or neither."""
    stack, everything = gated(writers=1, grace=AN_HOUR), []
    for step, reply in ("enlist", False), ("commit", False), ("commit", True):
        thread = Thread(stack, "due")
        marks = keep_awake(stack, [thread])
        await thread.fill()
        async with trapping(stack, step, thread.name, reply=reply) as trap:
            stack.redis.call("DEL", *marks)
            await trap.sprung()
            replica = await detached_replica(stack, tmp_path / f"{step}-{reply}")
        await all_asleep([thread])
        fail_over(stack, replica)
        await thread.check()
        await thread.retract()
        everything.append(thread)
    await after_the_grace(stack, everything)


async def test_a_sleep_does_not_hide_what_only_the_new_primary_has(gated, tmp_path):
    """The object has a message that Redis then loses, and the new primary stores another under its number."""
    stack = gated(writers=1, grace=AN_HOUR)
    thread = Thread(stack, "due")
    marks = keep_awake(stack, [thread])
    await thread.fill()
    replica = await detached_replica(stack, tmp_path / "replica")
    await as_it_is(thread).publish()
    async with trapping(stack, "commit", thread.name) as trap:
        stack.redis.call("DEL", *marks)
        await trap.sprung()
        fail_over(stack, replica)
        await thread.publish()
    stack.redis.call("DEL", *marks)
    await after_the_grace(stack, [thread])


async def test_a_failover_brings_a_sleeping_head_back(gated, tmp_path):
    """From before a wake or from the middle of one, whatever the old primary did afterwards."""
    stack = gated(writers=1, grace=AN_HOUR)
    changes = "publish", "edit", "retract", "erase"
    threads = [await Thread(stack, "due").fill() for _ in changes]
    for thread in threads[2:]:
        await thread.retract()  # its large message, whose blob would go at once if it were removed later
    half_awake = await Thread(stack, "due").fill(1010)
    await all_asleep([*threads, half_awake])
    first = [asleep(stack, thread.name) for thread in [*threads, half_awake]]
    async with trapping(stack, "wake", half_awake.name, reply=True, skip=1) as trap:
        publishing = asyncio.create_task(as_it_is(half_awake).publish())
        await trap.sprung()
        with stack.writer.paused():  # or on a slow machine it would give the call up, and go on
            replica = await detached_replica(stack, tmp_path / "replica")
    await publishing
    for thread, change in zip(threads, changes, strict=True):
        await getattr(as_it_is(thread), change)()
    await slept(stack, threads[0].name)  # unless the job has been quicker
    fail_over(stack, replica)
    assert [asleep(stack, thread.name) for thread in [*threads, half_awake]] == first
    for thread in *threads, half_awake:
        await thread.check()
    await half_awake.publish()
    await after_the_grace(stack, [*threads, half_awake])
