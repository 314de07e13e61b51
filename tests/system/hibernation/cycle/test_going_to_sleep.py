"""Which channels go to sleep by themselves, and which stay awake."""

import asyncio

import pytest

from tailrace_shared.config.file import parse_config
from tailrace_shared.model.hibernation import packing
from tailrace_shared.streams.hibernation.marks import slack_of, waits_of
from tests.support import API_KEY, TRANSPORTS, eventually, run, tailrace, unique
from tests.support.sleeping import KEYS, asleep, waker_of

from .looking import kinds_of_key, retired

pytestmark = pytest.mark.anyio


def mark_of(stack, channel):
    return stack.redis.call("GET", KEYS.mark(channel.encode()))


def test_the_key_has_a_default_and_a_rule_can_turn_it_off():
    text = 'defaults.hibernate_after = "7d"\nchannels = [{match="a", hibernate_after="Never"}, {match="*"}]'
    assert [rule.hibernate_after for rule in parse_config(text).rules.all] == [None, 7 * 86_400_000]


@pytest.mark.parametrize("after", [1, 1000, 60_000, 100_000, 7 * 86_400_000])
def test_a_channel_is_late_by_less_than_a_tenth_or_ten_seconds(after):
    lingering = 2000
    assert after <= max(waits_of(after)) + slack_of(after) + lingering < after + max(after / 10, 10_000)


@pytest.mark.parametrize("role", ["edge", "writer"])
def test_without_a_store_a_server_does_not_start(stack, role):
    flags = "--config", stack.config_path, "--redis", stack.redis.url, "--bind", "127.0.0.1:0"
    done = run(tailrace(role, *flags), env={"TAILRACE_API_KEY": API_KEY})
    assert done.returncode and "hibernate_after needs --blobs" in done.stderr


async def test_only_a_quiet_channel_whose_rule_asks_for_it_goes_to_sleep(stack):
    awake, quiet = [unique("all"), unique("week"), erased := unique("quick")], unique("quick")
    for channel in awake:
        await stack.publish(channel, ["a"])
    await stack.erase(erased)
    for text in "ab":
        await stack.publish(quiet, [text])
        await eventually(lambda: asleep(stack, quiet), "the channel to go to sleep")
    assert kinds_of_key(stack, quiet) == {"h"}
    assert stack.redis.call("MEMORY", "USAGE", KEYS.of(quiet.encode()).state) < 300
    assert not any(asleep(stack, channel) for channel in awake)


async def test_every_subscriber_marks_its_channel_if_the_rule_has_a_use_for_that(stack):
    for transport in TRANSPORTS:
        channel, plain, empty = unique("week"), unique("all"), unique("week")
        for each in channel, plain:
            await stack.publish(each, ["a"])
        for each in plain, empty, channel:  # and leaves at once
            async with transport(stack.edge).subscribe(each):
                pass
        await eventually(lambda channel=channel: mark_of(stack, channel), "the mark")
        assert (mark_of(stack, plain), mark_of(stack, empty)) == (None, None)
        assert stack.redis.call("TTL", KEYS.mark(channel.encode())) > 7 * 86_400


async def test_a_subscriber_that_stays_renews_its_mark(stack):
    channel, marks = unique("quick"), set()

    async def is_renewed():
        await stack.publish(channel, ["so that it stays awake however slow the edge is"])
        marks.add(mark_of(stack, channel))
        return len(marks - {None}) > 2

    async with TRANSPORTS[0](stack.edge).subscribe(channel):
        await eventually(is_renewed, "three marks")


async def test_a_mark_keeps_a_channel_awake_until_it_is_old(stack):
    marked, control, now = unique("quick"), unique("quick"), stack.redis.call("TIME")[0] * 1000
    stack.redis.call("SET", KEYS.mark(marked.encode()), now + 3_600_000)
    await stack.publish(marked, ["a"])
    await stack.publish(control, ["a"])
    await eventually(lambda: asleep(stack, control), "the younger channel to go to sleep")
    async with waker_of(stack) as waker:
        assert await waker.sleeper.sleep([marked.encode()]) == []
    assert not asleep(stack, marked)
    stack.redis.call("SET", KEYS.mark(marked.encode()), now - 60_000)
    await eventually(lambda: asleep(stack, marked), "the channel to go to sleep")
    assert kinds_of_key(stack, marked) == {"h"}


async def test_a_channel_that_changes_while_its_object_is_written_stays_awake(stack, store):
    channel = unique("all")
    ids = await stack.publish(channel, ["a", "b"])
    async with waker_of(stack) as waker:
        objects = waker.sleeper._objects
        put = objects.put

        async def put_and_retract(new):
            await asyncio.gather(put(new), stack.retract(channel, ids[0]))

        objects.put = put_and_retract
        assert await waker.sleeper.sleep([channel.encode()], now=True) == []
    assert await stack.stored(channel) == ["b"]
    [name] = retired(stack, channel)
    assert not list(store.rglob(f"*.{name}"))


async def test_a_channel_that_is_too_large_or_damaged_holds_up_no_other(stack, monkeypatch):
    large, foreign, plain = (unique("all") for _ in range(3))
    await stack.publish(large, [unique() for _ in range(500)])
    [id] = await stack.publish(foreign, ["a"])
    stack.redis.call("XADD", KEYS.of(foreign.encode()).stream, f"{id}0", "not", "ours")
    await stack.publish(plain, ["a"])
    monkeypatch.setattr(packing, "MOST_BYTES", 1000)
    async with waker_of(stack) as waker:
        names = [name.encode() for name in (large, foreign, plain)]
        assert await waker.sleeper.sleep(names, now=True) == names[2:]
    assert len(await stack.stored(large)) == 500
