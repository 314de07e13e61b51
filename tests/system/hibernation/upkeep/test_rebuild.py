"""Bringing sleeping channels back after Redis is lost, and what `doctor` says of the store."""

import shutil

import pytest

from tests.support import eventually, problem, route, unique
from tests.support.doctor import ADVISED, doctor
from tests.support.sleeping import KEYS, asleep

from .stores import CONFIG, files_of, flags, large, lived_in, slept, unmounted

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


def examined(terminal, stack, store, *more, status=0):
    findings = doctor(terminal, *flags(stack.redis, store), *more, only=["redis"], status=status)
    return {each["check"]: (each["verdict"], each["found"]) for each in findings}


async def test_a_rebuild_brings_back_what_slept_and_names_the_rest(build_stack, tmp_path, terminal):
    store = tmp_path / "blobs"
    stack = build_stack(
        edges=0,
        redis_flags=ADVISED,
        config=CONFIG,
        flags=["--blobs", store],
        writer_flags=["--blob-grace", 60],
    )
    names = long, twice, aging, erased, retracted, damaged, taken = [
        unique(kind) for kind in ("all", "all", "hour", "all", "all", "all", "all")
    ]
    await lived_in(stack, long)
    ids = {name: await stack.publish(name, [0, 1]) for name in names[1:]}
    await slept(stack, *names)
    await stack.publish(twice, [2])
    await slept(stack, twice)
    await stack.erase(erased)
    await stack.retract(retracted, ids[retracted][0])
    await eventually(lambda: len(files_of(store, erased) | files_of(store, retracted)) == 4, "the flags")
    [file] = files_of(store, damaged)
    file.write_bytes(file.read_bytes()[:-1])
    before = [await stack.history(name, server=stack.writer, limit=1000) for name in names[:3]]
    found = examined(terminal, stack, store, status=1)
    assert found["sleeping channels"][0] == "fail" and damaged in found["sleeping channels"][1]
    assert found["stray objects"] == found["stray blobs"] == ("ok", "none")

    stack.writer.kill()
    stack.redis.call("FLUSHALL")
    stack.writer.restart()
    await stack.publish(taken, ["new"])
    assert examined(terminal, stack, store, "--strays", "strays")["stray objects"][1].startswith("8 ")
    assert all((store / path).exists() for path in (tmp_path / "strays").read_text().split())
    for outcome in "Rebuilt 3 channels.", "Rebuilt 0 channels, beside 3 already there.":
        said = terminal.run("rebuild", *flags(stack.redis, store), "--partitions", 16, status=1)
        assert outcome in said and all(name in said for name in (erased, retracted, damaged, taken))
    assert [await stack.history(name, server=stack.writer, limit=1000) for name in names[:3]] == before
    assert [await stack.stored(name) for name in (erased, retracted, taken)] == [[], [], ["new"]]
    found = examined(terminal, stack, store)
    assert found["sleeping channels"][0] == "ok" and found["stray objects"][1].startswith("4 ")
    assert found["stray blobs"] == ("ok", "none")
    await eventually(lambda: stack.redis.call("PTTL", KEYS.of(aging.encode()).state) > 0, "the rule's expiry")

    await stack.publish(long, [large("new")])
    assert len(await stack.stored(long)) == len(before[0]["messages"]) + 1
    terminal.run("rebuild", *flags(stack.redis, store), "--with-stale", status=1)
    assert await stack.stored(retracted) == [0, 1]


async def test_an_empty_store_is_the_wrong_one_until_it_is_adopted(build_stack, tmp_path, terminal):
    store, channel = tmp_path / "blobs", "all:a"
    stack = build_stack(edges=0, redis_flags=ADVISED, flags=["--blobs", store])
    await stack.publish(channel, [0])
    await slept(stack, channel)
    findings = doctor(terminal, "--redis", stack.redis.url, only=["redis"], status=0)
    assert [each["fix"] for each in findings if each["check"] == "sleeping channels"] == ["give --blobs"]
    with unmounted(store):
        assert problem(await stack.post(channel, json=1)) == (503, "unavailable")
        assert examined(terminal, stack, store, status=1)["sleeping channels"][0] == "fail"
        assert "has no sleeping channel" in terminal.run("rebuild", *flags(stack.redis, store), status=1)
    assert "no folder" in terminal.run("rebuild", *flags(stack.redis, tmp_path / "typo"), status=3)
    assert await stack.stored(channel) == [0]

    shutil.rmtree(store)
    terminal.run("rebuild", *flags(stack.redis, store), "--adopt-store")
    await stack.publish(channel, [1])
    assert not asleep(stack, channel)
    assert (await stack.writer.request("GET", route("history", channel))).json()["messages"][-1]["data"] == 1
