"""A ring comes back with its message where that helps, and is an ordinary ring wherever it does not."""

from itertools import groupby

import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.streams.read.doorbell import PEEK_CHANNELS, PEEK_RECORD_BYTES, PeekBackoff
from tailrace_shared.streams.read.stretches import Read, read
from tailrace_shared.streams.scripts import load_script
from tests.support import eventually, unique
from tests.support.ports import free_port
from tests.support.witnesses import audience, channel_in, key

from .listening import listening

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


@pytest.fixture
async def listener(redis, channel):
    async with listening(parse_address(redis.url, None), channel) as listener:
        yield listener


@pytest.fixture
def commands(redis):
    """Returns the reads, peeks and checks of a doorbell that Redis has run since it was last called."""
    scripts = {load_script(f"read/{name}").sha: name for name in ("read", "peek")}

    def since():
        logged = [entry["command"].split() for entry in redis.call("SLOWLOG GET", 10_000)]
        redis.call("SLOWLOG", "RESET")
        return [
            "check" if words[1:3] == [b"COUNT", b"1"] else scripts.get(words[1])
            for words in logged
            if words[1:]
        ]

    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10_000)
    redis.call("SLOWLOG", "RESET")
    yield since
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 10_000)


@pytest.mark.parametrize("kind", ["open", "open:é {1} s:bell"])
async def test_a_peek_is_what_a_read_would_bring(stack, listener, kind):
    channel = unique(kind)
    changes = [
        lambda: stack.post(channel, json="first"),
        lambda: stack.post(channel, json="second"),
        lambda: stack.retract(channel, str(listener.offered[channel].head)),
        lambda: stack.erase(channel),
    ]
    for change in changes:
        assert await listener.hear(channel, change()) == "taken"
        peeked = listener.offered[channel]
        [usual] = await read(listener.log, [Read(channel.encode(), Rule("*"), peeked.entries[0].prev)])
        usual.now = peeked.now
        assert peeked == usual


async def test_a_large_message_is_only_rung_for(stack, listener, channel):
    assert await listener.hear(channel, stack.post(channel, json="x" * PEEK_RECORD_BYTES)) == "rung"


async def test_a_message_in_a_blob_is_only_rung_for(build_stack, tmp_path, channel):
    stack = build_stack(edges=0, writer_flags=["--blobs", tmp_path, "--blob-threshold", "1KiB"])
    async with listening(parse_address(stack.redis.url, None), channel) as listener:
        assert await listener.hear(channel, stack.post(channel, json="x" * 500)) == "taken"
        assert await listener.hear(channel, stack.post(channel, json="x" * 2000)) == "rung"


@pytest.mark.parametrize(("count", "how"), [(PEEK_CHANNELS, "taken"), (PEEK_CHANNELS + 1, "rung")])
async def test_many_channels_at_once_are_only_rung_for(stack, listener, count, how):
    channels = [channel_in(3) for _ in range(count)]
    await stack.writer.request("POST", "/v1/publish", json=[{"channel": c, "data": 0} for c in channels])
    await eventually(lambda: len(listener.heard) >= count, "every channel")
    assert sorted(listener.heard) == sorted((channel, how) for channel in channels)


async def test_a_ring_still_tells_of_those_that_were_not_taken(stack, listener):
    small, large = channel_in(3), channel_in(3)
    batch = [{"channel": small, "data": 0}, {"channel": large, "data": "x" * PEEK_RECORD_BYTES}]
    await listener.hear(large, stack.writer.request("POST", "/v1/publish", json=batch))
    assert listener.heard == [(small, "taken"), (large, "rung")]


async def test_an_offer_that_is_declined_is_rung_for(stack, listener, channel):
    listener.takes = False
    assert await listener.hear(channel, stack.post(channel, json=1)) == "rung"
    assert channel in listener.offered


async def test_a_damaged_channel_spoils_no_other_peek(stack, redis, listener):
    damaged, channel = channel_in(3), channel_in(3)
    redis.call("SET", key("s", damaged), "foreign")
    batch = [{"channel": damaged, "data": 0}, {"channel": channel, "data": 0}]
    assert await listener.hear(damaged, stack.writer.request("POST", "/v1/publish", json=batch)) == "rung"
    assert (channel, "taken") in listener.heard
    redis.call("DEL", key("s", damaged))


async def test_a_first_message_is_only_rung_for_after_unrecorded_evictions(stack, redis, listener, channel):
    recorded = redis.call("HGET", meta := key("meta", channel), "evictions")
    redis.call("HSET", meta, "evictions", int(recorded) + 1)
    assert await listener.hear(channel, stack.post(channel, json=1)) == "rung"
    redis.call("HSET", meta, "evictions", recorded)


@pytest.mark.parametrize("lost", ["the entry", "the head's last change"])
async def test_a_head_that_is_not_the_last_entry_is_only_rung_for(stack, redis, listener, channel, lost):
    await listener.hear(channel, stack.post(channel, json=1))
    head = redis.call("GET", key("h", channel))
    await listener.hear(channel, stack.post(channel, json=2, headers={"Idempotency-Key": "k"}))
    if lost == "the entry":
        redis.call("XDEL", key("s", channel), str(listener.offered[channel].head))
    else:
        redis.call("SET", key("h", channel), head)
    repeat = stack.post(channel, json=2, headers={"Idempotency-Key": "k"})  # rings, and stores nothing
    assert await listener.hear(channel, repeat) == "rung"


async def test_a_forgotten_script_is_sent_again(stack, redis, listener, channel):
    assert await listener.hear(channel, stack.post(channel, json=1)) == "taken"
    redis.call("SCRIPT", "FLUSH")
    await listener.hear(channel, stack.post(channel, json=2))
    assert await listener.hear(channel, stack.post(channel, json=3)) == "taken"


async def test_a_peek_at_a_deposed_primary_is_not_offered(stack, listener, channel, monkeypatch):
    await listener.hear(channel, stack.post(channel, json=1))
    listener.offered.clear()
    monkeypatch.setattr(listener.log.topology, "primary", lambda _: ("127.0.0.1", free_port()))
    await stack.post(channel, json=2)
    await eventually(lambda: listener.lost, "the doorbell to give up its connection")
    assert not listener.offered


async def test_edges_deliver_without_reading_and_stop_peeking_when_idle(stack, channel, commands):
    sent = []

    async def peeks_alone():
        commands()
        await stack.post(channel, json=len(sent))
        sent.append(len(sent))
        await everyone.expect(channel, sent)
        return "read" not in (ran := commands()) and "peek" in ran

    def idle():
        nonlocal checks
        checks = 0 if "peek" in (ran := commands()) else checks + ran.count("check")
        return checks >= 2 * len(stack.edges)

    async with audience(stack, channel) as everyone:
        await eventually(peeks_alone, "both edges to peek")
        checks = 0
        await eventually(idle, "the peeks to end")


async def test_edges_seldom_peek_at_channels_that_they_do_not_hold(stack, channel, commands):
    for value in range(100):
        await stack.post(channel, json=value)
    assert commands().count("peek") <= 10 * len(stack.edges)


def pauses(backoff, offered, taken, wakes):
    """The length of each pause in so many wakes."""
    paused = []
    for _ in range(wakes):
        paused.append(backoff.pause > 0)
        backoff.rang(*((0, 0) if backoff.pause else (offered, taken)))
    return [len(list(run)) for pausing, run in groupby(paused) if pausing]


@pytest.mark.parametrize(("offered", "taken"), [(0, 0), (1, 0), (3, 1)])
def test_wasted_peeks_grow_rare_until_one_is_of_use(offered, taken):
    backoff = PeekBackoff()
    assert pauses(backoff, offered, taken, 200) == [1, 1, 2, 4, 8, 16, 32, 64, 64]
    assert pauses(backoff, 2, 1, 50) == []
    assert pauses(backoff, offered, taken, 5) == [1, 2]


def test_a_peek_that_waits_in_vain_is_wasted_and_idling_ends_no_pause():
    backoff, peeks = PeekBackoff(), []
    for message in range(40):
        backoff.rang(0, 0)
        if not backoff.pause:
            peeks.append(message)
        for _ in range(3):
            backoff.timed_out()
        assert backoff.pause
    assert peeks == [0, 1, 3, 7, 15, 31]
