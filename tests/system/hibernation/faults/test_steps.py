"""Each step of going to sleep and of waking is held, while another writer changes the channel.

Then the request goes on late, or its reply is lost, or its writer is killed.
"""

import asyncio
from contextlib import contextmanager

import pytest

from tests.support.sleeping import KEYS, asleep, put_to_sleep
from tests.support.stored_objects import plain_objects

from .threads import CHANGES, Thread, all_asleep, check_the_end, keep_awake
from .traps import trapping

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

# By name: whether the reply is held, the writer is killed, and what was held is lost.
ENDINGS = {
    "late request": (False, False, False),
    "lost reply": (True, False, True),
    "killed": (True, True, True),
    "killed, with the request on its way": (False, True, False),
}
SLEEP = {"folder": ("XRANGE", "ZRANGEBYSCORE", "edited", "enlist", "commit"), "s3": ("PUT",)}
# The first call only looks, and the last of the other three puts the channel in place.
WAKE = {"folder": [("wake", n) for n in range(4)], "s3": [("GET", 0)]}
LONG = 1010  # messages, for three steps


@contextmanager
def naming(*what):
    try:
        yield
    except Exception as error:
        error.add_note(f"in the round {what}")
        raise


async def interfere(stack, trap, ending, changes):
    """`changes` has a thread and one of its methods' names for each."""
    _, kills, drops = ENDINGS[ending]
    await trap.sprung()
    held = trap.gate.client
    if kills:
        held.kill()
    for thread, change in changes:
        [thread.writer] = set(stack.writers) - {held}
        await getattr(thread, change)()
    trap.drop() if drops else trap.release()
    if kills:
        stack.redis.call("HSET", KEYS.hibernation(), "lease", 0)  # spares the wait for it to run out
        await asyncio.to_thread(held.start)


def cases(steps):
    return [(kind, step) for kind in steps for step in steps[kind]]


def endings(step, kind):
    """A request that only reads does nothing when its writer is dead."""
    writes = kind == "s3" or step in ("enlist", "commit", ("wake", 1), ("wake", 3))
    return [ending for ending in ENDINGS if writes or "on its way" not in ending]


@pytest.mark.parametrize(("kind", "step"), cases(SLEEP))
async def test_going_to_sleep_loses_nothing(gated, kind, step):
    stack, plans = gated(kind), []
    for ending in endings(step, kind):
        changes = [change for change in CHANGES if change != "export" or ending == "lost reply"]
        threads = [Thread(stack, "due") for _ in changes]
        marks = keep_awake(stack, threads)
        await asyncio.gather(*(thread.fill() for thread in threads))
        plans.append((ending, threads, changes, marks))
    for ending, threads, changes, marks in plans:
        with naming(step, ending):
            async with trapping(stack, step, threads[0].name, reply=ENDINGS[ending][0]) as trap:
                stack.redis.call("DEL", *marks)
                await interfere(stack, trap, ending, zip(threads, changes, strict=True))
            await all_asleep(threads[:1])
            for thread in threads:
                await thread.check()
    await check_the_end([thread for _, threads, *_ in plans for thread in threads])


async def test_text_that_is_replaced_before_the_listing_never_reaches_the_store(gated):
    """If the writer died before the commit, nothing would tell a rebuild that the object is stale."""
    thread = Thread(stack := gated(), "due")
    marks = keep_awake(stack, [thread])
    await thread.fill()
    async with trapping(stack, "commit", thread.name) as commit:
        async with trapping(stack, "enlist", thread.name) as listing:
            stack.redis.call("DEL", *marks)
            await interfere(stack, listing, "late request", [(thread, "edit")])
        await commit.sprung()
        [stored] = plain_objects(stack.place).values()
    assert [text for text in thread.removed if text.encode() in stored] == []


@pytest.mark.parametrize(("kind", "call"), cases(WAKE), ids=str)
async def test_waking_loses_nothing(gated, kind, call):
    stack, threads, (step, skip) = gated(kind), [], call
    for ending in endings(call, kind):
        # A writer takes long to start, so one death meets several changes.
        several = [("export", "publish", "edit", "retract"), ("erase",)]
        for changes in several if ENDINGS[ending][1] else [(each,) for each in CHANGES[:-1]]:
            with naming(step, skip, ending, changes):
                threads.append(thread := await Thread(stack, "told").fill(LONG))
                await put_to_sleep(stack, thread.name)
                async with trapping(stack, step, thread.name, reply=ENDINGS[ending][0], skip=skip) as trap:
                    publishing = asyncio.create_task(thread.publish(stack.writer))
                    await interfere(stack, trap, ending, [(thread, change) for change in changes])
                await publishing
                assert not asleep(stack, thread.name)
                await thread.check()
                if thread.shown:
                    await put_to_sleep(stack, thread.name)
    await check_the_end(threads)
