"""The store is slow, absent, full or corrupt. Only what is damaged is lost."""

import asyncio
import resource
import secrets

import pytest

from tailrace_shared.model.hibernation.header import unpack_header
from tests.support import Sse, eventually, problem, route
from tests.support.proxies import canned
from tests.support.sleeping import KEYS, asleep, put_to_sleep
from tests.support.stored_objects import object_paths
from tests.system.hibernation.upkeep.stores import slept

from .threads import Thread, check_the_end
from .traps import trapping

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CANNOT_SLEEP = "channels cannot go to sleep for now"


async def sleeper(stack, length=8):
    """The writer fetches an object to park its blobs, which must not be taken for a test's own fetch."""
    thread = await Thread(stack, "due").fill(length)
    await slept(stack, thread.name)
    await eventually(
        lambda: thread.name.encode() in b" ".join(stack.redis.call("HVALS", KEYS.parked(0))), "the parking"
    )
    return thread


async def test_a_slow_store_delays_only_those_who_need_its_answer(gated):
    stack = gated("s3", writers=1)
    read, woken, other = [await sleeper(stack) for _ in range(3)]
    with stack.store_gates[0].stalled(), stack.store_gates[0].admitting_nobody():
        publishing = asyncio.create_task(woken.publish())
        await stack.publish("told:awake", [1])
        assert await stack.stored("told:awake") == [1]
        async with trapping(stack, "GET", read.name, reply=True) as trap:
            reading = asyncio.create_task(read.history(stack.edge))
            await trap.sprung()
            assert await other.history(stack.edge) == (other.expected(), False)
        assert await reading == (read.expected(), False)
        assert not publishing.done()
    await publishing
    await check_the_end([read, woken, other])


async def test_a_page_that_the_store_delays_lacks_what_was_removed_meanwhile(gated):
    stack = gated("s3", writers=1)
    for change in "edit", "retract", "erase":
        thread = await sleeper(stack)
        async with trapping(stack, "GET", thread.name, reply=True) as trap:
            reading = asyncio.create_task(thread.history(stack.edge))
            await trap.sprung()
            await getattr(thread, change)()
        assert await reading == (thread.expected(), False), change


@pytest.mark.parametrize("kind", ["folder", "unmounted folder", "s3"])
async def test_an_absent_store_is_a_503_and_loses_nothing(gated, kind):
    stack = gated(kind, writers=1)
    thread, erased, due = await sleeper(stack), await sleeper(stack), Thread(stack, "due")
    with stack.place.unreachable():
        if kind == "unmounted folder":
            stack.place.path.mkdir()
        await due.publish()
        first, _ = thread.expected()[0]
        for answer in await asyncio.gather(
            stack.edge.request("GET", route("history", thread.name)),
            stack.writer.request("GET", route("history", thread.name)),
            stack.post(thread.name, json=1),
            stack.writer.request("PUT", route("history", thread.name, id=first), json=1),
            stack.writer.request("DELETE", route("history", thread.name, id=first)),
        ):
            assert problem(answer) == (503, "unavailable")
        await erased.erase()
        counts = await stack.edge.request("GET", route("counts", channel=thread.name))
        assert counts.json()["counts"] == {thread.name: len(thread.shown)}
        replaying = asyncio.create_task(thread.check_replay(reopens=True))
        await eventually(lambda: CANNOT_SLEEP in stack.writer.log, "the job to try")
        await due.check()
        assert not asleep(stack, due.name) and not replaying.done()
        if kind == "unmounted folder":
            stack.place.path.rmdir()  # which fails if anything was written there
    await replaying
    await check_the_end([thread, erased, due])


@pytest.mark.parametrize("kind", ["folder", "s3"])
async def test_a_full_store_keeps_channels_awake(gated, kind):
    """The folder takes the start of each object, and then no more."""
    stack = gated(kind, writers=1)
    earlier, due = await sleeper(stack), Thread(stack, "due")
    if kind == "s3":
        stack.store_gates[0].refusal = b"PUT ", canned(507)
    else:
        resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    texts = [f"<{secrets.token_hex(16)}>" for _ in range(20_000 if kind == "folder" else 3)]
    due.shown, due.entries = dict(zip(await stack.publish(due.name, texts), texts, strict=True)), len(texts)
    await eventually(lambda: CANNOT_SLEEP in stack.writer.log, "the job to try")
    assert not asleep(stack, due.name)
    await due.retract(0)
    await earlier.retract(0)
    if kind == "s3":
        stack.store_gates[0].refusal = None
    else:
        resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await check_the_end([earlier, due])


async def test_a_full_store_still_loses_the_objects_whose_grace_has_ended(gated):
    """It cannot be told of a retraction in another channel, since that takes a new file."""
    stack = gated("s3", writers=1, grace=600)
    woken, changed = [await Thread(stack, "told").fill() for _ in range(2)]
    due, _ = await slept(stack, woken.name, changed.name)
    stack.store_gates[0].refusal = b"PUT ", canned(507)
    await changed.retract(0)
    await woken.publish()
    stack.redis.call("HSET", KEYS.retired(0), due.object, f"1 {woken.name}")

    def has_gone():
        word, mark, _, *seen = stack.redis.call("HGET", KEYS.objects(0), "owner").split()
        stack.redis.call(
            "HSET", KEYS.objects(0), "owner", b" ".join([word, mark, b"1", *seen])
        )  # long watched
        return due.object not in object_paths(stack.place)

    await eventually(has_gone, "the object to go")


async def test_damage_on_the_way_from_the_store_is_no_gap(gated):
    stack = gated("s3", writers=1)
    thread = await sleeper(stack)
    for gate in stack.store_gates:
        gate.garbles = 1
    assert await thread.history(stack.edge) == (thread.expected(), False)
    await thread.publish()
    await thread.check()
    assert [gate.garbles for gate in stack.store_gates] == [0, 0]


def _flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


# By name: the damaged object, given its bytes, where its parts start and another channel's object; and the
# parts that are lost. The oldest part is the first, and lies last.
DAMAGES = {
    "deleted": (lambda *_: None, {0, 1, 2}),
    "empty": (lambda *_: b"", {0, 1, 2}),
    "another channel's": (lambda data, starts, other: other, {0, 1, 2}),
    "a bit of the header": (lambda data, *_: _flipped(data, 40), {0, 1, 2}),
    "a bit of the version": (lambda data, *_: _flipped(data, 8), {0, 1, 2}),
    "cut short": (lambda data, *_: data[:-1], {0}),
    "a bit of the middle part": (lambda data, starts, _: _flipped(data, starts[1] + 9), {1}),
    "a bit of the newest part": (lambda data, starts, _: _flipped(data, starts[2] + 9), {2}),
}


async def replay(thread):
    """The messages that a subscriber from the first message on gets, and how many gaps."""
    got, gaps, at = [], 0, 0
    async with Sse(thread.stack.edge).subscribe(thread.name, after=thread.expected()[0][0]) as events:
        while at < thread.entries:
            event = await events.next()
            got += [(event.id, event.data.rstrip())] if event.type == "message" else []
            gaps, at = gaps + (event.type == "gap"), int(event.id.partition("-")[2])
    return got, gaps


@pytest.mark.parametrize("kind", ["folder", "s3"])
async def test_a_corrupt_object_is_a_gap_for_the_damaged_parts_alone(gated, kind):
    stack = gated(kind, writers=1)
    objects = stack.place.objects

    def stored(thread):
        path = object_paths(stack.place)[asleep(stack, thread.name).object]
        return path, bytes(objects.get(path).bytes())

    _, other = stored(await sleeper(stack))
    for name, (damage, lost) in DAMAGES.items():
        thread = await Thread(stack, "told").fill(4000)
        await put_to_sleep(stack, thread.name)
        path, data = stored(thread)
        header = unpack_header(data)
        assert len(header.rows) == 3
        damaged = damage(data, header.starts(), other)
        objects.delete(path) if damaged is None else objects.put(path, damaged)
        gone = {n for part in lost for n in range(header.rows[part].first.n, header.rows[part].last.n + 1)}
        for _ in "asleep", "woken":
            left = [each for each in thread.expected()[1:] if int(each[0].partition("-")[2]) not in gone]
            got, gaps = await replay(thread)
            is_right = got == left  # pytest takes minutes to explain long lists
            assert is_right and gaps, (name, _, len(got), len(left), gaps)
            await thread.publish()
