"""Export and import treat a sleeping channel as one that is awake."""

import os
import random

import pytest

from tailrace.transfer.export_file import chunk_lines
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tests.support import unique
from tests.support.comment_exports import disqus, post, thread
from tests.support.sleeping import KEYS, asleep, waker_of

from .stores import files_of, flags, lived_in, publish, slept, unmounted

pytestmark = pytest.mark.anyio


async def exporter_of(stack, store):
    pinned = PinnedLog(parse_address(stack.redis.url, None), "tailrace")
    await pinned.open(create=False)
    return Exporter(pinned, Blobs(str(store), "tailrace"), pytest.fail)


async def lines_of(exporter, channels):
    return [line async for chunk in exporter.chunks(channels) for line in chunk_lines(chunk)]


def export(terminal, stack, store, channel, *more, **options):
    return terminal.run("export", "--channel", channel, *flags(stack.redis, store), *more, **options)


async def test_an_export_has_the_same_bytes_and_wakes_nothing(stack, store):
    long, trimmed, erased, emptied = channels = [unique(kind) for kind in ("all", "keep3", "all", "all")]
    await lived_in(stack, long)
    ids = await publish(stack, trimmed, [("ann", n) for n in range(3)])
    await stack.edit(trimmed, ids[0], "outlives its message")
    await stack.retract(trimmed, ids[1])
    await stack.publish(trimmed, [3, 4])
    await stack.publish(erased, [0])
    await stack.erase(erased)
    await stack.publish(erased, [1])
    await stack.retract(emptied, *await stack.publish(emptied, range(110)))
    exporter = await exporter_of(stack, store)
    awake = await lines_of(exporter, channels)
    fields = await slept(stack, *channels)
    assert await lines_of(exporter, channels) == awake
    assert [asleep(stack, channel) for channel in channels] == fields


async def test_an_export_leaves_out_what_has_expired_wherever_that_ends(stack, store, terminal):
    """An import gives entries a minute apart, so that keep_for can be set to end between any two."""
    name, chance = unique().partition(":")[2], random.Random(19)
    posts = [post(n + 1, 60 * n, "y" * 2000) for n in range(100)]
    terminal.run("import", *flags(stack.redis, store), stdin=disqus(*posts, thread(1, name)))
    channel = f"comments:{name}"
    ids = [each["id"] for each in (await stack.history(channel, server=stack.writer, limit=1000))["messages"]]
    await stack.retract(channel, *ids[:3], *ids[25:40], *chance.sample(ids[40:], 15))
    exporter, key = await exporter_of(stack, store), KEYS.of(channel.encode()).state

    async def exports():
        found, state = [], stack.redis.call("GET", key)
        for id in ids[::3]:
            fields = state.split(b" ")
            fields[4] = b"%d" % (stack.redis.call("TIME")[0] * 1000 - int(id.partition("-")[0]) + 30_000)
            stack.redis.call("SET", key, b" ".join(fields))
            found.append((await lines_of(exporter, [channel]))[1:])
        stack.redis.call("SET", key, state)
        return found

    awake = await exports()
    await slept(stack, channel)
    assert await exports() == awake
    assert len({len(each) for each in awake}) > 20


@pytest.mark.parametrize("starts_asleep", [False, True])
async def test_an_export_goes_on_while_its_channel_sleeps_and_wakes(stack, store, starts_asleep):
    channel = unique("all")
    await lived_in(stack, channel, count=1500)
    exporter, lines = await exporter_of(stack, store), []
    whole = await lines_of(exporter, [channel])
    if starts_asleep:
        await slept(stack, channel)
    async with waker_of(stack) as waker:
        async for chunk in exporter.chunks([channel]):
            lines += chunk_lines(chunk)
            if await waker.wake(channel.encode()):
                for file in files_of(store, channel):
                    file.unlink()
            else:
                await slept(stack, channel)
    assert lines == whole


async def test_an_export_fails_rather_than_be_short(stack, store, terminal, tmp_path):
    channel, file = unique("all"), tmp_path / "out.ndjson"
    await stack.publish(channel, [f"{n} ".ljust(1000, "y") for n in range(300)])
    await slept(stack, channel)
    assert "give --blobs" in terminal.run(
        "export", "--channel", channel, "--redis", stack.redis.url, status=1
    )
    with unmounted(store):
        said = export(terminal, stack, store, channel, file, "--skip-lost-blobs", status=3)
    assert "not the store of the sleeping channels" in said
    [stored] = files_of(store, channel)
    stored.write_bytes(stored.read_bytes()[:-1])  # the oldest part
    assert "gone or damaged" in export(terminal, stack, store, channel, file, status=1)
    assert not list(tmp_path.glob("out*"))
    lines = export(terminal, stack, store, channel, "--skip-lost-blobs")
    assert '"missing"' in lines and '"299 ' in lines and '"0 y' not in lines
    stored.unlink()
    assert "gone or damaged" in export(terminal, stack, store, channel, status=1)


async def test_an_export_ends_though_its_folder_hangs(stack, store, terminal):
    """Opening a named pipe blocks, as a network file system can."""
    await stack.publish(channel := unique("all"), ["a"])
    await slept(stack, channel)
    [file] = files_of(store, channel)
    moved = file.rename(store / "moved")
    os.mkfifo(file)
    try:
        assert "no answer in time" in export(terminal, stack, store, channel, status=3)
    finally:
        moved.rename(file)


async def test_an_import_wakes_only_what_it_adds_to(stack, store, terminal):
    def import_(text, status=0):
        with terminal.start("import", *flags(stack.redis, store)) as child:
            said = child.communicate(text.encode(), 60)[1].decode()
        assert child.returncode == status, said
        return said

    channel = unique("all")
    ids = await lived_in(stack, channel)
    early = export(terminal, stack, store, channel)
    await stack.retract(channel, ids[10], ids[290])
    await stack.publish(channel, ["late"])
    late, shown = export(terminal, stack, store, channel), await stack.stored(channel)
    awake = import_(early)
    [field] = await slept(stack, channel)
    assert import_(early) == awake and "Not restored: 2 messages" in awake
    assert "0 new entries" in import_(late)
    assert "diverged" in import_(late.replace('"late"', '"other"'), status=1)
    assert asleep(stack, channel) == field

    [file] = files_of(store, channel)
    file.write_bytes(file.read_bytes()[:-1])
    assert "whose object in the blob store is damaged" in import_(late, status=1)
    file.unlink()
    assert f"Refused {channel!r}: the object" in import_(late, status=1)

    stack.redis.call("DEL", KEYS.of(channel.encode()).state)
    import_(early)
    await slept(stack, channel)
    assert "3 new entries" in import_(late)
    assert await stack.stored(channel) == shown


async def test_comments_are_imported_once_into_a_sleeping_thread(stack, store, terminal):
    def import_(*posts):
        terminal.run("import", *flags(stack.redis, store), stdin=disqus(*posts, thread(1, name)))

    name, posts = unique().partition(":")[2], [post(n, 10 * n, f"c{n}") for n in (1, 2, 3)]
    import_(*posts[:2])
    [field] = await slept(stack, channel := f"comments:{name}")
    import_(*posts[:2])
    assert asleep(stack, channel) == field
    import_(*posts)
    assert [data["text"] for data in await stack.stored(channel)] == ["c1", "c2", "c3"]


async def test_an_import_of_comments_tells_of_those_that_the_store_has_lost(stack, store, terminal):
    name = unique().partition(":")[2]
    text = disqus(post(1, 10, "c1"), thread(1, name))
    terminal.run("import", *flags(stack.redis, store), stdin=text)
    await slept(stack, channel := f"comments:{name}")
    files_of(store, channel).pop().unlink()
    with terminal.start("import", *flags(stack.redis, store)) as child:
        said = child.communicate(text, 60)[1].decode()
    assert f"the object of the sleeping channel {channel!r} is gone or damaged" in said
    await stack.erase(channel)  # so that no later test finds a damaged channel
