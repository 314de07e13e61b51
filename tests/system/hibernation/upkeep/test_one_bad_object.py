"""One object that the store will not take or give holds up no other channel."""

import resource
import secrets
from contextlib import contextmanager
from itertools import count

import pytest

from tailrace_shared.blobs.object_names import digest_of, mark_of, new_object_name
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.streams.hibernation import waker as waking
from tests.support import eventually
from tests.support.moderating import about, cut_short, publish_as
from tests.support.sleeping import KEYS, asleep, waker_of

from .stores import files_of, flags, slept

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CONFIG = '[[channels]]\nmatch = "*"\n'


@pytest.fixture
def store(tmp_path):
    return tmp_path / "blobs"


@pytest.fixture
def stack(build_stack, store):
    return build_stack(edges=0, config=CONFIG, flags=["--blobs", store], writer_flags=["--blob-grace", 2])


def one_in_each_partition():
    return [
        next(name for n in count() if KEYS.partition((name := f"thread:{n}").encode()) == partition)
        for partition in range(KEYS.partitions)
    ]


@contextmanager
def unreadable(file):
    """A folder takes the file's place, since root can read a file of any mode."""
    aside = file.rename(file.with_name("aside"))
    (file / "inner").mkdir(parents=True)
    try:
        yield
    finally:
        (file / "inner").rmdir()
        file.rmdir()
        aside.rename(file)


async def test_the_job_goes_on_past_channels_that_the_store_refuses(stack):
    channels = one_in_each_partition()
    long, short = channels[::2], channels[1::2]
    for channel in long:
        await stack.publish(channel, [secrets.token_urlsafe(45_000) for _ in range(6)])
    await publish_as(stack, "ann", short)
    resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    stack.config_path.write_text(f'{CONFIG}hibernate_after = "1s"\n')
    await eventually(lambda: all(asleep(stack, each) for each in short), "the short channels to sleep", 60)
    assert not any(asleep(stack, each) for each in long)
    resource.prlimit(stack.writer.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await eventually(lambda: all(asleep(stack, each) for each in long), "the long channels to sleep", 60)


async def test_a_channel_that_never_goes_back_stops_the_sweep_only_for_a_time(stack, store, monkeypatch):
    stuck, other = one_in_each_partition()[:2]
    await publish_as(stack, "ann", [stuck, other])
    field, _ = await slept(stack, stuck, other)
    stack.writer.kill()
    (store / "tailrace/sleeping/marks" / mark_of(field.object)).unlink()
    async with waker_of(stack) as waker:

        async def tend(channel):
            async with waker.briefly(channel.encode(), can_wait=True):
                assert not asleep(stack, channel)

        await tend(stuck)
        with pytest.raises(Unreachable):
            await tend(other)
        monkeypatch.setattr(waking, "STRANDED_SECONDS", 0)
        await tend(other)
    assert asleep(stack, other) and not asleep(stack, stuck)


async def test_a_rebuild_names_an_unreadable_object_and_goes_on(stack, store, terminal):
    first, *others = channels = sorted(one_in_each_partition(), key=lambda name: digest_of(name.encode()))
    await publish_as(stack, "ann", channels)
    [field, *_] = await slept(stack, *channels)
    stack.writer.kill()
    stack.redis.call("FLUSHALL")
    [file] = (each for each in files_of(store, first) if each.name.endswith(field.object))
    with unreadable(file):
        assert field.object in terminal.run("rebuild", *flags(stack.redis, store), status=1)
    assert all(asleep(stack, channel) for channel in others)
    terminal.run("rebuild", *flags(stack.redis, store))
    assert asleep(stack, first)


async def test_removing_a_sender_fails_only_after_the_channels_that_can_be_read(stack, store):
    bad, *others = channels = one_in_each_partition()
    await publish_as(stack, "ann", channels)
    [field, *_] = await slept(stack, *channels)
    [file] = (each for each in files_of(store, bad) if each.name.endswith(field.object))
    stack.redis.call("MSET", *(part for n in range(5000) for part in (n, n)))  # so that a scan has steps
    with unreadable(file):
        *_, last = await cut_short(stack, "DELETE", about("senders", "ann"))
    assert last["error"]["status"] == 503
    assert [await stack.stored(channel) for channel in others] == [[]] * len(others)


async def test_orphans_go_although_an_earlier_one_is_unreadable(stack, store):
    await stack.publish(channel := "thread:0", [0])
    [field] = await slept(stack, channel)
    [own] = (each for each in files_of(store, channel) if each.name.endswith(field.object))
    mark = mark_of(field.object)
    (own.with_suffix("." + mark.ljust(32, "0")) / "inner").mkdir(parents=True)
    (orphan := own.with_suffix("." + new_object_name(mark))).hardlink_to(own)
    await eventually(lambda: not orphan.exists(), "the orphan to go")
