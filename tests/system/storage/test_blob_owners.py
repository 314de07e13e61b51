"""A writer deletes the orphans of its own installation, after the grace, and nobody else's blobs."""

import os
import time

import pytest

from tests.support import eventually
from tests.support.doctor import doctor
from tests.support.terminal import Terminal
from tests.support.topologies import RedisCluster
from tests.support.witnesses import channel_in

from .conftest import KINDS

pytestmark = pytest.mark.anyio

GRACE = ["--blob-grace", 2]


async def blob_of(stack, place, channel, text):
    await stack.publish(channel, [f"<{text}>".ljust(70_000)])
    [path] = place.holding(f"<{text}>")
    return path


async def whole_sweep(place, own):
    """Until the writer of the blob `own` has looked at all that is in its folder now."""
    for _ in range(2):
        orphan = place.orphan_beside(own)
        await eventually(lambda: orphan not in place.paths(), "the orphan to go")  # noqa: B023


def owner(stack):
    """The list of blobs, and its owner's record: a word, the mark, two times and a Redis."""
    [key] = stack.redis.call("KEYS", "*:blobs")
    return key, stack.redis.call("HGET", key, "owner").split()


async def watched(stack):
    """Wait for the sweep's next look at the list, and return since when it has watched it."""
    before = owner(stack)[1][3]
    await eventually(lambda: owner(stack)[1][3] != before, "the sweep to look at the list")
    return int(owner(stack)[1][2])


@pytest.mark.parametrize("kind", KINDS)
async def test_installations_that_share_a_place_leave_each_other_alone(build_stack, new_place, kind, channel):
    place = new_place(kind)
    stacks = [build_stack(edges=0, writer_flags=GRACE, **place.options) for _ in range(2)]
    first, second = [await blob_of(stack, place, channel, n) for n, stack in enumerate(stacks)]
    name = first.removeprefix("tailrace/")
    unmarked = (f"tailrace/{partition}/{name[-32:]}" for partition in range(16))
    for path in "notes.txt", f"{first}.txt", f"other/{name}", f"tailrace2/{name}", *unmarked:
        place.objects.put(path, b"not ours")
    kept = place.paths()
    for own in first, second:
        await whole_sweep(place, own)
    assert place.paths() == kept


async def test_a_flushed_redis_leaves_its_earlier_blobs_and_doctor_names_them(
    build_stack, new_place, tmp_path, channel
):
    place = new_place()
    stack = build_stack(edges=0, writer_flags=GRACE, **place.options)

    def strays():
        flags = ["--redis", stack.redis.url, "--blobs", place.path, "--strays", "strays"]
        # The status is 1 because a test's Redis has no persistence.
        *_, finding = doctor(Terminal(tmp_path), *flags, only=["redis"], status=1)
        return finding["verdict"], set((tmp_path / "strays").read_text().split())

    earlier = await blob_of(stack, place, channel, "earlier")
    assert strays() == ("ok", set())
    stack.redis.call("FLUSHALL")
    later = await blob_of(stack, place, channel, "later")
    await whole_sweep(place, later)
    assert place.paths() == {earlier, later}

    unmarked = f"tailrace/3/{'a' * 32}"
    place.objects.put(unmarked, b"an orphan of an earlier release")
    place.orphan_beside(later)
    assert strays() == ("warn", {earlier, unmarked})


@pytest.mark.slow
async def test_an_import_into_a_new_redis_may_use_the_same_place(build_stack, new_place, tmp_path, channel):
    place, terminal = new_place(), Terminal(tmp_path)
    old, new = (build_stack(edges=0, writer_flags=GRACE, **place.options) for _ in range(2))
    original = await blob_of(old, place, channel, "text")
    terminal.run("export", "backup", "--redis", old.redis.url, "--blobs", place.path)
    terminal.run("import", "backup", "--redis", new.redis.url, "--blobs", place.path)
    [copy] = place.paths() - {original}
    for own in original, copy:
        await whole_sweep(place, own)
    await new.erase(channel)
    await eventually(lambda: place.paths() == {original}, "the copy to go")


async def test_a_listed_blob_with_no_mark_is_read_and_goes_with_its_message(build_stack, new_place, channel):
    place = new_place()
    stack = build_stack(edges=0, **place.options)
    [id] = await stack.publish(channel, ["small"])
    [stream] = stack.redis.call("KEYS", f"*:s:{channel}")
    stem, next_id = stream.decode().partition("s:")[0], id.removesuffix("1") + "2"
    name = f"{stem.removeprefix('tailrace:{').removesuffix('}:')}/{'a' * 32}"
    place.objects.put(f"tailrace/{name}", b"large")
    stack.redis.call("XADD", stream, next_id, "p", id, "o", 8, "r", f"T\n\n{name} 5")
    stack.redis.call("HSET", f"{stem}blobs", name, f"{next_id} {channel}")
    stack.redis.call("DEL", f"{stem}h:{channel}")  # the head is rebuilt from the stream
    assert await stack.stored(channel) == ["small", "large"]
    await stack.erase(channel)
    await eventually(lambda: not place.paths(), "the blob to go")


@pytest.mark.parametrize("restored", ["by a restart", "into the running Redis"])
@pytest.mark.redis_server
async def test_the_grace_starts_again_after_a_restore(build_stack, new_place, channel, restored):
    place = new_place()
    stack = build_stack(edges=0, writer_flags=["--blob-grace", 60], **place.options)
    kept = await blob_of(stack, place, channel, "kept")
    await watched(stack)

    def backdate(since, seen):
        key, (word, mark, _, _, server) = owner(stack)
        times = (int((time.time() - seconds) * 1000) for seconds in (since, seen))
        stack.redis.call("HSET", key, "owner", b"%b %b %d %d %b" % (word, mark, *times, server))
        stack.redis.call("HDEL", "tailrace:{0}:sweep", "orphans")

    # The snapshot is of a Redis that has long been in use, and a message that it lacks is as old.
    with stack.writer.paused():
        backdate(since=7200, seen=0 if restored == "by a restart" else 3600)
        newer = place.orphan_beside(kept)
        os.utime(place.path / newer, (0, 0))
        began = time.time() * 1000
        if restored == "by a restart":
            stack.redis.call("SAVE")
            stack.redis.restart()
    await eventually(lambda: stack.redis.call("HGET", "tailrace:{0}:sweep", "orphans"), "a sweep")
    assert await watched(stack) >= began - 1
    assert place.paths() == {kept, newer}

    young, unfinished, foreign = place.orphan_beside(kept), f"{newer}#1", f"{kept[:-32]}{'0' * 32}#1"
    for path in unfinished, foreign:
        (place.path / path).touch()
        os.utime(place.path / path, (0, 0))
    with stack.writer.paused():
        backdate(since=61, seen=0)
    left = {place.path / path for path in (kept, young, foreign)}
    await eventually(lambda: set((place.path / kept).parent.iterdir()) == left, "the old orphans to go")


@pytest.mark.slow
async def test_a_failover_starts_the_grace_again_on_its_own_shard(build_stack, new_place, tmp_path):
    place = new_place()
    with RedisCluster(tmp_path) as cluster:
        stack = build_stack(redis=cluster, edges=0, **place.options, writer_flags=["--blob-grace", 600])
        calm = next(each for each in range(16) if cluster.primary(each) is not cluster.primary(0))

        def began(partition):
            return int(
                cluster.primary(partition).call("HGET", f"tailrace:{{{partition}}}:blobs", "owner").split()[2]
            )

        for partition in 0, calm:
            await blob_of(stack, place, channel_in(partition), partition)
        await eventually(lambda: began(0) and began(calm), "the grace to begin")
        before = began(0), began(calm)
        cluster.wait_settled()
        cluster.failover(0, kill=False)
        await eventually(lambda: began(0) > before[0], "the grace to begin again")
        assert began(calm) == before[1]
