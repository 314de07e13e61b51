"""What is retracted or erased leaves Redis for good, and an erasure takes nothing that came after it."""

import pytest

from tests.support import Sse, eventually, route, unique

from .watching import key, keys, rules, snapshot, sweep, sweeps

pytestmark = pytest.mark.anyio

HOUR = 3_600_000
OPTIONS = {"config": rules(c="", aging='keep_for = "30d"'), "redis_flags": ["--rdbcompression", "no"]}


@pytest.fixture
def stack(shared_stack, watch):
    return watch(shared_stack(**OPTIONS))


@pytest.mark.parametrize("kind", ["c", "aging"])
@pytest.mark.redis_server
async def test_a_retracted_message_and_its_sender_leave_new_snapshots(stack, kind):
    channel, text, sender = unique(kind), unique("text"), unique("sender")
    await stack.publish(channel, ["before"])
    id = (await stack.post(channel, json=text, params={"sender": sender})).json()["id"]
    await stack.publish(channel, ["after"])
    assert text.encode() in snapshot(stack)
    await stack.retract(channel, id)
    expiry = stack.redis.call("PEXPIRETIME", key(stack, "s", channel))
    await eventually(lambda: text.encode() not in snapshot(stack), "the text to go")
    assert sender.encode() not in snapshot(stack)
    assert stack.redis.call("PEXPIRETIME", key(stack, "s", channel)) == pytest.approx(
        expiry, abs=50 * (expiry > 0)
    )
    await stack.publish(channel, ["later"])
    assert await stack.stored(channel) == ["before", "after", "later"]


@pytest.mark.slow
async def test_a_long_channel_is_purged_while_it_is_published_to_and_moderated(stack):
    channel = unique("c")
    texts = [f"{channel} {n}.".ljust(200) for n in range(20_000)]
    ids = await stack.publish(channel, texts)
    await stack.retract(channel, ids[1])
    gone, more = [1], []
    await sweep(stack)
    while keys(stack, "p", channel) and len(gone) < 5:
        gone.append(2 * len(gone))
        await stack.retract(channel, ids[gone[-1]])
        more += await stack.publish(channel, ["meanwhile"])
    assert more, "the copy was over too soon"
    await eventually(lambda: not keys(stack, "p", channel), "the copy to end")
    kept = [id for n, id in enumerate(ids) if n not in gone] + more
    async with Sse(stack.edge).subscribe(channel, after="0") as events:
        seen = await events.take(len(kept) + len(gone))
    assert [event.id for event in seen if event.type == "message"] == kept
    await sweep(stack)
    await eventually(lambda: not keys(stack, "p", channel), "the next copy to end")
    saved = snapshot(stack)
    assert [n for n in range(10) if texts[n].encode() not in saved] == gone
    await stack.erase(channel)


@pytest.mark.redis_server
async def test_a_quiet_partitions_rings_forget_their_channels_and_stay_chained(build_stack):
    stack, bell = build_stack(flags=["--partitions", 1], **OPTIONS), "tailrace:{0}:bell"
    await eventually(lambda: sweeps(stack.writer), "the first sweep")
    stack.redis.call("DEL", bell)
    stack.redis.call("XADD", bell, "1000-0", "p", "0-0", "c", "c:long forgotten")
    async with Sse(stack.edge).subscribe("c:1") as events:
        await sweep(stack)
        assert b"long forgotten" not in snapshot(stack)
        await stack.publish("c:1", ["rung for"])
        assert (await events.next()).data == "rung for"


async def test_a_purge_waits_for_a_sweep_that_has_room(build_stack):
    stack = build_stack(edges=0, **OPTIONS)
    ids = await stack.publish("c:1", ["before", "the secret", "x" * 1_000_000])
    await eventually(lambda: sweeps(stack.writer), "the first sweep")
    stack.redis.call("CONFIG", "SET", "maxmemory", "1mb")
    await stack.retract("c:1", ids[1])
    await sweep(stack)
    assert b"the secret" in snapshot(stack)
    stack.redis.call("CONFIG", "SET", "maxmemory", 0)
    await sweep(stack)
    assert b"the secret" not in snapshot(stack)


@pytest.mark.parametrize(("kind", "hours_when_used"), [("c", None), ("aging", 720)])
async def test_an_erased_channels_keys_go_after_25_hours_unless_it_is_used_again(
    stack, kind, hours_when_used
):
    channel = unique(kind)

    def hours_left(kinds):
        times = [stack.redis.call("PTTL", name) for name in keys(stack, kinds, channel)]
        return [round(ms / HOUR) if ms > 0 else None for ms in times]

    await stack.publish(channel, ["A"])
    await stack.erase(channel)
    assert hours_left("?") == [25] * 3
    for name in keys(stack, "?", channel):  # as the release of stored format 1 left them
        stack.redis.call("PERSIST", name)
    await sweep(stack)
    assert hours_left("?") == [25] * 3
    await stack.publish(channel, ["B"])
    assert hours_left("[sn]") == [hours_when_used] * 2
    assert hours_left("h") == [hours_when_used and hours_when_used + 25]


@pytest.mark.parametrize("before", [[], ["old"]])
async def test_an_erasure_that_is_repeated_under_its_key_spares_what_came_after_it(stack, before):
    channel = unique("c")

    async def erase(key):
        answer = await stack.writer.request(
            "DELETE", route("channels", channel), headers={"Idempotency-Key": key}
        )
        assert answer.status_code == 204

    await stack.publish(channel, before)
    await erase("first")
    await stack.publish(channel, ["A"])
    await erase("first")
    assert await stack.stored(channel) == ["A"]
    await erase("second")
    assert await stack.stored(channel) == []
