"""What can still be repaired is not deleted."""

import shutil

import pytest

from tailrace_shared.blobs.object_names import new_object_name
from tailrace_shared.blobs.store import Unreachable
from tests.support import RULES, eventually, unique
from tests.support.sleeping import KEYS, asleep, waker_of

from .stores import files_of, flags, large, slept, unmounted

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CONFIG = f'{RULES}[limits]\nundo_seconds = 0\nburst_seconds = 0\n[[channels]]\nmatch = "aging:*"\n'


@pytest.fixture
def stack(watch, hasty):
    return watch(hasty)


async def parked(stack):
    """A sleeping channel whose one message is large, and the list that its blob is on."""
    await stack.publish(channel := unique("all"), [large(channel)])
    await slept(stack, channel)
    key = KEYS.parked(KEYS.partition(channel.encode()))
    await eventually(lambda: channel.encode() in b"".join(stack.redis.call("HVALS", key)), "the parking")
    return channel, key


async def finished(stack, chore):
    """Wait for a whole run of one of the sweep's chores."""
    for _ in range(2):
        last = stack.redis.call("HGET", KEYS.sweep(), chore)
        await eventually(lambda last=last: stack.redis.call("HGET", KEYS.sweep(), chore) != last, chore)


async def test_an_evicted_state_leaves_its_object_and_blobs_for_a_rebuild(stack, terminal):
    channel, _ = await parked(stack)
    stack.redis.call("DEL", KEYS.of(channel.encode()).state)
    await eventually(lambda: "tailrace rebuild" in stack.writer.log, "the warning")
    await finished(stack, "parked")
    await stack.publish(witness := unique("all"), [large(witness)])
    await stack.erase(witness)
    await eventually(lambda: not stack.place.holding(f"<{witness}>"), "unused blobs to go")
    terminal.run("rebuild", *flags(stack.redis, stack.place.path))
    assert await stack.stored(channel) == [large(channel)]


async def test_a_snapshot_whose_object_is_deleted_is_rebuilt_from_the_newer_one(stack, terminal):
    await stack.publish(channel := unique("all"), [0])
    [old] = await slept(stack, channel)
    snapshot = stack.redis.call("GET", key := KEYS.of(channel.encode()).state)
    await stack.publish(channel, [1])
    [new] = await slept(stack, channel)
    await eventually(lambda: len(files_of(stack.place.path, channel)) == 1, "the old object to go")
    stack.redis.call("SET", key, snapshot)
    await finished(stack, "objects")
    assert not stack.redis.call("HGET", KEYS.retired(KEYS.partition(channel.encode())), new.object)
    assert asleep(stack, channel) == old
    terminal.run("rebuild", *flags(stack.redis, stack.place.path))
    assert await stack.stored(channel) == [0, 1]


async def test_an_evicted_list_of_parked_blobs_makes_no_orphans(stack):
    channel, key = await parked(stack)
    witness = stack.place.orphan_beside(min(stack.place.holding(f"<{channel}>")))
    await eventually(lambda: witness not in stack.place.paths(), "an orphan to go")
    await finished(stack, "orphans")
    stack.redis.call("DEL", key)
    await finished(stack, "orphans")
    assert await stack.stored(channel) == [large(channel)]


async def test_the_sweep_leaves_a_damaged_object_to_be_restored(stack):
    await stack.publish(channel := unique("aging"), range(5))
    [field] = await slept(stack, channel)
    file = next(each for each in files_of(stack.place.path, channel) if each.name.endswith(field.object))
    file.write_bytes((whole := file.read_bytes())[:-1])
    stack.config_path.write_text(f"{CONFIG}keep_messages = 3\n")
    await eventually(lambda: "tailrace trim" in stack.writer.log or asleep(stack, channel) != field, "a try")
    assert asleep(stack, channel) == field
    (restored := file.with_name("restored")).write_bytes(whole)
    restored.rename(file)
    await eventually(lambda: asleep(stack, channel) != field, "the next sweep")
    assert await stack.stored(channel) == [2, 3, 4]


async def test_a_partitions_first_sleep_does_not_take_the_wrong_store(build_stack, tmp_path):
    store, first, second = tmp_path / "blobs", "all:a", "all:b"
    assert KEYS.partition(first.encode()) != KEYS.partition(second.encode())
    stack = build_stack(edges=0, flags=["--blobs", store])
    for channel in first, second:
        await stack.publish(channel, [0])
    await slept(stack, first)
    with unmounted(store), pytest.raises(Unreachable):
        async with waker_of(stack) as waker:
            await waker.sleeper.sleep([second.encode()], now=True)
    assert await stack.stored(second) == [0]


async def test_a_rebuild_does_not_retire_another_installations_object(build_stack, tmp_path, terminal):
    store, channel = tmp_path / "blobs", "all:a"
    stack, key = build_stack(edges=0, flags=["--blobs", store]), KEYS.retired(KEYS.partition(b"all:a"))
    for installation in "theirs", "ours":
        await stack.publish(channel, [installation])
        [field] = await slept(stack, channel)
        stack.writer.kill()
        stack.redis.call("FLUSHALL")
        stack.writer.restart()
    file = next(each for each in files_of(store, channel) if each.name.endswith(field.object))
    twin = shutil.copy(file, file.with_suffix("." + new_object_name(field.object[:10])))
    terminal.run("rebuild", *flags(stack.redis, store))
    assert await stack.stored(channel) == ["ours"]
    retired = {name.decode() for name in stack.redis.call("HKEYS", key)}
    assert retired == {field.object, twin.suffix[1:]} - {asleep(stack, channel).object}


async def test_an_edit_that_outlived_its_message_and_an_eviction_is_retracted_in_its_sleep(stack):
    """A state that is made anew from the stream takes the channel for younger than that message."""
    [id] = await stack.publish(channel := unique("keep3"), [0])

    def is_later():
        return stack.redis.call("TIME") > (int(id.partition("-")[0]) // 1000 + 1, 0)

    await eventually(is_later, "a later ID")
    await stack.publish(channel, [1])
    await stack.publish(channel, [2])
    await stack.edit(channel, id, "its edit stays")
    await stack.publish(channel, [3, 4])
    stack.redis.call("DEL", KEYS.of(channel.encode()).state)
    await stack.edit(channel, (await stack.history(channel, server=stack.writer))["messages"][-1]["id"], 5)
    await slept(stack, channel)
    await stack.retract(channel, id)
