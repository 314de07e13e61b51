"""What leaves the store, and what must not."""

import shutil

import pytest

from tailrace_shared.blobs.object_names import new_object_name
from tests.support import RULES, eventually, unique
from tests.support.sleeping import KEYS, asleep

from .stores import files_of, flags, large, slept, unmounted

pytestmark = pytest.mark.anyio

CONFIG = f'{RULES}[limits]\nundo_seconds = 0\n[[channels]]\nmatch = "fleeting:*"\n'


@pytest.fixture
def stack(watch, hasty):
    return watch(hasty)


@pytest.mark.slow
async def test_only_what_nothing_refers_to_leaves_the_store(stack):
    place, store = stack.place, stack.place.path
    channels = [unique(kind) for kind in ("all", "all", "all", "fleeting", "fleeting")]
    kept, retracted, erased, forgotten, expired = channels
    ids = {name: await stack.publish(name, [large(f"{name} {n}") for n in range(2)]) for name in channels}
    await slept(stack, *channels)
    [own] = files_of(store, kept)
    foreign = shutil.copy(own, own.with_suffix("." + new_object_name("0" * 10)))
    orphan = shutil.copy(own, own.with_suffix("." + new_object_name(own.suffix[1:11])))
    witness = place.orphan_beside(min(place.holding(f"<{kept} 0>")))

    def listed(key):
        return sum(
            kept.encode() in value for value in stack.redis.call("HVALS", key(KEYS.partition(kept.encode())))
        )

    await eventually(lambda: (listed(KEYS.blobs), listed(KEYS.parked)) == (0, 2), "the blobs to be parked")
    await stack.retract(retracted, ids[retracted][0])
    await stack.erase(erased)
    stack.redis.call("DEL", KEYS.of(forgotten.encode()).state)
    stack.config_path.write_text(f'{CONFIG}keep_for = "1ms"\n')
    for name in channels[1:]:
        await eventually(lambda name=name: not files_of(store, name), f"the object of {name} to go")
    for text in f"<{retracted} 0>", f"<{erased} ", f"<{forgotten} ", f"<{expired} ":
        await eventually(lambda text=text: not place.holding(text), f"the blobs of {text} to go")
    await eventually(lambda: not orphan.exists() and witness not in place.paths(), "the orphans to go")
    assert files_of(store, kept) == {own, foreign}
    assert await stack.stored(kept) == [large(f"{kept} {n}") for n in range(2)]
    assert await stack.stored(retracted) == [large(f"{retracted} 1")]


@pytest.mark.slow
async def test_a_blob_goes_whose_message_was_retracted_just_before_the_sleep(stack):
    channel = unique("all")
    ids = await stack.publish(channel, [large(f"{channel} {n}") for n in range(2)])
    await stack.edit(channel, ids[1], large(f"{channel} 1"))  # raises the format, which needs the writer
    await stack.retract(channel, ids[0])
    with stack.writer.paused():
        await slept(stack, channel)
    await eventually(lambda: not stack.place.holding(f"<{channel} 0>"), "the blob to go")
    assert await stack.stored(channel) == [large(f"{channel} 1")]


@pytest.mark.slow
async def test_an_object_outlives_its_waking_and_a_restore_starts_its_grace_again(build_stack, tmp_path):
    store, channel = tmp_path / "blobs", unique("all")
    stack = build_stack(edges=0, flags=["--blobs", store], writer_flags=["--blob-grace", 60])
    await stack.publish(channel, [0])
    [field] = await slept(stack, channel)
    [id] = await stack.publish(channel, [1])
    retired, record = (key(KEYS.partition(channel.encode())) for key in (KEYS.retired, KEYS.objects))

    def owner():
        return stack.redis.call("HGET", record, "owner").split()

    def watched_for_long(server):
        word, mark, since, seen, _ = owner()
        stack.redis.call(
            "HSET", record, "owner", b" ".join([word, mark, b"%d" % (int(since) - 10**6), seen, server])
        )

    async def is_kept(change):
        """The flag for the change shows that the sweep has been there since."""
        await change
        await eventually(lambda: b"!" in stack.redis.call("HGET", retired, field.object), "the sweep")
        return len(files_of(store, channel)) == 2

    server = await eventually(lambda: owner()[4].strip(b"-"), "the sweep to watch")
    watched_for_long(server)
    assert await is_kept(stack.edit(channel, id, 2))
    watched_for_long(b"another")
    stack.redis.call("HSET", retired, field.object, f"1 {channel}")
    assert await is_kept(stack.retract(channel, id))
    watched_for_long(server)
    await eventually(lambda: not files_of(store, channel), "the object and its flag to go")


@pytest.mark.slow
async def test_a_shortened_rule_is_counted_then_trims_and_a_longer_one_keeps(build_stack, tmp_path, terminal):
    def config(**keeps):
        rules = (f'[[channels]]\nmatch = "{name}:*"\n{keep}\n' for name, keep in keeps.items())
        return "".join(rules) + "[limits]\nburst_seconds = 0\n"

    store, names = tmp_path / "blobs", ["count:a", "count:fits", "size:a", "age:a", "longer:a"]
    old = config(count="", size="", age="", longer='keep_for = "1h"')
    stack = build_stack(edges=0, config=old, flags=["--blobs", store], writer_flags=["--blob-grace", 5])
    ids = {name: await stack.publish(name, range(4 if "fits" in name else 10)) for name in names}
    await stack.retract("count:fits", ids["count:fits"][1])
    new = config(count="keep_messages = 3", size="keep_bytes = 16", age='keep_for = "1ms"', longer="")
    (tmp_path / "new.toml").write_text(new)
    forecast = terminal.run("check", "new.toml", *flags(stack.redis, store))
    fields = await slept(stack, *names)
    assert "23 messages" in forecast
    assert terminal.run("check", "new.toml", *flags(stack.redis, store)) == forecast
    assert "Give --blobs" in terminal.run("check", "new.toml", "--redis", stack.redis.url)

    async def hidden():
        answer = (await stack.writer.request("GET", "/v1/hidden")).json()
        return {each["match"]: each["messages"] for each in answer["hidden"]}

    stack.writer.kill()
    with unmounted(store):
        stack.config_path.write_text(new)
        stack.writer.restart()
        await eventually(lambda: "the sweep needs the blob store" in stack.writer.log, "a sweep")
        assert await hidden() == {}
    assert await eventually(hidden, "another sweep") == {"count:*": 7, "size:*": 6, "age:*": 10}
    assert [asleep(stack, name) for name in names] == fields
    assert stack.redis.call("PTTL", KEYS.of(b"longer:a").state) == -1

    stack.writer.kill()  # or its sweep would share the work
    said = terminal.run("trim", "--redis", stack.redis.url, status=3)
    assert "--blobs: needed" in said and "the writer" not in said
    said = terminal.run("trim", *flags(stack.redis, store))
    assert "7 entries of 1 channel" in said and "6 entries of 1 channel" in said
    after = [asleep(stack, name) for name in names]
    assert [each and each.messages for each in after] == [3, 3, 4, None, 10]
    assert (after[1], after[4]) == (fields[1], fields[4])
