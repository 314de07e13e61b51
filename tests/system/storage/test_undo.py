"""A shortened rule hides messages at once, and deletes them only after undo_seconds."""

import time
from datetime import datetime

import pytest

from tests.support import eventually, problem, run, tailrace

from .watching import agreed, everyone, held, key, rules, sweeps

pytestmark = pytest.mark.anyio

NO_BURSTS = "[limits]\nburst_seconds = 0\n"
CATCH_ALL = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\nkeep_messages = 100\n'
RELEASED_DIGEST = "ityFK6EiFdIP__zaneXo"  # as a writer of the first release recorded it
WARNING = "a shortened rule hides messages, and will delete them"


async def change(stack, config, swept=True):
    stack.writer.kill()
    done = sweeps(stack.writer)
    stack.config_path.write_text(config)
    for server in stack.writer, *stack.edges:
        server.restart()
    if swept:
        await eventually(lambda: sweeps(stack.writer) > done, "a sweep")


def warnings(stack):
    return [each for each in stack.writer.records() if each["event"] == WARNING]


def trim(stack, status=0):
    command = tailrace("trim", "--redis", stack.redis.url)
    done = run(command)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.redis_server
async def test_a_typo_in_a_match_hides_messages_and_putting_it_back_brings_them_back(build_stack):
    right = rules(comments="") + CATCH_ALL + NO_BURSTS
    stack = build_stack(config=right)
    ids = await stack.publish("comments:1", range(12_000))
    await change(stack, right.replace("comments:", "coments:"))

    [said] = warnings(stack)
    assert (said["rule"], said["messages"]) == ("*", 11_900)
    assert 86_300 < datetime.fromisoformat(said["deletes_at"]).timestamp() - time.time() < 86_400
    assert await stack.stored("comments:1") == [*range(11_900, 12_000)]
    assert (await stack.info("comments:1"))["messages"] == 100
    async with everyone(stack, "comments:1", after=ids[0]) as resumed:
        gap, first = await agreed(resumed, 2)
    assert (gap.reason, gap.missed, first.data) == ("trimmed", 11_899, 11_900)

    await stack.publish("comments:1", range(200))
    await stack.publish("comments:new", range(200))
    erased = await stack.publish("comments:erased", range(200))
    await stack.retract("comments:1", ids[1])
    await stack.erase("comments:erased")
    await change(stack, right, swept=False)
    assert [(await stack.info(f"comments:{name}"))["messages"] for name in (1, "new", "erased")] == [
        12_199,
        200,
        0,
    ]
    assert [each["data"] for each in (await stack.history("comments:1", after="0", limit=3))["messages"]] == [
        0,
        2,
        3,
    ]
    assert (await stack.history("comments:erased", after=erased[0]))["messages"] == []


@pytest.mark.slow
async def test_the_earlier_rule_goes_on_trimming_and_expiring_until_the_wait_is_over(build_stack):
    old = rules(count="keep_messages = 5", age='keep_for = "1h"', mixed="keep_messages = 5", endless="")
    new = rules(
        count="keep_messages = 2", age='keep_for = "1ms"', mixed="keep_bytes = 12", endless='keep_for = "1ms"'
    )
    stack, kinds = build_stack(config=old + NO_BURSTS, edges=0), ("count", "age", "mixed", "endless")
    await change(stack, new + NO_BURSTS, swept=False)
    for kind in kinds:
        await stack.publish(f"{kind}:c", range(10))
    assert [held(stack, f"{kind}:c") for kind in kinds] == [5, 10, 5, 10]
    assert [await stack.stored(f"{kind}:c") for kind in kinds] == [[8, 9], [], [7, 8, 9], []]
    assert stack.redis.call("PTTL", key(stack, "s", "age:c")) > 3_500_000
    assert stack.redis.call("PTTL", key(stack, "s", "endless:c")) == -1

    await change(stack, new + NO_BURSTS + "undo_seconds = 8", swept=False)
    await eventually(lambda: [held(stack, f"{kind}:c") for kind in kinds] == [2, 0, 3, 0], "the wait to end")
    await eventually(lambda: "deleted what a rule does not keep" in stack.writer.log, "the log to say so")


@pytest.mark.slow
async def test_a_channel_that_no_rule_matched_waits_and_a_new_one_does_not(build_stack):
    stack = build_stack(config=rules(c="") + NO_BURSTS, edges=0)
    await stack.publish("c:old", range(10))
    await change(stack, rules(other="") + "[limits]\nundo_seconds = 0", swept=False)
    await stack.publish("other:c", [0])
    await change(stack, rules(c="keep_messages = 3") + NO_BURSTS)
    assert [(each["rule"], each["messages"]) for each in warnings(stack)] == [("c:*", 7)]
    for name in "old", "new":
        await stack.publish(f"c:{name}", range(5))
    assert [held(stack, name) for name in ("c:old", "c:new")] == [15, 3]


@pytest.mark.parametrize(("limit", "kept"), [(3, 3), (2, 10)], ids=["same config", "changed config"])
async def test_rules_that_left_only_a_digest_may_have_kept_anything_unless_it_matches(
    build_stack, limit, kept
):
    def config(limit):
        return rules(unsaid="", said='keep_messages = "all"', c=f"keep_messages = {limit}") + NO_BURSTS

    stack = build_stack(config=config(3), edges=0)
    stack.writer.kill()
    stack.redis.call("DEL", "tailrace:{0}:sweep")
    stack.redis.call("HSET", "tailrace:{0}:sweep", "rules", RELEASED_DIGEST, "changed", 1, "began", 1)
    stack.config_path.write_text(config(limit))
    stack.writer.start()
    await stack.publish("c:1", range(10))
    assert held(stack, "c:1") == kept


async def test_a_flush_starts_no_wait(build_stack):
    stack = build_stack(config=rules(c="keep_messages = 3") + "[limits]\nburst_seconds = 1", edges=0)
    await stack.publish("c:1", range(10))
    stack.redis.call("FLUSHALL")
    await stack.publish("c:1", range(10))
    await eventually(
        lambda: stack.redis.call("HGET", "tailrace:{0}:sweep", "sets"), "the rules to be recorded"
    )
    await stack.publish("c:1", range(10))
    await eventually(lambda: held(stack, "c:1") == 3, "the surplus to go")


async def test_a_long_channel_is_trimmed_in_steps(build_stack):
    stack = build_stack(config=rules(c=""), edges=0)
    await stack.publish("c:1", range(25_000))
    await change(stack, rules(c="keep_messages = 3") + NO_BURSTS + "undo_seconds = 0", swept=False)
    await stack.publish("c:1", ["one more"])
    assert held(stack, "c:1") in (15_001, 5001, 3)  # the sweep may have come first
    await eventually(lambda: held(stack, "c:1") == 3, "the rest to go")


@pytest.mark.redis_server
async def test_trim_deletes_hidden_messages_now_also_on_a_full_redis(build_stack):
    stack = build_stack(config=rules(c=""), edges=0)
    await stack.publish("c:1", ["x" * 100_000] * 80)
    stack.redis.call("CONFIG", "SET", "maxmemory", "6mb")
    await change(stack, rules(c='keep_bytes = "1MB"'), swept=False)
    assert problem(await stack.post("c:2", json="refused")) == (507, "storage_full")
    assert held(stack, "c:1") == 80

    assert trim(stack) == "Deleted 71 entries of 1 channel under the rule 'c:*'.\n"
    assert held(stack, "c:1") == 9
    assert (await stack.post("c:2", json="room again")).status_code == 201
    assert trim(stack) == "Nothing to delete.\n"


@pytest.mark.slow
async def test_trim_refuses_while_the_writers_rules_differ(build_stack, tmp_path):
    stack = build_stack(config=rules(c=""), edges=0)
    await stack.publish("c:1", range(5))
    (tmp_path / "new.toml").write_text(rules(c="keep_messages = 1") + NO_BURSTS)
    stack.add_writer("--config", tmp_path / "new.toml")
    assert "the writers' rules differ" in trim(stack, status=1)
    assert held(stack, "c:1") == 5
