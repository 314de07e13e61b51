"""A notice brings a change to the edges that hold its channel, and the doorbell covers for lost notices."""

import asyncio

import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.streams.append.call import NOTICE_CHANNELS
from tailrace_shared.streams.keys import Keys
from tailrace_shared.streams.read.stretches import Read, read
from tailrace_shared.streams.scripts import load_script
from tests.support import Sse, eventually, unique
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE
from tests.support.witnesses import audience, channel_in, key

from .listening import listening

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


def listening_to(redis, *channels):
    return listening(parse_address(redis.url, None), *channels)


@pytest.fixture
async def listener(redis, channel):
    async with listening_to(redis, channel) as listener:
        yield listener


@pytest.fixture
def reads(redis):
    """Returns how many reads of channels Redis has run since it was last called."""
    sha = load_script("read/read").sha

    def since():
        logged = [entry["command"] for entry in redis.call("SLOWLOG GET", 10_000)]
        redis.call("SLOWLOG", "RESET")
        return sum(sha in command for command in logged)

    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10_000)
    yield since
    redis.call("CONFIG", "SET", "slowlog-log-slower-than", 10_000)


@pytest.mark.parametrize("kind", ["open", "open:é {1} s:bell"])
async def test_a_notice_is_what_a_read_would_bring(stack, redis, kind):
    channel = unique(kind)
    async with listening_to(redis, channel) as listener:
        for change in [
            lambda: stack.post(channel, json="first"),
            lambda: stack.post(channel, content=b"two\nlines\0", headers={"Content-Type": "image/png"}),
            lambda: stack.edit(channel, str(listener.entries[channel].head), "edited"),
        ]:
            assert await listener.hear(channel, change()) == "entry"
            notice = listener.entries[channel]
            [usual] = await read(listener.log, [Read(channel.encode(), Rule("*"), notice.entries[0].prev)])
            usual.now = notice.now
            assert notice == usual


async def test_a_retraction_and_an_erasure_are_rung_for(stack, listener, channel):
    [id] = await stack.publish(channel, [1])
    await listener.catch_up()
    assert await listener.hear(channel, stack.retract(channel, id)) == "rung"
    assert await listener.hear(channel, stack.erase(channel)) == "rung"


async def test_a_large_message_a_batch_and_a_repeat_are_only_named(stack, listener, channel):
    assert await listener.hear(channel, stack.post(channel, json="x" * 8192)) == "name"
    assert await listener.hear(channel, stack.publish(channel, [1, 2])) == "name"
    for how in "entry", "name":
        assert (
            await listener.hear(channel, stack.post(channel, json=1, headers={"Idempotency-Key": "k"})) == how
        )


async def test_a_message_in_a_blob_is_only_named(build_stack, tmp_path, channel):
    stack = build_stack(edges=0, writer_flags=["--blobs", tmp_path, "--blob-threshold", "1KiB"])
    async with listening_to(stack.redis, channel) as listener:
        assert await listener.hear(channel, stack.post(channel, json="x" * 500)) == "entry"
        assert await listener.hear(channel, stack.post(channel, json="x" * 2000)) == "name"


@pytest.mark.parametrize(("count", "how"), [(NOTICE_CHANNELS, "entry"), (NOTICE_CHANNELS + 1, "rung")])
async def test_many_channels_at_once_are_only_rung_for(stack, redis, count, how):
    channels = [channel_in(3) for _ in range(count)]
    batch = [{"channel": each, "data": 0} for each in channels]
    async with listening_to(redis, *channels) as listener:
        await listener.hear(channels[0], stack.writer.request("POST", "/v1/publish", json=batch))
        assert {min(told for name, told in listener.heard if name == each) for each in channels} == {how}


async def test_a_channel_that_is_not_held_is_only_rung_for(stack, listener, channel):
    topic = listener.log.topic_of
    other = next(each for each in iter(unique, None) if topic(each.encode()) != topic(channel.encode()))
    assert await listener.hear(other, stack.post(other, json=1)) == "rung"


async def test_a_damaged_channel_spoils_no_other_notice(stack, redis):
    damaged, channel = channel_in(3), channel_in(3)
    redis.call("SET", key("s", damaged), "foreign")
    batch = [{"channel": damaged, "data": 0}, {"channel": channel, "data": 0}]
    async with listening_to(redis, damaged, channel) as listener:
        assert await listener.hear(damaged, stack.writer.request("POST", "/v1/publish", json=batch)) == "name"
        assert (channel, "entry") in listener.heard
    redis.call("DEL", key("s", damaged))


async def test_a_first_message_is_only_named_where_redis_evicts(build_stack, channel):
    stack = build_stack(edges=0, redis_flags=["--maxmemory-policy", "allkeys-lru"])
    async with listening_to(stack.redis, channel) as listener:
        assert await listener.hear(channel, stack.post(channel, json=1)) == "name"
        assert await listener.hear(channel, stack.post(channel, json=2)) == "entry"


@pytest.mark.parametrize(
    "text", ["nonsense", "1-1\nCHANNEL\n1-1 0-0", "1-1\nCHANNEL\n1-1 0-0 1 0 1 other\nj\n\n1"]
)
async def test_another_programs_or_servers_notice_brings_no_entry(stack, redis, listener, channel, text):
    redis.call("SPUBLISH", listener.log.topic_of(channel.encode()), text.replace("CHANNEL", channel))
    await listener.catch_up()
    assert not listener.entries
    assert await listener.hear(channel, stack.post(channel, json=1)) == "entry"


async def test_a_deposed_primarys_notice_brings_no_entry(stack, listener, channel, monkeypatch):
    monkeypatch.setattr(listener.log.topology, "primary", lambda _: ("127.0.0.1", free_port()))
    await stack.post(channel, json=2)
    await eventually(lambda: listener.lost, "the doorbell to give up its connection")
    assert not listener.entries


async def test_a_fault_in_taking_a_notice_ends_the_listener_and_so_the_worker(stack, redis, channel):
    with pytest.raises(ZeroDivisionError):
        async with listening_to(redis, channel) as listener, asyncio.timeout(PATIENCE):
            listener.notices._heard = lambda _: 1 / 0
            await stack.post(channel, json=1)
            await asyncio.gather(*listener.tasks)


async def test_edges_deliver_without_reading_and_again_after_losing_their_notices(
    stack, redis, channel, reads
):
    sent = []

    async def needs_no_read():
        reads()
        await stack.post(channel, json=len(sent))
        sent.append(len(sent))
        await everyone.expect(channel, sent)
        return not reads()

    async with audience(stack, channel) as everyone:
        await eventually(needs_no_read, "both edges to use notices")
        redis.call("CLIENT", "KILL", "TYPE", "pubsub")
        await needs_no_read()
        await eventually(needs_no_read, "both edges to use notices again")


async def test_everything_is_delivered_where_notices_are_refused(build_stack, channel):
    stack = build_stack(edges=0)
    stack.redis.call("ACL", "SETUSER", "default", "-spublish", "-ssubscribe")
    edge = stack.add_edge()
    async with Sse(edge).subscribe(channel) as events:
        for value in range(3):
            await stack.publish(channel, [value])
            assert (await events.next()).data == value
    await eventually(lambda: "refuses sharded Pub/Sub" in edge.log, "a warning")


def test_topics_are_bounded_and_stay_in_their_channels_slot():
    for partitions in 1, 3, 1024:
        keys = Keys("p", partitions)
        topics = {keys.topic(b"%d" % n, 0): b"%d" % n for n in range(50_000)}
        assert 8_000 < len(topics) <= 16_384
        assert all(topic.startswith(b"p:{%d}:" % keys.partition(name)) for topic, name in topics.items())
    assert keys.topic(b"a", 0) != keys.topic(b"a", 1)
