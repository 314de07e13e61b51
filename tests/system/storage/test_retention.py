"""What a rule says is all that a reader sees, and Redis is left holding no more, however idle the channel."""

import pytest

from tests.support import HttpPoster, WebSocket, eventually, unique

from .watching import aged, agreed, everyone, key, keys, rules, sweeps

pytestmark = pytest.mark.anyio

DAY = 86_400_000
AT_ONCE = "[limits]\nundo_seconds = 0\nburst_seconds = 0\n"


@pytest.fixture
def stack(on_folder, watch):
    return watch(on_folder)


async def test_no_reader_sees_a_message_past_keep_for_that_redis_and_the_tail_still_hold(stack):
    channel = unique("fleeting")
    async with everyone(stack, channel) as live:  # they keep each edge's tail
        start = live[0].subscribed[channel].id
        ids = await stack.publish(channel, ["A", "B", "C".ljust(70_000)])
        small = await stack.publish(channel, ["D", "E"])
        # Only readers can apply the rule now. A later message would do the same for as long as keep_for.
        stack.redis.call("PERSIST", key(stack, "s", channel))
        await agreed(live, 5)
        await aged(stack, small[-1], 2050)
        for after, missed in (start, 5), (ids[0], 4), (small[0], 1):
            async with everyone(stack, channel, after=after) as resumed:
                [gap] = await agreed(resumed, 1)
            assert (gap.type, gap.reason, gap.missed, gap.id) == ("gap", "trimmed", missed, small[-1])
        for server in *stack.edges, stack.writer:
            for query in {}, {"after": "0"}, {"after": ids[0]}, {"before": small[-1]}:
                assert (await stack.history(channel, server=server, **query))["messages"] == []
        info = await stack.info(channel)
        assert (info["messages"], info["last_id"]) == (0, small[-1])
        async with everyone(stack, channel, last=5) as newest, everyone(stack, channel, after="0") as oldest:
            await stack.publish(channel, ["new"])
            assert (await agreed(newest + oldest, 1))[0].data == "new"


async def test_an_idle_channel_frees_all_but_its_head_which_goes_a_day_later(stack):
    channel = unique("fleeting")

    def present():
        return {name for kind in "shnkr" for name in keys(stack, kind)}

    before = present()
    posted = await HttpPoster(stack.edge).post(channel, "A", key="once")
    await stack.retract(channel, posted.id)
    made = present() - before
    assert sorted(name.split(b":")[2] for name in made) == [b"h", b"k", b"n", b"r", b"s"]
    head = key(stack, "h", channel)
    await eventually(lambda: present() & made == {head}, "the keys to expire")
    assert DAY < stack.redis.call("PTTL", head) < 2 * DAY


async def test_tombstones_go_when_trimming_passes_them(stack):
    for channel in unique("keep3"), unique("bytes"):
        ids = await stack.publish(channel, ["A", "B"])
        await stack.retract(channel, ids[0])
        assert keys(stack, "n", channel)
        await stack.publish(channel, ["x" * 300] * 4)
        assert not keys(stack, "n", channel)


@pytest.mark.redis_server
async def test_keep_bytes_keeps_the_newest_that_fit_and_always_one(stack):
    channel = unique("bytes")
    values = [f"{n}".ljust(300) for n in range(10)]
    async with WebSocket(stack.edge).subscribe(channel) as live:
        ids = []
        for value in values:
            ids += await stack.publish(channel, [value])
            assert (await live.next()).data == value
        assert await stack.stored(channel) == values[-3:]
        async with everyone(stack, channel, after=ids[0]) as resumed:
            gap, *messages = await agreed(resumed, 4)
    assert (gap.reason, gap.missed, [each.id for each in messages]) == ("trimmed", 6, ids[-3:])
    await stack.publish(channel, ["x" * 5000])
    assert await stack.stored(channel) == ["x" * 5000]
    await stack.publish(channel, ["small"])
    assert await stack.stored(channel) == ["small"]


@pytest.mark.redis_server
async def test_changed_rules_reach_idle_channels_and_a_missing_rule_touches_nothing(build_stack, new_place):
    hour, three = 'keep_for = "1h"', "keep_messages = 3"
    changes = {
        "longer": (hour, 'keep_for = "30d"'),
        "forever": (hour, ""),
        "shorter": ('keep_for = "30d"', hour),
        "limited": ("", hour),
        "over": (hour, 'keep_for = "1s"'),
        "fewer": ("", three),
        "smaller": ("", "keep_bytes = 700"),
        "tiny": ("", "keep_bytes = 10"),
    }
    old = rules(unmatched="", **{kind: pair[0] for kind, pair in changes.items()})
    place = new_place()
    stack = build_stack(config=old, edges=0, **place.options)
    values = [f"{n}".ljust(300) for n in range(6)]
    for kind in [*changes, "unmatched"]:
        ids = await stack.publish(f"{kind}:c", values)
        await stack.retract(f"{kind}:c", ids[0])
    await stack.publish("unmatched:c", ["x" * 70_000])
    crowd = [{"channel": f"fewer:{n}", "data": m} for n in range(500) for m in range(4)]
    await stack.writer.request("POST", "/v1/publish", json=crowd)

    def untouched():
        names = sorted(keys(stack, "?", "unmatched:c"))
        return [(stack.redis.call("DUMP", n), stack.redis.call("PTTL", n)) for n in names], place.paths()

    def hours_left(kind):
        times = [stack.redis.call("PTTL", key(stack, each, f"{kind}:c")) for each in "snh"]
        return [round(ms / 3_600_000) if ms > 0 else None for ms in times]

    await eventually(lambda: not stack.redis.call("KEYS", "*:purges"), "the retracted bytes to go")
    before = untouched()
    stack.writer.kill()
    done = sweeps(stack.writer)
    stack.config_path.write_text(rules(**{kind: pair[1] for kind, pair in changes.items()}) + AT_ONCE)
    stack.writer.start()
    await eventually(lambda: sweeps(stack.writer) > done, "a sweep")

    assert hours_left("longer") == [720, 720, 745]
    assert hours_left("forever") == [None] * 3
    assert hours_left("shorter") == hours_left("limited") == [1, 1, 26]
    assert keys(stack, "?", "over:c") == [key(stack, "h", "over:c")]
    for kind, count in ("longer", 5), ("shorter", 5), ("fewer", 3), ("smaller", 2), ("tiny", 1):
        assert await stack.stored(f"{kind}:c") == values[-count:], kind
    assert {stack.redis.call("XLEN", name) for name in keys(stack, "s", "fewer:[0-9]*")} == {3}
    assert untouched() == before


@pytest.mark.slow
async def test_nothing_is_swept_until_the_writers_agree(build_stack, tmp_path):
    stack = build_stack(config=rules(c=""), edges=0)
    await stack.publish("c:1", range(5))
    (tmp_path / "new.toml").write_text(rules(c="keep_messages = 1") + AT_ONCE)
    newer = stack.add_writer("--config", tmp_path / "new.toml")
    [id] = await stack.publish("c:clock", [0])
    await aged(stack, id, 8000)  # well over what a change takes to settle
    assert await stack.stored("c:1") == [0, 1, 2, 3, 4]
    stack.writers.pop(0).kill()
    await eventually(lambda: sweeps(newer), "a sweep")
    assert await stack.stored("c:1") == [4]
    assert stack.redis.call("XLEN", key(stack, "s", "c:1")) == 1
