"""A rule changes, or an export runs, in the middle of going to sleep or of waking."""

import asyncio
from itertools import count

import pytest

from tests.support import eventually
from tests.support.sleeping import KEYS, asleep, put_to_sleep

from .threads import Thread, all_asleep, keep_awake
from .traps import trapping

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

SLEEPS = 'hibernate_after = "1s"\n'
BEFORE = {"lengthened": SLEEPS + 'keep_for = "1h"', "shortened": SLEEPS, "sleepless": SLEEPS}
AFTER = {"lengthened": SLEEPS, "shortened": SLEEPS + "keep_messages = 2", "sleepless": ""}


def rules(kinds):
    return "".join(f'[[channels]]\nmatch = "{k}:*"\nsubscribe = "anyone"\n{v}\n' for k, v in kinds.items())


async def roll_out(stack, kinds):
    """Restart the servers, and wait for the sweep that follows."""
    stack.config_path.write_text(rules(kinds))
    swept = stack.writer.log.count("swept the channels")
    for server in stack.writer, stack.edge:
        await asyncio.to_thread(server.restart)
    await eventually(lambda: stack.writer.log.count("swept the channels") > swept, "a sweep", 60)


@pytest.mark.parametrize("step", ["commit", "wake"])
async def test_a_step_that_was_made_under_the_old_rules_arrives_after_the_sweep(gated, step):
    stack = gated(writers=1, grace=3600, config=rules(BEFORE))
    await eventually(lambda: "swept the channels" in stack.writer.log, "the first sweep")
    threads = lengthened, shortened, _ = [Thread(stack, kind) for kind in BEFORE]
    marks = keep_awake(stack, threads)
    for thread in threads:
        await thread.fill()
    if step == "wake":
        stack.redis.call("DEL", *marks)
        await all_asleep(threads)
    async with trapping(stack, step, lengthened.name, skip=step == "wake") as trap:
        stack.redis.call("DEL", *marks)
        if step == "wake":  # its writer dies with it
            waking = asyncio.create_task(stack.post(lengthened.name, json=0))
            waking.add_done_callback(asyncio.Task.exception)
        await trap.sprung()
        await roll_out(stack, AFTER)
    await all_asleep([lengthened, shortened])
    assert stack.redis.call("PTTL", KEYS.of(lengthened.name.encode()).state) == -1
    assert await shortened.history(stack.edge) == (shortened.expected()[-2:], False)
    await roll_out(stack, AFTER | {"shortened": SLEEPS})  # within the time to undo
    for thread in threads:
        await thread.check()
        await thread.publish()
        await thread.check_replay()
        assert stack.redis.call("PTTL", KEYS.of(thread.name.encode()).stream) == -1


@pytest.mark.parametrize("change", ["sleep", "wake"])
async def test_an_export_is_whole_whichever_of_its_requests_the_change_precedes(gated, change):
    stack = gated(writers=1, grace=3600)
    gate = stack.gate(stack.redis)
    for skip in count():
        thread = await Thread(stack, "told").fill(1200)
        texts = set(thread.shown.values())
        if change == "wake":
            await put_to_sleep(stack, thread.name)
        async with trapping(stack, "", thread.name, skip=skip) as trap:
            exporting = asyncio.create_task(asyncio.to_thread(thread.exported, gate.url))
            await eventually(lambda: trap.gate or exporting.done(), "the export")  # noqa: B023
            if not trap.gate:
                break
            await (thread.publish() if change == "wake" else put_to_sleep(stack, thread.name))
            assert bool(asleep(stack, thread.name)) == (change == "sleep")
        done, found = await exporting
        assert done.returncode == 0, done.stderr
        assert texts <= found <= set(thread.shown.values()), f"before request {skip}"
    assert skip > 1
